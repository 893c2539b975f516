//! Which point of one run is which point of another.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::experiment::{Experiment, Key, Value};
use crate::results::Manifest;

/// Keys that name the program under test. Changing it is what a comparison is for.
const PROGRAM_KEYS: [&str; 6] = ["command", "env", "load", "throughput_pattern", "p99_pattern", "python"];

/// An experiment and a point in it.
pub type Place = (usize, usize);

#[derive(Debug, Default)]
pub struct Matching {
    /// Base, then new.
    pub pairs: Vec<(Place, Place)>,
    pub only_base: Vec<Place>,
    pub only_new: Vec<Place>,
    /// Keys that are fixed within each run and differ between them, in words.
    pub changes: Vec<String>,
}

fn measured(experiment: &Experiment) -> impl Iterator<Item = usize> {
    (0..experiment.points.len()).filter(|&point| experiment.points[point].predicted_only.is_none())
}

/// The key's value if all points agree on it; `Some(None)` if none has it.
fn fixed<'a>(experiment: &'a Experiment, name: &str) -> Option<Option<&'a Value>> {
    let mut values = experiment.points.iter().filter_map(|point| point.settings.get(name));
    let first = values.next();
    values.all(|value| Some(value) == first).then_some(first)
}

fn may_differ(name: &str, on_both_sides: bool) -> bool {
    Key::named(name).is_none_or(|key| {
        // A key with a default is absent only from a version that did not know it.
        let unknown_to_one = !on_both_sides && key.default.is_some();
        unknown_to_one || matches!(key.table, "measure" | "model") || PROGRAM_KEYS.contains(&name)
    })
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
        let paired: BTreeSet<Place> = matching.pairs.iter().map(|&(base, _)| base).collect();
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
        let points = base.points.iter().chain(&new.points);
        let mut names: BTreeSet<&String> = points.flat_map(|point| point.settings.0.keys()).collect();
        names.retain(|&name| {
            let Some((before, after)) = fixed(base, name).zip(fixed(new, name)) else {
                return !ignored.contains(name);
            };
            let loose = ignored.contains(name) || may_differ(name, before.is_some() && after.is_some());
            let key = Key::named(name);
            if before != after && key.is_none_or(|key| key.table != "model") {
                let [before, after] = [before, after].map(|value| match (key, value) {
                    (_, None) => "unset".to_owned(),
                    (Some(key), Some(value)) => key.spell(value),
                    (None, Some(value)) => value.to_string(),
                });
                let effect =
                    if loose { "compared all the same" } else { &format!("to compare, --ignore {name}") };
                self.changes.push(format!("{name} in {}: {before} → {after} ({effect})", new.name));
            }
            !loose
        });
        let identity = |experiment: &Experiment, point: usize| -> Vec<_> {
            let settings = &experiment.points[point].settings;
            names.iter().map(|name| settings.get(name).map(Value::to_string)).collect()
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
