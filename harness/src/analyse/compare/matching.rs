//! Which point of one run is which point of another.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::parse::{Experiment, Key, Value, keys_of};
use crate::store::Manifest;

/// An experiment and a point in it.
pub type PointIndex = (usize, usize);

#[derive(Debug, Default)]
pub struct Matching {
    /// Base, then new.
    pub pairs: Vec<(PointIndex, PointIndex)>,
    pub only_base: Vec<PointIndex>,
    pub only_new: Vec<PointIndex>,
    /// Keys that are fixed within each run and differ between them, or may, in words.
    pub changes: Vec<String>,
}

fn measured(experiment: &Experiment) -> impl Iterator<Item = usize> {
    (0..experiment.points.len()).filter(|&point| experiment.points[point].predicted_only.is_none())
}

/// The key's value if all points agree on it; `Some(None)` if none has it.
fn fixed<'a>(experiment: &'a Experiment, key: &Key) -> Option<Option<&'a Value>> {
    let mut values = experiment.points.iter().filter_map(|point| point.settings.of(key));
    let first = values.next();
    values.all(|value| Some(value) == first).then_some(first)
}

fn is_masked(experiment: &Experiment, key: &Key) -> bool {
    let mut values = experiment.points.iter().filter_map(|point| point.settings.of(key));
    key.may_hold_secrets() && values.any(Value::is_masked)
}

impl Matching {
    pub fn of(base: &Manifest, new: &Manifest, ignored: &[String]) -> Self {
        let mut matching = Self::default();
        let only_one_each = base.experiments.len() == 1 && new.experiments.len() == 1;
        for (index, experiment) in new.experiments.iter().enumerate() {
            let partner =
                base.experiments.iter().position(|old| only_one_each || old.name == experiment.name);
            match partner {
                Some(old) => matching.add((old, &base.experiments[old]), (index, experiment), ignored),
                None => matching.only_new.extend(measured(experiment).map(|point| (index, point))),
            }
        }
        let paired: BTreeSet<PointIndex> = matching.pairs.iter().map(|&(base, _)| base).collect();
        for (index, experiment) in base.experiments.iter().enumerate() {
            let places = measured(experiment).map(|point| (index, point));
            matching.only_base.extend(places.filter(|place| !paired.contains(place)));
        }
        matching
    }

    fn add(
        &mut self,
        (old, base): (usize, &Experiment),
        (index, new): (usize, &Experiment),
        ignored: &[String],
    ) {
        let (mut keys, mut must_agree) = (keys_of([base, new]), Vec::new());
        keys.sort_by_key(|key| key.name);
        for key in keys {
            let mut loose = ignored.iter().any(|name| name == key.name);
            if let Some((before, after)) = fixed(base, key).zip(fixed(new, key)) {
                // A key with a default is absent only from a version that did not know it.
                loose |= key.may_differ() || key.default.is_some() && before.and(after).is_none();
                if before != after && key.table != "model" {
                    let [before, after] =
                        [before, after].map(|value| value.map_or("unset".into(), |value| key.spell(value)));
                    let effect = if loose {
                        "compared all the same"
                    } else {
                        &format!("to compare, --ignore {}", key.name)
                    };
                    self.changes.push(format!("{} in {}: {before} → {after} ({effect})", key.name, new.name));
                }
            }
            if !loose && is_masked(base, key) && is_masked(new, key) {
                self.changes.push(format!(
                    "{} in {}: masked, so taken to be the same in both runs",
                    key.name, new.name
                ));
            }
            if !loose {
                must_agree.push(key);
            }
        }
        let identity = |experiment: &Experiment, point: usize| -> Vec<_> {
            must_agree
                .iter()
                .map(|key| experiment.points[point].settings.of(key).map(Value::to_string))
                .collect()
        };
        let mut unpaired = HashMap::<_, VecDeque<usize>>::new();
        for point in measured(base) {
            unpaired.entry(identity(base, point)).or_default().push_back(point);
        }
        for point in measured(new) {
            match unpaired.get_mut(&identity(new, point)).and_then(VecDeque::pop_front) {
                Some(partner) => self.pairs.push(((old, partner), (index, point))),
                None => self.only_new.push((index, point)),
            }
        }
    }
}
