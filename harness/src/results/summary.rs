//! Measured beside predicted, for each point and metric.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{Run, cells, store};
use crate::metric::Metric;
use crate::stats::Estimate;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub measured: Option<Estimate>,
    pub predicted: Option<f64>,
    pub formula: Option<f64>,
}

impl Figures {
    /// The model's error, as a share of the measured value.
    pub fn error(&self) -> Option<f64> {
        let measured = self.measured.filter(|measured| measured.mean != 0.0)?.mean;
        Some((self.predicted? - measured) / measured)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PointSummary {
    pub metrics: BTreeMap<Metric, Figures>,
    pub extrapolated: bool,
    pub noisy_trials: usize,
    pub failed_trials: usize,
}

impl PointSummary {
    pub fn figures(&self, metric: Metric) -> Figures {
        self.metrics.get(&metric).copied().unwrap_or_default()
    }
}

/// Indexed by experiment, then by point.
pub type Summary = Vec<Vec<PointSummary>>;

impl Run {
    pub fn summary(&self) -> Summary {
        let points = |count| vec![PointSummary::default(); count];
        let mut summary: Summary = self.manifest.experiments.iter().map(|e| points(e.points.len())).collect();
        let mut samples = BTreeMap::<_, Vec<f64>>::new();
        for trial in &self.trials {
            let point = &mut summary[trial.experiment][trial.point];
            point.noisy_trials += usize::from(trial.status == super::Status::Noisy);
            point.failed_trials += usize::from(trial.status == super::Status::Failed);
            for (&metric, &value) in trial.metrics.iter().filter(|_| trial.counts()) {
                samples.entry((trial.experiment, trial.point, metric)).or_default().push(value);
            }
        }
        for ((experiment, point, metric), values) in samples {
            let measured = Estimate::of(&values).map(|estimate| estimate.within(0.0, metric.ceiling()));
            summary[experiment][point].metrics.entry(metric).or_default().measured = measured;
        }
        for prediction in &self.predictions {
            let found =
                summary.get_mut(prediction.experiment).and_then(|points| points.get_mut(prediction.point));
            let Some(point) = found else { continue };
            point.extrapolated = prediction.extrapolated;
            for (&metric, &value) in &prediction.simulated {
                point.metrics.entry(metric).or_default().predicted = Some(value);
            }
            for (&metric, &value) in &prediction.formula {
                point.metrics.entry(metric).or_default().formula = Some(value);
            }
        }
        summary
    }

    pub fn write_summary(&self, summary: &Summary) -> Result<()> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let figures = "metric unit measured ci_low ci_high predicted formula error trials extrapolated";
        let header = ["experiment", "point"].map(String::from).into_iter().chain(cells::key_columns());
        csv.write_record(header.chain(figures.split(' ').map(String::from)))?;
        for (experiment, points) in self.manifest.experiments.iter().zip(summary) {
            for (index, (point, summed)) in experiment.points.iter().zip(points).enumerate() {
                let mut place = vec![cells::text(&experiment.name), index.to_string()];
                place.extend(cells::key_cells(&point.settings));
                for (metric, figures) in &summed.metrics {
                    let measured = figures.measured;
                    let (low, high) = measured.and_then(|measured| measured.interval).unzip();
                    let (mean, trials) =
                        measured.map(|measured| (measured.mean, measured.trials as f64)).unzip();
                    let numbers =
                        [mean, low, high, figures.predicted, figures.formula, figures.error(), trials];
                    let numbers = numbers.map(cells::number);
                    csv.write_record(
                        (place.iter().map(String::as_str))
                            .chain([metric.name(), metric.unit()])
                            .chain(numbers.iter().map(String::as_str))
                            .chain([if summed.extrapolated { "true" } else { "false" }]),
                    )?;
                }
            }
        }
        store::write_whole(&self.dir.join("summary.csv"), &csv.into_inner()?)
    }
}
