//! Charts of the shapes behind the metrics: latency tails, time series and the load on each CPU.

use throttlelab_workloads::Queue;
use throttlelab_workloads::time::millis;

use super::sweep::{Sweep, SweepRow, spread};
use super::{quantity, words};
use crate::parse::Key;
use crate::render::chart::{Axis, Figure, Modelled, Panel, Rule, Sample, Series, Shape, Spacing};
use crate::spec::{Detail, Metric, QUANTILES};
use crate::stats::Estimate;

const MOST_SERIES: usize = 6;

/// A point with the details of its trials that count, and of its prediction.
struct Shapes<'a> {
    name: String,
    row: &'a SweepRow<'a>,
    measured: Vec<&'a Detail>,
    predicted: Option<&'a Detail>,
}

impl<'a> Shapes<'a> {
    fn of(sweep: &Sweep, row: &'a SweepRow) -> Self {
        let (run, here) = (row.source.run, (row.experiment, row.point));
        let details: Vec<_> =
            run.details.iter().filter(|detail| (detail.experiment, detail.point) == here).collect();
        let trials =
            run.trials.iter().filter(|trial| trial.counts() && (trial.experiment, trial.point) == here);
        // A trial that was cut short and taken again has left two lines; the later one is its own.
        let measured = trials.filter_map(|trial| {
            details
                .iter()
                .rfind(|detail| (detail.repetition, detail.attempt) == (trial.repetition, trial.attempt))
        });
        let predicted =
            run.predictions.iter().find(|prediction| (prediction.experiment, prediction.point) == here);
        Self {
            name: sweep.name(row),
            row,
            measured: measured.map(|found| &found.detail).collect(),
            predicted: predicted.map(|prediction| &prediction.detail),
        }
    }

    /// Averages the trials' curves place by place.
    fn series(&self, intervals: bool, curve: impl Fn(&Detail) -> Vec<(f64, f64)>) -> Series {
        let curves: Vec<_> = self.measured.iter().map(|detail| curve(detail)).collect();
        let mut xs: Vec<_> = curves.iter().flatten().map(|&(x, _)| x).collect();
        xs.sort_by(f64::total_cmp);
        xs.dedup();
        let sample = |x: f64| {
            let values: Vec<_> =
                curves.iter().flatten().filter(|place| place.0 == x).map(|place| place.1).collect();
            let sample = Sample::of(x, Estimate::of(&values)?.within(0.0, f64::INFINITY));
            Some(Sample { interval: if intervals { sample.interval } else { None }, ..sample })
        };
        let model = self.predicted.map_or_default(curve).into_iter();
        Series {
            name: self.name.clone(),
            measured: xs.into_iter().filter_map(sample).collect(),
            model: model
                .map(|(x, y)| Modelled {
                    standing: self.row.standing_of(Metric::Throughput),
                    ..Modelled::plain(x, y)
                })
                .collect(),
        }
    }
}

/// A few points, measured ones where there are any, and a note on the rest.
fn chosen<'a>(sweep: &'a Sweep) -> (Vec<Shapes<'a>>, Vec<String>) {
    let measured_only = sweep.rows.len() > MOST_SERIES && sweep.is_measured();
    let rows =
        spread(sweep.rows.iter().filter(|row| !measured_only || row.is_measured()).collect(), MOST_SERIES);
    let note = (rows.len() < sweep.rows.len())
        .then(|| format!("Shows {} of {} points.", rows.len(), sweep.rows.len()));
    (rows.into_iter().map(|row| Shapes::of(sweep, row)).collect(), note.into_iter().collect())
}

/// Leaves out what is empty.
fn figure(sweep: &Sweep, topic: &str, mut panels: Vec<Panel>, notes: Vec<String>) -> Figure {
    for panel in &mut panels {
        panel.series.retain(|series| !(series.measured.is_empty() && series.model.is_empty()));
    }
    panels.retain(|panel| !panel.series.is_empty());
    if let [only] = &mut panels[..] {
        only.title = topic.to_owned();
    }
    let notes = vec![notes.join(" ")];
    Figure {
        title: sweep.title().to_owned(),
        subtitle: words::subtitle(sweep),
        remarks: words::remarks(sweep),
        panels,
        notes,
        ..Figure::default()
    }
}

/// A place on a latency curve is a bound if the nearest metric at or below it is one.
fn with_bounds(mut series: Series, row: &SweepRow) -> Series {
    let figures_at = |x: f64| {
        let percentiles =
            [(Metric::LatencyP50, 2.0), (Metric::LatencyP90, 10.0), (Metric::LatencyP99, 100.0)];
        let nearest = percentiles.into_iter().rfind(|(_, one_in)| x >= one_in - 0.01);
        nearest.map_or_default(|(metric, _)| row.summed.figures(metric))
    };
    series.measured.iter_mut().for_each(|sample| sample.is_bound = figures_at(sample.x).measured_is_bound);
    series.model.iter_mut().for_each(|point| point.is_bound = figures_at(point.x).predicted_is_bound);
    series
}

/// Latency by percentile, on an axis that gives each further 9 the same room.
pub fn distribution(sweep: &Sweep) -> Figure {
    let one_in = |quantile: f64| 1.0 / (1.0 - quantile);
    let curve = |detail: &Detail| {
        let all = QUANTILES
            .iter()
            .zip(&detail.latency_ms)
            .map(|(&quantile, &ms)| (one_in(quantile), f64::from(ms)));
        all.filter(|&(one_in, _)| one_in >= 1.1 && one_in <= detail.samples as f64 + 0.5).collect()
    };
    let (points, mut notes) = chosen(sweep);
    notes.extend(sweep.is_measured().then(|| "Each measured point is the mean of the trials.".into()));
    notes.push("A curve ends where a trial has too few requests to go further.".into());
    let named =
        [(0.1, "10"), (0.5, "50"), (0.75, "75"), (0.9, "90"), (0.95, "95"), (0.99, "99"), (0.999, "99.9")];
    let ticks = named.map(|(quantile, name)| (one_in(quantile), name.to_owned())).into();
    let panel = Panel {
        x: Axis { spacing: Spacing::Log, ticks, ..Axis::numeric("Percentile of requests") },
        y: Axis::numeric("Latency (ms)"),
        // The intervals of more curves than two would bury them.
        series: points
            .iter()
            .map(|point| with_bounds(point.series(points.len() <= 2, curve), point.row))
            .collect(),
        ..Panel::default()
    };
    figure(sweep, "Latency distribution", vec![panel], notes)
}

fn resized_at_s(row: &SweepRow) -> Option<f64> {
    row.at.spec.limits.change.map(|change| millis(change.after) / 1e3)
}

fn queue(row: &SweepRow) -> Option<Queue> {
    row.at.spec.pool()?.queue
}

pub fn changes_over_time(sweep: &Sweep) -> bool {
    let queues = sweep.dimensions.iter().any(|dimension| dimension.key.is_some_and(Key::shapes_queue));
    queues || sweep.rows.iter().any(|row| resized_at_s(row).is_some() || row.at.spec.has_bounded_queue())
}

pub fn time_series(sweep: &Sweep) -> Figure {
    let (points, mut notes) = chosen(sweep);
    let mut resizes: Vec<_> = points.iter().filter_map(|point| resized_at_s(point.row)).collect();
    resizes.sort_by(f64::total_cmp);
    resizes.dedup();
    let panel = |label: &str, values: fn(&Detail) -> &[f32], keep: fn(f64) -> bool| {
        let curve = |detail: &Detail| {
            let middles = (0..).map(|bin| (f64::from(bin) + 0.5) * f64::from(detail.bin_ms) / 1e3);
            middles
                .zip(values(detail).iter().map(|&value| f64::from(value)))
                .filter(|&(_, value)| keep(value))
                .collect()
        };
        Panel {
            x: Axis::linear("Time in the window (s)"),
            y: Axis {
                spacing: if keep(0.0) { Spacing::Linear } else { Spacing::Auto },
                ..Axis::numeric(label)
            },
            series: points.iter().map(|point| point.series(false, curve)).collect(),
            x_rules: resizes.iter().map(|&at| Rule { at, label: "limit changes".into() }).collect(),
            ..Panel::default()
        }
    };
    let mut panels = vec![
        panel(&quantity::axis_in(sweep, Metric::Throughput).label, |detail| &detail.throughput, |_| true),
        // 0 stands for a bin in which no request finished.
        panel("Worst latency (ms)", |detail| &detail.worst_latency_ms, |ms| ms > 0.0),
    ];
    if points.iter().any(|point| queue(point.row).is_some()) {
        panels.push(panel("Queue depth (requests)", |detail| &detail.queue_depth, |_| true));
    }
    notes.extend(
        sweep
            .is_measured()
            .then(|| "Each measured point is the mean of the trials in one bin of time.".into()),
    );
    figure(sweep, "Over time", panels, notes)
}

const RANKS: [&str; 4] = ["busiest CPU", "second busiest", "third busiest", "fourth busiest"];

/// With few CPUs, a group of bars for each point reads better than a line.
fn bars_by_rank(lines: Panel) -> Panel {
    let of_rank = |(rank, name): (f64, &str)| {
        let points = || lines.series.iter().zip((0..).map(f64::from));
        Series {
            name: name.into(),
            measured: points()
                .filter_map(|(point, x)| Some(Sample { x, ..*point.measured_at(rank)? }))
                .collect(),
            model: points().filter_map(|(point, x)| Some(Modelled { x, ..*point.model_at(rank)? })).collect(),
        }
    };
    Panel {
        shape: Shape::Bars,
        x: Axis::categories("", lines.series.iter().map(|point| point.name.clone())),
        series: (1..).map(f64::from).zip(RANKS).map(of_rank).collect(),
        ..lines
    }
}

/// CPUs are ranked within each trial: the hot one differs between trials, and a mean by number would hide it.
pub fn cpu_load(sweep: &Sweep) -> Figure {
    let curve = |detail: &Detail| {
        let mut loads: Vec<_> = detail.cpu_load.iter().map(|&load| f64::from(load) * 100.0).collect();
        loads.sort_by(|a, b| b.total_cmp(a));
        (1..).map(f64::from).zip(loads).collect()
    };
    let (points, notes) = chosen(sweep);
    let panel = Panel {
        x: Axis::numeric("CPUs, from the busiest to the idlest"),
        y: Axis { reach: 100.0, ..Axis::linear("Load (%)") },
        series: points.iter().map(|point| point.series(true, curve)).collect(),
        ..Panel::default()
    };
    let few = panel.series.iter().all(|point| point.measured.len().max(point.model.len()) <= RANKS.len());
    figure(sweep, "Load on each CPU", vec![if few { bars_by_rank(panel) } else { panel }], notes)
}
