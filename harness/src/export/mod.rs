//! Results and verdicts in the formats that CI systems read.

pub mod junit;
pub mod markdown;
pub mod trackers;

use crate::compare::PointName;
use crate::metric::{Better, Metric};
use crate::results::{Run, Summary};
use crate::stats::Estimate;

/// A measured value that is better in one direction.
pub struct Measurement {
    pub name: PointName,
    pub metric: Metric,
    pub estimate: Estimate,
    /// Some of the point's trials were noisy or failed.
    pub flawed: bool,
}

pub fn measurements(run: &Run, summary: &Summary) -> Vec<Measurement> {
    let mut found = Vec::new();
    for (experiment, points) in summary.iter().enumerate() {
        for (point, summed) in points.iter().enumerate() {
            let directed = summed.metrics.iter().filter(|(metric, _)| metric.better() != Better::Neither);
            found.extend(directed.filter_map(|(&metric, figures)| {
                Some(Measurement {
                    name: PointName::of(&run.manifest, (experiment, point)),
                    metric,
                    estimate: figures.measured?,
                    flawed: summed.noisy_trials + summed.failed_trials > 0,
                })
            }));
        }
    }
    found
}
