//! `trials.csv`, written and read.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use strum::IntoEnumIterator;

use super::{Manifest, Reading, Trial, cells};
use crate::exit::BadInput;
use crate::metric::Metric;

fn line(cells: impl IntoIterator<Item = String>) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    csv::Writer::from_writer(&mut bytes).write_record(cells)?;
    Ok(bytes)
}

pub fn header() -> csv::Result<Vec<u8>> {
    line(
        ["experiment", "point", "repetition", "attempt", "seed", "status"]
            .map(String::from)
            .into_iter()
            .chain(cells::key_columns())
            .chain(Metric::iter().map(|metric| metric.to_string()))
            .chain(Reading::iter().map(|reading| reading.to_string()))
            .chain(["note".to_owned()]),
    )
}

pub fn row(manifest: &Manifest, trial: &Trial) -> csv::Result<Vec<u8>> {
    let experiment = &manifest.experiments[trial.experiment];
    line(
        [cells::text(&experiment.name)]
            .into_iter()
            .chain([trial.point, trial.repetition, trial.attempt].map(|number| number.to_string()))
            .chain([trial.seed.to_string(), trial.status.to_string()])
            .chain(cells::key_cells(&experiment.points[trial.point].settings))
            .chain(Metric::iter().map(|metric| cells::number(trial.metrics.get(&metric).copied())))
            .chain(Reading::iter().map(|reading| cells::number(trial.readings.get(&reading).copied())))
            .chain([cells::text(&trial.note)]),
    )
}

struct Row<'a> {
    columns: &'a HashMap<String, usize>,
    record: &'a csv::StringRecord,
}

impl Row<'_> {
    fn cell(&self, column: &str) -> &str {
        self.columns.get(column).and_then(|&index| self.record.get(index)).unwrap_or("")
    }

    fn parse<T: FromStr>(&self, column: &str) -> Result<T, String> {
        self.cell(column)
            .parse()
            .map_err(|_| format!("cannot read {:?} in column {column}", self.cell(column)))
    }

    fn numbers<K: IntoEnumIterator + ToString, M: FromIterator<(K, f64)>>(&self) -> Result<M, String> {
        K::iter()
            .filter(|key| !self.cell(&key.to_string()).is_empty())
            .map(|key| self.parse(&key.to_string()).map(|number| (key, number)))
            .collect()
    }

    fn trial(&self, manifest: &Manifest) -> Result<Trial, String> {
        let (name, point) = (cells::plain(self.cell("experiment")), self.parse("point")?);
        let experiment = (manifest.experiments.iter())
            .position(|experiment| experiment.name == name && point < experiment.points.len())
            .ok_or_else(|| format!("the manifest has no point {point} of {name:?}"))?;
        Ok(Trial {
            experiment,
            point,
            repetition: self.parse("repetition")?,
            attempt: self.parse("attempt")?,
            seed: self.parse("seed")?,
            status: self.parse("status")?,
            note: cells::plain(self.cell("note")).to_owned(),
            metrics: self.numbers()?,
            readings: self.numbers()?,
        })
    }
}

pub fn read(path: &Path, manifest: &Manifest) -> Result<Vec<Trial>, BadInput> {
    let unreadable = |error: csv::Error| BadInput::at(path.display(), error);
    let mut reader = csv::Reader::from_path(path).map_err(unreadable)?;
    let columns = reader.headers().map_err(unreadable)?.iter().map(String::from).zip(0..).collect();
    reader
        .records()
        .map(|record| {
            let record = record.map_err(unreadable)?;
            let line = record.position().map_or(0, csv::Position::line);
            (Row { columns: &columns, record: &record }.trial(manifest))
                .map_err(|cause| BadInput::at(format_args!("{}:{line}", path.display()), cause))
        })
        .collect()
}
