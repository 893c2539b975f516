//! Results and verdicts in the formats that CI systems read, and tables for papers.

pub mod junit;
pub mod markdown;
mod trackers;

use anyhow::Result;
use serde_json::to_string_pretty;

use crate::analyse::Summary;
use crate::analyse::compare::{Comparison, PointName};
use crate::exit::BadInput;
use crate::render::report::{Source, table_files};
use crate::spec::{Better, Metric};
use crate::stats::Estimate;
use crate::store::{Outputs, Run};
use crate::terminal;

/// A measured value that is better in one direction.
pub struct ExportedFigure {
    pub name: PointName,
    pub metric: Metric,
    pub estimate: Estimate,
    /// Some of the point's trials were noisy or failed.
    pub flawed: bool,
    pub is_bound: bool,
}

impl ExportedFigure {
    /// Trackers cannot mark a value as doubtful.
    fn is_trackable(&self) -> bool {
        !self.flawed && !self.is_bound
    }
}

fn measurements(run: &Run, summary: &Summary) -> Vec<ExportedFigure> {
    let mut found = Vec::new();
    for (experiment, points) in summary.iter().enumerate() {
        for (point, summed) in points.iter().enumerate() {
            let directed = summed.metrics.iter().filter(|(metric, _)| metric.better() != Better::Neither);
            found.extend(directed.filter_map(|(&metric, figures)| {
                Some(ExportedFigure {
                    name: PointName::of(&run.manifest, (experiment, point)),
                    metric,
                    estimate: figures.measured?,
                    is_bound: figures.measured_is_bound,
                    flawed: summed.noisy_trials + summed.failed_trials > 0,
                })
            }));
        }
    }
    found
}

/// A program after `--` gives its file's name to the experiment, and that changes from build to build.
const PROGRAM: &str = "program";

/// The same figures under the names of their series.
fn as_series(run: &Run, mut measurements: Vec<ExportedFigure>, name: Option<&str>) -> Vec<ExportedFigure> {
    let name = match &run.manifest.experiments[..] {
        [only] if only.file.is_none() && only.points.iter().all(|point| point.spec.program().is_some()) => {
            name.or(Some(PROGRAM))
        }
        _ => name,
    };
    if let Some(name) = name {
        measurements.iter_mut().for_each(|found| found.name.experiment = name.into());
    }
    measurements
}

/// Every export. Of a run in pairs, trackers get the new side, and the rest are its verdicts.
pub fn all(run: Run, name: Option<&str>) -> Result<Outputs> {
    let verdicts = Comparison::of_gate(&run)?;
    let run = &run.without_base();
    if name.is_some() && run.manifest.experiments.len() > 1 {
        return Err(BadInput::at("--name", "the run has several experiments, which need a name each").into());
    }
    let summary = run.summary();
    let (measurements, findings) = (measurements(run, &summary), run.findings(&summary));
    let (markdown, junit) = match &verdicts {
        Some(verdicts) => (markdown::comparison(verdicts), junit::comparison(verdicts)),
        None => (markdown::run(run, &measurements, &findings), junit::run(run, &summary, &findings)),
    };
    let measurements = as_series(run, measurements, name);

    let files = [
        ("summary.md", markdown),
        ("junit.xml", junit),
        ("bencher-v1.json", to_string_pretty(&trackers::bencher_v1(&measurements))?),
        ("bencher.json", to_string_pretty(&trackers::bencher(&measurements))?),
        ("bigger-is-better.json", to_string_pretty(&trackers::action(&measurements, Better::Higher))?),
        ("smaller-is-better.json", to_string_pretty(&trackers::action(&measurements, Better::Lower))?),
    ];
    if measurements.iter().any(|found| !found.is_trackable()) {
        terminal::note(
            "warning: lower bounds, and points with noisy or failed trials, are left out of the JSON files",
        );
    }
    let tables = table_files::of(&Source::of(run, &summary))?;
    Ok(Outputs::from_iter([Outputs(files.map(|(name, text)| (name.into(), text.into())).into()), tables]))
}
