//! The chart of a run in pairs: each pair's difference, beside the estimate and the threshold.

use super::sweep::RunPart;
use crate::analyse::compare::{ComparisonRow, pairs, thresholds};
use crate::render::chart::{Axis, Figure, Panel, Rule, Sample, Series};
use crate::spec::lock;
use crate::stats::Estimate;
use crate::terminal::count;

const PANELS_IN_A_FIGURE: usize = 6;
const DESCRIPTION: &str = "each circle is the change within one pair of trials, in the order in which they were taken. \
    The square is their trimmed mean, with its 95% interval.";

fn panel(row: &ComparisonRow, values: &[[f64; 2]]) -> Option<Panel> {
    // Such as errors, where there were none.
    if values.iter().all(|[base, new]| base == new) {
        return None;
    }
    let (base, new) = row.base.zip(row.new)?;
    let is_relative = base > row.threshold.floor && values.iter().all(|[base, _]| *base > 0.0);
    let shown = |change: f64, from: f64| if is_relative { 100.0 * change / from } else { change };
    let sample = |x: f64, y: f64| Some(Sample::of(x, Estimate::of(&[y])?));
    let each = (1..)
        .zip(values)
        .filter_map(|(number, [base, new])| sample(f64::from(number), shown(new - base, *base)));
    let mut estimate = sample((1.1 * values.len() as f64).ceil(), shown(new - base, base))?;
    estimate.interval = row.interval.map(|(low, high)| (shown(low, base), shown(high, base)));
    estimate.is_bound = row.new_is_bound;
    let worse = if thresholds::higher_is_better(row.metric) { -1.0 } else { 1.0 };
    let series = |name: &str, measured| Series { name: name.into(), measured, ..Series::default() };
    let name = format!("{} {}", row.name.label, row.metric).trim_start().to_owned();
    Some(Panel {
        title: format!("{name}: {} after {}", row.verdict, count(values.len(), "pair")),
        x: Axis::linear("Pair"),
        y: Axis::linear(format!("Change ({})", if is_relative { "%" } else { row.unit })),
        series: vec![series("One pair", each.collect()), series("All pairs", vec![estimate])],
        y_rules: vec![Rule { at: worse * shown(row.threshold.at(base), base), label: "threshold".into() }],
        ..Panel::default()
    })
}

/// Of one experiment, each with the suffix of its files. Only the new side of a run in pairs has any.
pub fn figures(part: RunPart) -> Vec<(String, Figure)> {
    let (run, Some(comparison)) = (part.source.run, &part.source.gate) else { return Vec::new() };
    let points: Vec<_> =
        comparison.pairs.iter().flatten().filter(|point| point.at.new == part.index).collect();
    let panels = points.iter().flat_map(|point| {
        let rows = comparison.rows.iter().filter(|row| row.gated && row.name == point.name);
        rows.filter_map(|row| panel(row, &pairs::values(run, point.at, row.metric)))
    });
    let figure = |(page, panels): (usize, &[Panel])| {
        let base = &run.manifest.experiments[points[0].at.base];
        let figure = Figure {
            title: format!("{}: the new side against its base", part.experiment().name),
            subtitle: format!("From the base to the new side, {}.", comparison.differences.join("; ")),
            description: Some(DESCRIPTION.into()),
            panels: panels.to_vec(),
            remarks: Vec::from_iter(lock::wording(base.specs().chain(part.experiment().specs()), true)),
            ..Figure::default()
        };
        (if page == 1 { "-pairs".into() } else { format!("-pairs-{page}") }, figure)
    };
    (1..).zip(panels.collect::<Vec<_>>().chunks(PANELS_IN_A_FIGURE)).map(figure).collect()
}
