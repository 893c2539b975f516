//! Measured beside predicted, for each point and metric.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::spec::{Metric, Regimes};
use crate::stats::Estimate;
use crate::store::{Reading, Run, Status, Trial};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub measured: Option<Estimate>,
    pub predicted: Option<f64>,
    /// The prediction's own sampling interval. It says nothing of the model's error.
    pub predicted_interval: Option<(f64, f64)>,
    pub measured_regimes: Option<Regimes>,
    pub predicted_regimes: Option<Regimes>,
    pub formula: Option<f64>,
    /// The window cut the figure off, so its true value may be higher.
    pub measured_is_bound: bool,
    pub predicted_is_bound: bool,
    /// The point is wider than any host that this metric's prediction was checked on.
    pub extrapolated: bool,
}

impl Figures {
    pub fn is_bound(&self) -> bool {
        self.measured_is_bound || self.predicted_is_bound
    }

    /// The model's error, as a share of the measured value.
    pub fn error(&self) -> Option<f64> {
        if self.is_bound() {
            return None;
        }
        let measured = self.measured.filter(|measured| measured.mean != 0.0)?.mean;
        Some((self.predicted? - measured) / measured)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PointSummary {
    pub metrics: BTreeMap<Metric, Figures>,
    /// Whether any of its predictions is.
    pub extrapolated: bool,
    /// Why a figure is missing, or why a prediction is doubtful.
    pub note: Option<String>,
    pub noisy_trials: usize,
    pub failed_trials: usize,
}

impl PointSummary {
    /// Half the interval of its throughput as a share of the mean, if that is above `wanted`.
    pub fn missed_precision(&self, wanted: f64) -> Option<f64> {
        let measured = self.figures(Metric::Throughput).measured?;
        let reached = measured.interval.map_or(f64::INFINITY, |(_, high)| high / measured.mean - 1.0);
        (reached > wanted).then_some(reached)
    }

    pub fn figures(&self, metric: Metric) -> Figures {
        self.metrics.get(&metric).copied().unwrap_or_default()
    }
}

/// Indexed by experiment, then by point.
pub type Summary = Vec<Vec<PointSummary>>;

impl Run {
    /// Whether it is a program's, busy enough to reach its limit, and so short that the first quota is a large part of it.
    pub fn is_favoured_by_first_quota(&self, trial: &Trial) -> bool {
        let spec = self.manifest.spec(trial.slot());
        let is_short = trial
            .readings
            .get(&Reading::WindowUsec)
            .is_some_and(|micros| micros * 1e3 < 10.0 * spec.limits.period as f64);
        let reaches_limit = trial
            .metrics
            .get(&Metric::CpuCores)
            .zip(spec.limits.cores)
            .is_some_and(|(&used, limit)| used >= limit);
        spec.program().is_some() && spec.server().is_none() && is_short && reaches_limit
    }

    pub fn summary(&self) -> Summary {
        let points = |count| vec![PointSummary::default(); count];
        let mut summary: Summary = self.manifest.experiments.iter().map(|e| points(e.points.len())).collect();
        let mut samples = BTreeMap::<_, Vec<f64>>::new();
        for trial in &self.trials {
            let point = &mut summary[trial.experiment][trial.point];
            point.noisy_trials += usize::from(trial.status == Status::Noisy);
            if trial.status == Status::Failed {
                point.note.get_or_insert_with(|| trial.note.clone());
            }
            point.failed_trials += usize::from(trial.status == Status::Failed);
            if trial.counts() {
                for &metric in &trial.lower_bounds {
                    point.metrics.entry(metric).or_default().measured_is_bound = true;
                }
                for (&metric, &value) in &trial.metrics {
                    samples.entry((trial.experiment, trial.point, metric)).or_default().push(value);
                }
            }
        }
        for ((experiment, point, metric), values) in samples {
            let measured = Estimate::of(&values).map(|estimate| estimate.within(0.0, metric.ceiling()));
            let figures = summary[experiment][point].metrics.entry(metric).or_default();
            figures.measured = measured;
            figures.measured_regimes = Regimes::of(metric, &values);
        }
        for prediction in &self.predictions {
            let point = &mut summary[prediction.experiment][prediction.point];
            let cpus = self.manifest.experiments[prediction.experiment].points[prediction.point]
                .spec
                .limits
                .cpus
                .count();
            point.note = point.note.take().or_else(|| prediction.note.clone());
            for (&metric, &value) in &prediction.simulated {
                let figures = point.metrics.entry(metric).or_default();
                figures.predicted = Some(value);
                figures.predicted_interval = prediction.intervals.get(&metric).copied();
                figures.predicted_regimes = prediction.regimes.get(&metric).copied();
                figures.predicted_is_bound = prediction.lower_bounds.contains(&metric);
                figures.extrapolated = cpus > metric.checked_cpus();
                point.extrapolated |= figures.extrapolated;
            }
            for (&metric, &value) in &prediction.formula {
                point.metrics.entry(metric).or_default().formula = Some(value);
            }
        }
        summary
    }
}
