//! The model against the measurements, over a whole run.

use statrs::statistics::{Data, Median};

use super::sweep::{Source, Sweep, SweepRow};
use super::{quantity, words};
use crate::render::chart::{Axis, Figure, Panel, Sample, Series, Shape};
use crate::spec::Metric;
use crate::terminal;

const METRICS: [Metric; 3] = [Metric::Throughput, Metric::LatencyP99, Metric::ThrottledPeriods];

/// Measured and predicted, as they are shown.
fn pair(row: &SweepRow, metric: Metric) -> Option<(f64, f64)> {
    if row.summed.figures(metric).is_bound() {
        return None;
    }
    Some((
        quantity::scaled(metric, row.summed.figures(metric).measured?.mean),
        quantity::scaled(metric, row.model(metric)?),
    ))
}

fn is_share(metric: Metric) -> bool {
    quantity::unit(metric) == "%"
}

/// Without shares that both sides put at 0 or 100%. Most points have such, and they would hide the misses.
fn errors<'a>(rows: impl Iterator<Item = &'a SweepRow<'a>>, metric: Metric) -> Vec<f64> {
    let error = |(measured, model): (f64, f64)| {
        if !is_share(metric) {
            Some(100.0 * (model - measured).abs() / measured)
        } else if measured == model && [0.0, 100.0].contains(&measured) {
            None
        } else {
            Some((model - measured).abs())
        }
    };
    rows.filter_map(|row| pair(row, metric)).filter_map(error).filter(|error| error.is_finite()).collect()
}

/// The median size of the model's error, in words.
pub fn median_error<'a>(rows: impl Iterator<Item = &'a SweepRow<'a>>, metric: Metric) -> Option<String> {
    let (errors, unit) = (errors(rows, metric), if is_share(metric) { " pp" } else { "%" });
    (!errors.is_empty()).then(|| format!("{:.1}{unit}", Data::new(errors).median()))
}

/// What the headings' errors rest on.
fn note<'a>(rows: impl Iterator<Item = &'a SweepRow<'a>> + Clone) -> String {
    let counts = METRICS.map(|metric| errors(rows.clone(), metric).len());
    let counts = Vec::from_iter(counts.iter().filter(|&&count| count > 0).map(usize::to_string));
    let figures = rows.flat_map(|row| METRICS.map(|metric| row.summed.figures(metric)));
    let bounds =
        figures.filter(|it| it.is_bound() && it.measured.is_some() && it.predicted.is_some()).count();
    let left_out = if bounds > 0 {
        format!(" Not drawn: {}.", terminal::count(bounds, "lower bound"))
    } else {
        String::new()
    };
    format!(
        "Each heading gives the median error (pp: percentage points), without shares that both sides put at 0 or \
         100%. Points in each median: {}.{left_out} On the diagonal the model is exact; the band is ±10%.",
        counts.join(", ")
    )
}

/// `None` unless something was both measured and predicted.
pub fn figure(sources: &[Source], sweeps: &[Sweep]) -> Option<Figure> {
    let rows = || sweeps.iter().flat_map(|sweep| &sweep.rows);
    let panel = |metric: Metric| {
        let mut series: Vec<Series> = Vec::new();
        for (row, (x, y)) in rows().filter_map(|row| Some((row, pair(row, metric)?))) {
            let name = if sources.len() > 1 { &row.source.label } else { row.at.spec.kind().0 };
            let sample = Sample { x, y, ..Sample::default() };
            match series.iter_mut().find(|series| series.name == name) {
                Some(series) => series.measured.push(sample),
                None => {
                    series.push(Series { name: name.to_owned(), measured: vec![sample], model: Vec::new() })
                }
            }
        }
        let axis =
            |side| Axis { label: format!("{side} ({})", quantity::unit(metric)), ..quantity::axis(metric) };
        Some(Panel {
            title: format!("{}: {}", metric.label(), median_error(rows(), metric)?),
            shape: Shape::Parity,
            x: axis("Measured"),
            y: axis("Predicted"),
            series,
            ..Panel::default()
        })
    };
    let panels: Vec<_> = METRICS.into_iter().filter_map(panel).collect();
    let points = rows().filter(|row| METRICS.iter().any(|&metric| pair(row, metric).is_some())).count();
    (!panels.is_empty()).then(|| Figure {
        title: "The model against the measurements".into(),
        subtitle: format!("{}. {}", terminal::count(points, "point"), words::hosts(sources.iter())),
        panels,
        columns: 3,
        remarks: Vec::from_iter(words::lock(rows().filter(|row| row.is_measured()))),
        notes: vec![note(rows())],
        ..Figure::default()
    })
}
