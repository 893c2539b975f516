//! A run's trials by point, brought to a common size of operation.
//!
//! In a real interpreter an operation is `compute` times the calibrated speed, in iterations. So a
//! slower one that is calibrated anew does smaller operations, and would look as good as before.
//! Native operations are sized by a probe before each trial, so the host's drift shows in `cpu_speed`.
//! A user's program may or may not follow that speed, so it is scaled over the whole range.

use std::collections::HashMap;

use statrs::statistics::Statistics;
use throttlelab_workloads::{Kind, Workload};

use super::difference::{TrialValue, ValueScale};
use super::matching::PointIndex;
use crate::spec::{Metric, Spec};
use crate::store::{Calibration, Run, Status, Trial};

/// Speeds closer than this cannot be told from the host's own drift.
const SAME_SPEED: f64 = 0.02;

pub struct PointTrials<'a> {
    pub spec: &'a Spec,
    /// Each trial that counts, with the speed that its figures depend on.
    counted: Vec<(&'a Trial, Option<f64>)>,
    /// Its figures are in the first format's terms.
    pub counts_cpu_time: bool,
    /// It is one side of pairs, whose periods start otherwise.
    pub in_pairs: bool,
    noisy: usize,
    failed: Vec<&'a Trial>,
    untaken: usize,
}

fn speed(calibration: &Calibration, spec: &Spec, trial: &Trial) -> Option<f64> {
    if spec.program().is_some() {
        return trial.metrics.get(&Metric::CpuSpeed).copied();
    }
    Some(calibration.interpreters.get(spec.python()?)?.iterations_per_s)
}

pub fn by_point(run: &Run) -> HashMap<PointIndex, PointTrials<'_>> {
    let manifest = &run.manifest;
    let mut points = HashMap::new();
    for (experiment, described) in manifest.experiments.iter().enumerate() {
        for (point, at) in described.points.iter().enumerate() {
            let empty = PointTrials {
                spec: &at.spec,
                counted: vec![],
                counts_cpu_time: manifest.counts_cpu_time_as_work(&at.spec),
                in_pairs: manifest.pairing.is_some(),
                noisy: 0,
                failed: vec![],
                untaken: 0,
            };
            points.insert((experiment, point), empty);
        }
    }
    // The plan is dealt out to the shards in turn.
    let dealt: HashMap<_, _> =
        manifest.slots().into_iter().zip(manifest.shard_calibrations.iter().cycle()).collect();
    for trial in &run.trials {
        points.entry((trial.experiment, trial.point)).and_modify(|point| {
            let calibration = dealt.get(&trial.slot()).copied().unwrap_or(&manifest.calibration);
            point.counted.extend(trial.counts().then(|| (trial, speed(calibration, point.spec, trial))));
            point.noisy += usize::from(trial.status == Status::Noisy);
            point.failed.extend((trial.status == Status::Failed).then_some(trial));
        });
    }
    // The two sides of a run in pairs are then in step, however the rows were sorted.
    points.values_mut().for_each(|point| point.counted.sort_by_key(|(trial, _)| trial.repetition));
    for slot in run.untaken() {
        points.entry((slot.experiment, slot.point)).and_modify(|point| point.untaken += 1);
    }
    points
}

impl PointTrials<'_> {
    /// Why these trials can neither pass a gate nor fail one.
    pub fn flaw(&self) -> Option<String> {
        let all = self.counted.len() + self.failed.len() + self.untaken;
        if let Some(first) = self.failed.first() {
            Some(format!("{} of {all} trials failed ({})", self.failed.len(), first.note))
        } else if self.noisy > 0 {
            Some(format!("{} of {all} trials were noisy: the host was busy", self.noisy))
        } else if self.untaken > 0 {
            Some(format!("{} of {all} trials were never taken; finish the run with --resume", self.untaken))
        } else if all == 0 {
            Some("no trial counts: the host was busy, or the run ended too soon".into())
        } else {
            None
        }
    }

    pub fn values(&self, metric: Metric) -> impl Iterator<Item = f64> {
        self.counted.iter().filter_map(move |(trial, _)| trial.metrics.get(&metric).copied())
    }

    pub fn is_bound(&self, metric: Metric) -> bool {
        self.bounds(metric).any(|is_bound| is_bound)
    }

    /// For each trial, whether the window cut its figure off.
    pub fn bounds(&self, metric: Metric) -> impl Iterator<Item = bool> {
        self.counted.iter().map(move |(trial, _)| trial.lower_bounds.contains(&metric))
    }

    pub fn count(&self) -> usize {
        self.counted.len()
    }

    fn mean(&self, metric: Metric) -> Option<f64> {
        Some(self.values(metric).mean()).filter(|mean| mean.is_finite())
    }

    pub fn is_timed(&self) -> bool {
        self.spec.program().is_some_and(|program| program.is_timed())
    }

    pub fn is_program(&self) -> bool {
        self.spec.program().is_some()
    }

    /// The mean speed that the figures depend on; `None` for native threads.
    pub fn speed(&self) -> Option<f64> {
        Some(self.counted.iter().filter_map(|&(_, speed)| speed).mean()).filter(|mean| mean.is_finite())
    }

    pub fn speed_differs_from(&self, base: &Self) -> bool {
        self.speed().zip(base.speed()).is_some_and(|(new, base)| (new / base - 1.0).abs() > SAME_SPEED)
    }

    /// The least and the greatest power of an operation's size that the metric may follow:
    /// −1 for a rate that only computing bounds, 0 for one that the clients set. `None` if unknown.
    pub fn powers(&self, metric: Metric) -> Option<[f64; 2]> {
        let cost = self.spec.workload().map_or_default(Workload::request_cost);
        let (work, wait) = (1e3 * cost.cpu(), 1e3 * cost.wait);
        let share = |part: f64, whole: f64| if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 };
        let value = self.mean(metric)?;
        let rate = self.spec.open_load().map(|(rate, _)| rate);
        Some(match metric {
            Metric::CpuSpeed | Metric::Errors => [0.0, 0.0],
            Metric::Throughput if rate.is_some_and(|rate| value > 0.9 * rate) => [0.0, 0.0],
            Metric::Throughput if self.is_program() => [0.0, 1.0],
            _ if self.is_program() && ["ms", "s"].contains(&metric.unit()) => [0.0, -1.0],
            Metric::BackgroundThroughput => [-1.0, -1.0],
            // The echo does no calibrated work.
            _ if self.spec.workload().is_some_and(|workload| workload.kind == Kind::Convoy) => [0.0, 0.0],
            Metric::Throughput if rate.is_some() => [0.0, -1.0],
            Metric::Throughput => {
                let used = self.mean(Metric::UsefulCores).zip(self.mean(Metric::CpuCores));
                let useful = used.map_or(1.0, |(useful, all)| share(useful, all));
                [-useful * share(work, work + wait), -1.0]
            }
            // Time in a queue grows faster than the work does.
            Metric::LatencyP50 | Metric::LatencyP90 | Metric::LatencyP99 | Metric::FirstClassP99 => {
                let computing = share(work, value);
                [computing, computing + 3.0 * share(value - work - wait, value)]
            }
            _ => return None,
        })
    }

    /// The trials as they would have been with operations sized by the speed `common`.
    pub fn samples(
        &self,
        metric: Metric,
        scale: ValueScale,
        common: Option<f64>,
        power: f64,
    ) -> Vec<TrialValue> {
        let seeded = self.spec.own_workload().is_random();
        let sample = |&(trial, speed): &(&Trial, Option<f64>)| {
            let resize = common.zip(speed).map_or(1.0, |(common, own)| common / own);
            let level = scale.apply(trial.metrics.get(&metric)? * resize.powf(power));
            Some(TrialValue { level, seed: seeded.then_some(trial.seed) })
        };
        self.counted.iter().filter_map(sample).collect()
    }
}
