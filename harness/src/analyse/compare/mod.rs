//! Regression verdicts between two runs, and steps in a history of many.

mod difference;
pub mod history;
mod matching;
mod paired_row;
pub mod pairs;
mod row;
mod steps;
pub mod thresholds;

mod trials;

use std::collections::BTreeMap;
use std::path::PathBuf;

use matching::{Matching, PointIndex};
use row::PendingRow;
pub use row::{ComparisonRow, Shortfall};
use serde::Serialize;
use strum::Display;
use thresholds::GateRule;

use crate::exit::Exit;
use crate::parse::Experiment;
use crate::spec::{Metric, lock};
use crate::store::{Manifest, Run};

/// In rising order of concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeVerdict {
    Unchanged,
    Improved,
    Inconclusive,
    Regressed,
}

pub struct Options {
    pub rules: BTreeMap<Metric, GateRule>,
    /// The standard deviation between like runs that their trials do not show, as a share.
    pub drift: f64,
    /// Keys that may differ between matched points.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PointName {
    pub experiment: String,
    pub point: usize,
    /// Its values on the sweep's axes.
    pub label: String,
}

impl PointName {
    pub fn of(manifest: &Manifest, (experiment, point): PointIndex) -> Self {
        Self::of_point(&manifest.experiments[experiment], point)
    }

    pub fn of_point(experiment: &Experiment, point: usize) -> Self {
        Self { experiment: experiment.name.clone(), point, label: experiment.label(point) }
    }
}

impl std::fmt::Display for PointName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {}", self.experiment, self.label).trim_end())
    }
}

/// A point that cannot pass the gate whatever its numbers are.
#[derive(Debug, Serialize)]
pub struct Unjudged {
    #[serde(flatten)]
    pub name: PointName,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub base: PathBuf,
    pub new: PathBuf,
    pub verdict: ChangeVerdict,
    pub rows: Vec<ComparisonRow>,
    pub unjudged: Vec<Unjudged>,
    pub only_in_base: Vec<PointName>,
    pub only_in_new: Vec<PointName>,
    /// Of the hosts, calibrations and settings.
    pub differences: Vec<String>,
    /// Whose GIL the points have, if any has one.
    #[serde(skip)]
    pub lock: Option<String>,
    /// For a run in pairs, how many each point took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairs: Option<Vec<pairs::PairCount>>,
}

const NO_GATED_METRIC: &str = "it has no gated metric; name one with --threshold";

/// A metric that the user gates by name, and that no point has, must not pass unseen.
fn unmeasured(rules: &BTreeMap<Metric, GateRule>, rows: &[ComparisonRow]) -> Vec<Unjudged> {
    let Some(first) = rows.first() else { return Vec::new() };
    let named = rules.iter().filter(|(_, rule)| rule.named && rule.gated).map(|(metric, _)| metric);
    let absent = named.filter(|&&metric| rows.iter().all(|row| row.metric != metric));
    let reason = |metric| format!("--threshold names {metric}, which no point measures");
    absent.map(|metric| Unjudged { name: first.name.clone(), reason: reason(metric) }).collect()
}

/// The worst among the gated rows and the unjudged points. With neither, nothing was shown.
fn overall(rows: &[ComparisonRow], unjudged: &[Unjudged]) -> ChangeVerdict {
    let gated = rows.iter().filter(|row| row.gated).map(|row| row.verdict);
    let worst = gated.chain(unjudged.first().map(|_| ChangeVerdict::Inconclusive)).max();
    worst.unwrap_or(ChangeVerdict::Inconclusive)
}

fn calibration_differences(base: &Manifest, new: &Manifest) -> Vec<String> {
    let speeds = |manifest: &Manifest| {
        let mut speeds = BTreeMap::<String, Vec<f64>>::new();
        let whole = manifest.shard_calibrations.is_empty().then_some(&manifest.calibration);
        for calibration in manifest.shard_calibrations.iter().chain(whole) {
            for (name, python) in &calibration.interpreters {
                speeds.entry(format!("calibration of {name}")).or_default().push(python.iterations_per_s);
            }
        }
        speeds.retain(|_, speeds| !speeds.is_empty());
        speeds
    };
    let millions = |speeds: &[f64]| {
        speeds.iter().map(|speed| format!("{:.2}", speed / 1e6)).collect::<Vec<_>>().join(", ")
    };
    let (before, after) = (speeds(base), speeds(new));
    let speeds = before.iter().filter_map(|(what, before)| {
        let after = after.get(what).filter(|&after| after != before)?;
        let (before, after) = (millions(before), millions(after));
        Some(format!(
            "{what}: {before} → {after} million iterations a second (figures are scaled to the base's)"
        ))
    });
    let versions = base.calibration.interpreters.iter().filter_map(|(name, before)| {
        let after = new.calibration.interpreters.get(name).filter(|after| after.version != before.version)?;
        Some(format!("{name}: {} → {}", before.version, after.version))
    });
    speeds.chain(versions).collect()
}

/// A drift of the CPU's own speed that is too small for the gate, but large enough to know of.
fn speed_difference(base: &Run, new: &Run) -> Option<String> {
    let speed = |run: &Run| {
        let speeds: Vec<f64> =
            run.trials.iter().filter_map(|trial| trial.metrics.get(&Metric::CpuSpeed).copied()).collect();
        crate::stats::Estimate::of(&speeds).map(|speed| speed.mean)
    };
    let (before, after) =
        speed(base).zip(speed(new)).filter(|(before, after)| (after / before - 1.0).abs() > 0.03)?;
    Some(format!("cpu_speed: {before:.1} → {after:.1} iterations a microsecond"))
}

impl Comparison {
    pub fn of(base: &Run, new: &Run, options: &Options, allow_missing: bool) -> Self {
        let matching = Matching::of(&base.manifest, &new.manifest, &options.ignored);
        let (base_points, new_points) = (trials::by_point(base), trials::by_point(new));
        let (mut evidence, mut unjudged, mut calibrated) = (Vec::new(), Vec::new(), false);
        for (before, after) in &matching.pairs {
            let name = PointName::of(&new.manifest, *after);
            let (before, after) = (&base_points[before], &new_points[after]);
            calibrated |= before.speed().is_some();
            let flaw = (after.flaw().map(|flaw| format!("in the new run, {flaw}")))
                .or_else(|| before.flaw().map(|flaw| format!("in the base run, {flaw}")));
            if before.counts_cpu_time != after.counts_cpu_time {
                let reason =
                    "one run is of results format 1, which counted CPU time as work; take it again".into();
                unjudged.push(Unjudged { name, reason });
                continue;
            }
            let found: Vec<_> = (options.rules.iter())
                .filter_map(|(&metric, &rule)| {
                    PendingRow::between_runs(&name, metric, rule, [before, after], options.drift)
                })
                .collect();
            let idle = !found.iter().any(PendingRow::gated);
            let reason = flaw.or_else(|| idle.then(|| NO_GATED_METRIC.into()));
            unjudged.extend(reason.map(|reason| Unjudged { name, reason }));
            evidence.extend(found);
        }
        let rows = row::judge(evidence);
        unjudged.extend(unmeasured(&options.rules, &rows));

        let names = |run: &Run, places: &[PointIndex]| -> Vec<_> {
            places.iter().map(|&place| PointName::of(&run.manifest, place)).collect()
        };
        let only_in_base = names(base, &matching.only_base);
        if !allow_missing {
            unjudged.extend(only_in_base.iter().cloned().map(|name| Unjudged {
                name,
                reason: "it is missing from the new run; --allow-missing accepts that".into(),
            }));
        }

        let mut differences = base.manifest.host_differences(&new.manifest);
        if calibrated {
            differences.extend(calibration_differences(&base.manifest, &new.manifest));
        }
        differences.extend(speed_difference(base, new));
        let is_scaled = |(before, after): &(PointIndex, PointIndex)| {
            base_points[before].is_program() && new_points[after].speed_differs_from(&base_points[before])
        };
        if matching.pairs.iter().any(is_scaled) {
            differences.push(
                "the CPU's speed, which a program may follow (its figures are scaled half-way to the base's)"
                    .into(),
            );
        }
        if base.manifest.seed != new.manifest.seed {
            differences.push(format!(
                "seed: {} → {} (random loads cannot be paired)",
                base.manifest.seed, new.manifest.seed
            ));
        }
        differences.extend(matching.changes);
        Self {
            base: base.dir.clone(),
            new: new.dir.clone(),
            verdict: overall(&rows, &unjudged),
            only_in_new: names(new, &matching.only_new),
            rows,
            unjudged,
            only_in_base,
            differences,
            lock: lock::wording(base.manifest.specs().chain(new.manifest.specs()), true),
            pairs: None,
        }
    }

    pub fn exit(&self) -> Exit {
        match self.verdict {
            ChangeVerdict::Regressed => Exit::GateFailed,
            ChangeVerdict::Inconclusive => Exit::Inconclusive,
            ChangeVerdict::Unchanged | ChangeVerdict::Improved => Exit::Done,
        }
    }
}
