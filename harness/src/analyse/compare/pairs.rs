//! The verdicts of a run in pairs, and which of its points need more of them.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::row::{self, PendingRow};
use super::thresholds::{self, GateRule, ThresholdOption};
use super::{
    ChangeVerdict, Comparison, ComparisonRow, NO_GATED_METRIC, PointName, Unjudged, overall, trials,
    unmeasured,
};
use crate::exit::BadInput;
use crate::parse::Value;
use crate::spec::{Metric, lock};
use crate::stats::Look;
use crate::store::pairs::{PARTNER_DISCARDED, PairedPoint, Tally};
use crate::store::{Manifest, Run, Status, Trial, folder};

pub type Rules = BTreeMap<Metric, GateRule>;

const SIDES: [&str; 2] = ["the base", "the new side"];

#[derive(Debug, Serialize)]
pub struct PairCount {
    #[serde(flatten)]
    pub name: PointName,
    #[serde(skip)]
    pub at: PairedPoint,
    pub pairs: usize,
    /// Attempts that did not count.
    pub discarded: usize,
    pub seconds: f64,
    /// Whether more pairs would change nothing, or may not be taken.
    pub finished: bool,
}

/// By the thresholds that the run was begun with, and then by these.
pub fn rules(run: &Run, further: &[ThresholdOption]) -> Result<Rules, BadInput> {
    let stored = run.manifest.pairing.iter().flat_map(|pairing| &pairing.thresholds).map(|text| text.parse());
    let stored = stored.collect::<Result<Vec<_>, String>>();
    let stored = stored.map_err(|cause| BadInput::at(run.dir.join(folder::MANIFEST).display(), cause))?;
    Ok(thresholds::rules(&[&stored, further].concat(), true))
}

/// Each setting in which the sides differ, as `key: base → new`.
fn differences(manifest: &Manifest) -> Vec<String> {
    let mut found = Vec::new();
    for at in manifest.paired_points() {
        let [base, new] = [at.base, at.new].map(|side| &manifest.experiments[side]);
        for key in new.keys() {
            let [before, after] = [base, new].map(|side| side.points[at.point].settings.of(key));
            let was_set = base.base.iter().flat_map(|base| &base.keys).any(|name| name == key.name);
            let spell = |value: Option<&Value>| match value {
                Some(Value::Words(words)) => crate::terminal::command_line(words),
                Some(value) => key.spell(value),
                None => "unset".into(),
            };
            if before != after || was_set {
                let line = format!("{}: {} → {}", key.name, spell(before), spell(after));
                if !found.contains(&line) {
                    found.push(line);
                }
            }
        }
    }
    found
}

/// Why the point cannot pass whatever its figures are. `trials` are all that each side took.
fn flaw(trials: [&[&Trial]; 2], tally: &Tally, look: Option<Look>) -> Option<String> {
    let first = |is_wanted: fn(&Trial) -> bool| {
        SIDES
            .iter()
            .zip(trials)
            .find_map(|(side, trials)| Some((side, *trials.iter().find(|trial| is_wanted(trial))?)))
    };
    if let Some((side, trial)) = first(|trial| trial.status == Status::Failed) {
        return Some(format!("{side} failed ({})", trial.note));
    }
    if let Some((side, trial)) =
        first(|trial| trial.metrics.get(&Metric::Errors).is_some_and(|&share| share > 0.0))
    {
        let said = if trial.counts() { format!(" ({})", trial.note) } else { String::new() };
        return Some(format!("{side} answered with errors{said}"));
    }
    if let Some((side, _)) = first(|trial| trial.status == Status::Noisy) {
        return Some(format!("{side} has noisy trials"));
    }
    (look == Some(Look::Last) && tally.pairs() < 2).then(|| {
        let cause = trials
            .concat()
            .into_iter()
            .filter(|trial| !trial.counts())
            .find(|trial| trial.note != PARTNER_DISCARDED);
        let cause = cause.map_or_default(|trial| format!(" ({})", trial.note));
        format!("the host was busy, and fewer than 2 pairs were undisturbed{cause}")
    })
}

/// A point is decided by one regression, or by no doubt at all.
fn is_decided(rows: &[&ComparisonRow]) -> bool {
    rows.iter().map(|row| row.verdict).max() != Some(ChangeVerdict::Inconclusive)
}

impl Comparison {
    /// By its own thresholds; `None` for a run that is not in pairs.
    pub fn of_gate(run: &Run) -> Result<Option<Self>, BadInput> {
        if run.manifest.pairing.is_none() {
            return Ok(None);
        }
        Ok(Some(Self::of_pairs(run, &rules(run, &[])?)))
    }

    pub fn of_pairs(run: &Run, rules: &Rules) -> Self {
        let (manifest, points, tallies) = (&run.manifest, trials::by_point(run), run.tallies());
        let name_of = |at: PairedPoint| PointName::of(manifest, (at.new, at.point));
        let mut taken = HashMap::<_, Vec<&Trial>>::new();
        run.trials
            .iter()
            .for_each(|trial| taken.entry((trial.experiment, trial.point)).or_default().push(trial));

        let (mut evidence, mut unjudged) = (Vec::new(), Vec::new());
        for (at, tally) in &tallies {
            let (name, look) = (name_of(*at), manifest.look(*at, tally));
            let places = [at.base, at.new].map(|side| (side, at.point));
            let sides = places.map(|place| &points[&place]);
            // A timed program's throughput is only its elapsed time again.
            let is_repeat =
                |metric, rule: &GateRule| metric == Metric::Throughput && !rule.named && sides[1].is_timed();
            let found: Vec<_> = (rules.iter().filter(|(metric, rule)| !is_repeat(**metric, rule)))
                .filter_map(|(&metric, &rule)| {
                    PendingRow::within_pairs(&name, metric, rule, sides, look, tally.spent_s)
                })
                .collect();
            let idle = tally.pairs() > 0 && !found.iter().any(PendingRow::gated);
            let reason =
                flaw(places.map(|place| taken.get(&place).map_or(&[][..], Vec::as_slice)), tally, look)
                    .or_else(|| idle.then(|| NO_GATED_METRIC.into()))
                    .or_else(|| {
                        look.is_none().then(|| "the run was cut short; finish it with --resume".into())
                    });
            unjudged.extend(reason.map(|reason| Unjudged { name, reason }));
            evidence.extend(found);
        }
        for at in manifest.paired_points() {
            let reason = match manifest.out_of_reach(at) {
                [Some(cause), None] => format!("{} cannot be measured here: {cause}", SIDES[0]),
                [None, Some(cause)] => format!("{} cannot be measured here: {cause}", SIDES[1]),
                _ => continue,
            };
            unjudged.push(Unjudged { name: name_of(at), reason });
        }
        let rows = row::judge(evidence);
        unjudged.extend(unmeasured(rules, &rows));

        let mut gated = HashMap::<_, Vec<_>>::new();
        for row in rows.iter().filter(|row| row.gated) {
            gated.entry((&row.name.experiment, row.name.point)).or_default().push(row);
        }
        let count = |(at, tally): &(PairedPoint, Tally)| {
            let name = name_of(*at);
            let finished = match manifest.look(*at, tally) {
                Some(Look::Last) => true,
                Some(Look::Early) => {
                    gated.get(&(&name.experiment, at.point)).is_none_or(|rows| is_decided(rows))
                }
                None => false,
            };
            let discarded = tally.attempts.values().sum::<usize>() - tally.pairs();
            PairCount { name, at: *at, pairs: tally.pairs(), discarded, seconds: tally.spent_s, finished }
        };
        Self {
            base: run.dir.clone(),
            new: run.dir.clone(),
            verdict: overall(&rows, &unjudged),
            pairs: Some(tallies.iter().map(count).collect()),
            rows,
            unjudged,
            only_in_base: Vec::new(),
            only_in_new: Vec::new(),
            differences: differences(manifest),
            lock: lock::wording(manifest.specs(), true),
        }
    }
}

/// The points that need more pairs.
pub fn undecided(run: &Run, rules: &Rules) -> Vec<PairedPoint> {
    // The other rows are a family of their own, and decide nothing.
    let gated = rules.iter().filter(|(_, rule)| rule.gated).map(|(&metric, &rule)| (metric, rule)).collect();
    let counts = Comparison::of_pairs(run, &gated).pairs.into_iter().flatten();
    counts.filter(|count| !count.finished).map(|count| count.at).collect()
}

/// Each pair's base and new value, in the order of the repetitions.
pub fn values(run: &Run, at: PairedPoint, metric: Metric) -> Vec<[f64; 2]> {
    let side = |experiment| -> BTreeMap<usize, f64> {
        let own = run
            .trials
            .iter()
            .filter(|trial| (trial.experiment, trial.point) == (experiment, at.point) && trial.counts());
        own.filter_map(|trial| Some((trial.repetition, *trial.metrics.get(&metric)?))).collect()
    };
    let new = side(at.new);
    side(at.base).into_iter().filter_map(|(repetition, base)| Some([base, *new.get(&repetition)?])).collect()
}
