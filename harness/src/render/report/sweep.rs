//! One experiment's points, from every run that has it, and what tells them apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{PARITY, quantity};
use crate::analyse::compare::Comparison;
use crate::analyse::{PointSummary, Summary};
use crate::exit::BadInput;
use crate::parse::keys::CASE;
use crate::parse::{Experiment, Key, Point, Value, keys_of};
use crate::render::chart::Standing;
use crate::spec::{Metric, lock};
use crate::store::Run;

pub struct Source<'a> {
    /// What tells this run from the others of an overlay.
    pub label: String,
    pub run: &'a Run,
    pub summary: &'a Summary,
    /// The verdicts of a run in pairs.
    pub gate: Option<Comparison>,
}

impl<'a> Source<'a> {
    pub fn of(run: &'a Run, summary: &'a Summary) -> Self {
        Self { label: String::new(), run, summary, gate: None }
    }

    /// As a report shows it.
    pub fn judged(label: String, run: &'a Run, summary: &'a Summary) -> Result<Self, BadInput> {
        Ok(Self { label, run, summary, gate: Comparison::of_gate(run)? })
    }
}

/// An experiment in one run.
#[derive(Clone, Copy)]
pub struct RunPart<'a> {
    pub source: &'a Source<'a>,
    pub index: usize,
}

pub struct SweepRow<'a> {
    pub source: &'a Source<'a>,
    pub experiment: usize,
    pub point: usize,
    pub at: &'a Point,
    pub summed: &'a PointSummary,
    pub standing: Standing,
    /// An index into the levels of each of the sweep's dimensions.
    pub levels: Vec<usize>,
}

/// A key that varies, or without a key, the run.
pub struct Dimension {
    pub key: Option<&'static Key>,
    pub levels: Vec<Level>,
}

pub struct Level {
    /// The value as a user would type it; empty where the key does not apply.
    pub value: String,
    /// The value with its key, for a legend.
    pub phrase: String,
    /// Infinite for no limit.
    pub number: Option<f64>,
}

pub struct Sweep<'a> {
    /// As the first run has it.
    pub experiment: &'a Experiment,
    /// The start of its files' names.
    pub stem: String,
    pub parts: Vec<RunPart<'a>>,
    pub rows: Vec<SweepRow<'a>>,
    pub dimensions: Vec<Dimension>,
    /// What its main chart shows.
    pub metrics: Vec<Metric>,
}

/// Rows that agree on some dimensions.
pub struct RowGroup<'a> {
    pub name: String,
    pub rows: Vec<&'a SweepRow<'a>>,
}

impl<'a> RunPart<'a> {
    pub fn experiment(self) -> &'a Experiment {
        &self.source.run.manifest.experiments[self.index]
    }
}

impl SweepRow<'_> {
    pub fn case(&self) -> Option<&str> {
        self.at.settings.of(Key::named(CASE)?)?.text()
    }

    pub fn is_measured(&self) -> bool {
        self.summed.metrics.values().any(|figures| figures.measured.is_some())
    }

    /// How many count, if any does.
    pub fn trials(&self) -> Option<usize> {
        self.summed.metrics.values().filter_map(|figures| Some(figures.measured?.trials)).max()
    }

    pub fn model(&self, metric: Metric) -> Option<f64> {
        self.summed.figures(metric).predicted.filter(|value| value.is_finite())
    }

    pub fn standing_of(&self, metric: Metric) -> Standing {
        if self.summed.figures(metric).extrapolated && !self.is_measured() {
            Standing::Extrapolated
        } else {
            self.standing
        }
    }

    pub fn best_is_bound(&self, metric: Metric) -> bool {
        let figures = self.summed.figures(metric);
        if figures.measured.is_some() { figures.measured_is_bound } else { figures.predicted_is_bound }
    }

    /// The measurement, or else the prediction.
    pub fn best(&self, metric: Metric) -> Option<f64> {
        self.summed.figures(metric).measured.map(|measured| measured.mean).or(self.model(metric))
    }
}

impl Dimension {
    pub fn name(&self) -> &'static str {
        self.key.map_or("run", |key| key.name)
    }

    pub fn is(&self, name: &str) -> bool {
        self.key.is_some_and(|key| key.name == name)
    }

    pub fn is_numeric(&self) -> bool {
        self.levels.iter().all(|level| level.number.is_some())
    }

    /// Adds each row's level to the row. Numbers come in rising order, all else as it first appears.
    fn over(key: Option<&'static Key>, rows: &mut [SweepRow]) -> Option<Self> {
        let spell = |row: &SweepRow| match key {
            Some(key) => row.at.settings.of(key).map_or_default(|value| key.spell(value)),
            None => row.source.label.clone(),
        };
        let values: Vec<_> = rows.iter().map(spell).collect();
        let mut seen = BTreeSet::new();
        let is_emulated = |row: &SweepRow| row.at.spec.python().is_some() || lock::has_lock(&row.at.spec);
        let without_python = if rows.iter().all(is_emulated) { "emulated GIL" } else { "native threads" };
        let level = |(value, row): (&String, &SweepRow)| {
            let setting = key.and_then(|key| Some((key, row.at.settings.of(key)?)));
            let number = setting.and_then(|(key, value)| match value {
                Value::Text(word) if key.name != CASE && ["max", "unbounded"].contains(&word.as_str()) => {
                    Some(f64::INFINITY)
                }
                _ => value.number(),
            });
            let phrase = match (key.map(|key| key.name), setting) {
                (Some("python"), Some(_)) => format!("CPython ({value})"),
                (Some("python"), None) => without_python.into(),
                (_, Some((key, value))) => key.phrase(value),
                (_, None) => value.clone(),
            };
            Level { value: value.clone(), phrase, number }
        };
        let mut levels: Vec<_> =
            values.iter().zip(&*rows).filter(|&(value, _)| seen.insert(value)).map(level).collect();
        if levels.len() < 2 {
            return None;
        }
        levels.sort_by(|a, b| a.number.unwrap_or(f64::NAN).total_cmp(&b.number.unwrap_or(f64::NAN)));
        let index: HashMap<_, _> = levels.iter().map(|level| &level.value).zip(0..).collect();
        rows.iter_mut().zip(&values).for_each(|(row, value)| row.levels.push(index[value]));
        Some(Self { key, levels })
    }
}

fn rows<'a>(parts: &[RunPart<'a>]) -> Vec<SweepRow<'a>> {
    let measures = |part: &RunPart| part.source.run.manifest.cgroup_version.is_some();
    let mut rows = Vec::new();
    for part in parts {
        let points = part.experiment().points.iter().zip(&part.source.summary[part.index]);
        rows.extend(points.enumerate().map(|(point, (at, summed))| {
            let beside_measured =
                if measures(part) { at.predicted_only.is_some() } else { parts.iter().any(measures) };
            SweepRow {
                source: part.source,
                experiment: part.index,
                point,
                at,
                summed,
                standing: if beside_measured { Standing::PredictedOnly } else { Standing::Plain },
                levels: Vec::new(),
            }
        }));
    }
    rows
}

/// Names can differ and still give one stem, or a stem that another chart's file has.
fn free_stem(experiment: &Experiment, taken: &[Sweep]) -> String {
    const SUFFIXES: [&str; 7] =
        ["-1col", "-sweep", "-heat-map", "-time-series", "-distribution", "-cpu-load", "-timeline"];
    let extends = |long: &str, short: &str| {
        long.strip_prefix(short)
            .is_some_and(|rest| rest.is_empty() || SUFFIXES.iter().any(|suffix| rest.starts_with(suffix)))
    };
    let mut others = taken.iter().map(|sweep| sweep.stem.as_str()).chain([PARITY]);
    let mut stem = experiment.file_stem();
    stem.truncate(stem.floor_char_boundary(200));
    if others.any(|other| extends(&stem, other) || extends(other, &stem)) {
        format!("{}.{stem}", taken.len() + 1)
    } else {
        stem
    }
}

impl<'a> Sweep<'a> {
    /// Experiments of the same name are one sweep.
    pub fn all(sources: &'a [Source<'a>]) -> Vec<Self> {
        let mut named: Vec<Vec<RunPart>> = Vec::new();
        for source in sources {
            for part in (0..source.run.manifest.experiments.len()).map(|index| RunPart { source, index }) {
                match named.iter_mut().find(|parts| parts[0].experiment().name == part.experiment().name) {
                    Some(parts) => parts.push(part),
                    None => named.push(vec![part]),
                }
            }
        }
        let mut sweeps = Vec::new();
        for parts in named {
            let (experiment, mut rows) = (parts[0].experiment(), rows(&parts));
            let swept = |key: &&Key| {
                parts.iter().any(|part| part.experiment().axes.iter().any(|axis| axis == key.name))
            };
            let keys = keys_of(parts.iter().map(|part| part.experiment()))
                .into_iter()
                .filter(swept)
                .map(Some)
                .chain([None]);
            let dimensions = keys.filter_map(|key| Dimension::over(key, &mut rows)).collect();
            let (stem, metrics) = (free_stem(experiment, &sweeps), quantity::to_show(experiment, &rows));
            sweeps.push(Self { experiment, stem, parts, rows, dimensions, metrics });
        }
        sweeps
    }

    pub fn title(&self) -> &str {
        let Experiment { name, title, chart, .. } = self.experiment;
        let title = chart.title.as_ref().unwrap_or(title);
        if title.trim().is_empty() { name } else { title }
    }

    /// The kind of workload, if all points have the same.
    pub fn kind(&self) -> Option<(&str, Option<&str>)> {
        let kind = self.rows.first()?.at.spec.kind();
        self.rows.iter().all(|row| row.at.spec.kind() == kind).then_some(kind)
    }

    pub fn is_measured(&self) -> bool {
        self.rows.iter().any(SweepRow::is_measured)
    }

    pub fn level(&self, row: &SweepRow, dimension: usize) -> &Level {
        &self.dimensions[dimension].levels[row.levels[dimension]]
    }

    /// A row's values on these dimensions, in words.
    pub fn name_on(&self, row: &SweepRow, dimensions: impl IntoIterator<Item = usize>) -> String {
        let phrases = dimensions.into_iter().map(|dimension| self.level(row, dimension).phrase.as_str());
        phrases.filter(|phrase| !phrase.is_empty()).collect::<Vec<_>>().join(", ")
    }

    pub fn name(&self, row: &SweepRow) -> String {
        self.name_on(row, 0..self.dimensions.len())
    }

    pub fn groups(&'a self, dimensions: &[usize]) -> Vec<RowGroup<'a>> {
        let mut groups = BTreeMap::<Vec<_>, Vec<_>>::new();
        for row in &self.rows {
            groups
                .entry(dimensions.iter().map(|&dimension| row.levels[dimension]).collect())
                .or_default()
                .push(row);
        }
        let named = |rows: Vec<&'a SweepRow>| RowGroup {
            name: self.name_on(rows[0], dimensions.iter().copied()),
            rows,
        };
        groups.into_values().map(named).collect()
    }
}

/// At most this many, evenly spread from the first to the last.
pub fn spread<T>(items: Vec<T>, most: usize) -> Vec<T> {
    let count = items.len();
    let picked: BTreeSet<_> =
        (0..most).map(|pick| (pick * count.saturating_sub(1) + (most - 1) / 2) / (most - 1).max(1)).collect();
    items
        .into_iter()
        .enumerate()
        .filter(|(index, _)| count <= most || picked.contains(index))
        .map(|(_, item)| item)
        .collect()
}
