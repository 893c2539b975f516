//! An experiment's figures as a table.

use std::ops::Range;

use super::sweep::{Sweep, SweepRow, spread};
use super::{quantity, words};
use crate::render::chart::{grouped, readable};
use crate::spec::Metric;
use crate::terminal;
use crate::terminal::bound_sign;

const MOST_METRICS: usize = 5;

pub struct Table {
    pub keys: Vec<String>,
    pub metrics: Vec<String>,
    pub measured: bool,
    pub lines: Vec<TableLine>,
    /// How many points there are in all.
    pub points: usize,
    pub lock: Option<String>,
}

pub struct TableLine {
    pub keys: Vec<String>,
    pub cells: Vec<FigureCell>,
    pub trials: usize,
    pub remarks: Vec<String>,
}

impl TableLine {
    /// Its keys, its trials, and the figures of these metrics.
    pub fn texts(&self, metrics: Range<usize>) -> Vec<String> {
        let figures = self.cells[metrics].iter().flat_map(|cell| [&cell.measured, &cell.model]);
        let trials = self.trials.to_string();
        self.keys.iter().chain([&trials]).chain(figures.map(|figure| &figure.compact)).cloned().collect()
    }
}

pub struct FigureCell {
    pub measured: Spelled,
    pub model: Spelled,
}

/// A figure in words. All are empty where there is none.
#[derive(Default)]
pub struct Spelled {
    pub value: String,
    pub interval: String,
    /// Both in the least room, as in `1,994 ± 12`.
    pub compact: String,
}

/// Empty where its ends read the same.
pub fn interval((low, high): (f64, f64)) -> String {
    match [low, high].map(readable) {
        [low, high] if low == high => String::new(),
        [low, high] => format!("{low}–{high}"),
    }
}

impl Spelled {
    fn of(mean: f64, ends: Option<(f64, f64)>, is_bound: bool) -> Self {
        let (value, interval) =
            (format!("{}{}", bound_sign(is_bound), readable(mean)), ends.map_or_default(interval));
        let decimals = value.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        let step = 0.1f64.powi(decimals as i32);
        let compact = match ends {
            Some((low, high)) if low < high && !is_bound => {
                if ((high - mean) - (mean - low)).abs() < step {
                    // Rounded up, so that no interval looks narrower than it is.
                    let half = ((high - low) / 2.0 / step - 1e-6).ceil() * step;
                    format!("{value} ± {}", grouped(&format!("{half:.decimals$}")))
                } else {
                    format!("{value} ({interval})")
                }
            }
            _ => value.clone(),
        };
        Self { value, interval, compact }
    }
}

fn cell(row: &SweepRow, metric: Metric) -> FigureCell {
    let measured = quantity::sample(metric, 0.0, row.summed.figures(metric));
    let model = quantity::modelled(metric, 0.0, row);
    FigureCell {
        measured: measured.map_or_default(|it| Spelled::of(it.y, it.interval, it.is_bound)),
        model: model.map_or_default(|it| Spelled::of(it.y, it.interval, it.is_bound)),
    }
}

fn remarks(row: &SweepRow, metrics: &[Metric]) -> Vec<String> {
    let trials = |number, how: &str| (number > 0).then(|| terminal::count(number, &format!("{how} trial")));
    let remarks = [
        row.at.predicted_only.as_ref().map(|reason| format!("predicted only: {reason}")),
        (row.summed.extrapolated && !row.is_measured()).then(|| "extrapolated".to_owned()),
        row.summed.note.clone(),
        trials(row.summed.noisy_trials, "noisy"),
        trials(row.summed.failed_trials, "failed"),
    ];
    let regimes = metrics.iter().flat_map(|&metric| words::regimes(metric, row.summed.figures(metric)));
    remarks.into_iter().flatten().chain(regimes).collect()
}

fn key_cell(sweep: &Sweep, row: &SweepRow, dimension: usize) -> String {
    let level = sweep.level(row, dimension);
    if level.value.is_empty() { level.phrase.clone() } else { level.value.clone() }
}

impl Table {
    /// The charted metrics, then those that claims are about, then the usual ones.
    pub fn of(sweep: &Sweep, most_rows: usize) -> Self {
        let claimed = sweep.experiment.expectations.iter().map(|expectation| expectation.metric);
        let mut metrics = sweep.metrics.clone();
        for metric in claimed.chain([Metric::Throughput, Metric::CpuCores]) {
            if metrics.len() < MOST_METRICS
                && !metrics.contains(&metric)
                && sweep.rows.iter().any(|row| row.best(metric).is_some())
            {
                metrics.push(metric);
            }
        }
        let line = |row: &SweepRow| TableLine {
            keys: (0..sweep.dimensions.len()).map(|at| key_cell(sweep, row, at)).collect(),
            cells: metrics.iter().map(|&metric| cell(row, metric)).collect(),
            trials: row.trials().unwrap_or(0),
            remarks: remarks(row, &metrics),
        };
        Self {
            keys: sweep.dimensions.iter().map(|dimension| dimension.name().to_owned()).collect(),
            lines: spread(sweep.rows.iter().collect(), most_rows).into_iter().map(line).collect(),
            metrics: metrics.into_iter().map(quantity::label).collect(),
            measured: sweep.is_measured(),
            points: sweep.rows.len(),
            lock: words::lock(&sweep.rows),
        }
    }

    pub fn has_remarks(&self) -> bool {
        self.lines.iter().any(|line| !line.remarks.is_empty())
    }
}
