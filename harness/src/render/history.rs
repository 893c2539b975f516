//! A history as tables, and as charts: one for each experiment and metric, with a line for each point.

use std::collections::BTreeMap;
use std::path::Path;

use crate::analyse::compare::history::{History, Trend};
use crate::parse::Experiment;
use crate::render::chart::{Annotation, Axis, Figure, Panel, Sample, Series, Spacing};
use crate::spec::lock;
use crate::terminal;
use crate::terminal::figure;

const LINES_IN_A_PANEL: usize = 4;
const LINES_IN_A_FIGURE: usize = 6 * LINES_IN_A_PANEL;
const MOST_TICKS: usize = 10;

fn panel(trends: &[&Trend], runs: usize) -> Panel {
    let x = |run: usize| (run + 1) as f64;
    let series = trends.iter().map(|trend| Series {
        name: trend.name.label.clone(),
        measured: (0..)
            .zip(&trend.values)
            .filter_map(|(run, &value)| Some(Sample::of(x(run), value?)))
            .collect(),
        model: Vec::new(),
    });
    let marks = trends.iter().flat_map(|trend| {
        trend.steps.iter().map(|step| Annotation {
            series: trend.name.label.clone(),
            ..Annotation::labelled(x(step.run), step.after, format!("{} {}", step.verdict, step.change()))
        })
    });
    let ticks = (0..runs).step_by(runs.div_ceil(MOST_TICKS)).map(|run| (x(run), x(run).to_string()));
    let metric = trends[0].metric;
    Panel {
        x: Axis { spacing: Spacing::Linear, ticks: ticks.collect(), ..Axis::numeric("Run") },
        y: Axis::numeric(format!("{} ({})", metric.label(), metric.unit())),
        series: series.collect(),
        marks: marks.collect(),
        ..Panel::default()
    }
}

impl History {
    /// Each figure with the stem of its files. `experiments` are those of the last run.
    pub fn figures(&self, experiments: &[Experiment]) -> Vec<(String, Figure)> {
        let runs = self.runs.len();
        let mut figures = Vec::new();
        for experiment in experiments {
            let mut by_metric = BTreeMap::<_, Vec<_>>::new();
            for trend in self.trends.iter().filter(|trend| trend.name.experiment == experiment.name) {
                by_metric.entry(trend.metric).or_default().push(trend);
            }
            for (metric, trends) in by_metric {
                for (page, trends) in (1..).zip(trends.chunks(LINES_IN_A_FIGURE)) {
                    let suffix = if page == 1 { String::new() } else { format!("-{page}") };
                    let figure = Figure {
                        title: format!("{}: {}", experiment.name, metric.label()),
                        subtitle: format!(
                            "{runs} runs, {} to {}",
                            self.runs[0].started,
                            self.runs[runs - 1].started
                        ),
                        panels: trends.chunks(LINES_IN_A_PANEL).map(|trends| panel(trends, runs)).collect(),
                        notes: vec![
                            "Scaled to the last run's calibration. Noisy and failed runs are left out."
                                .into(),
                        ],
                        remarks: Vec::from_iter(lock::wording(experiment.specs(), true)),
                        ..Figure::default()
                    };
                    figures.push((format!("{}-{metric}{suffix}", experiment.file_stem()), figure));
                }
            }
        }
        figures
    }
}

pub fn print(history: &History, out: &Path) -> std::io::Result<()> {
    let mut runs = terminal::table(["Run", "Folder", "Started", "Notes"]);
    for (number, run) in (1..).zip(&history.runs) {
        let left_out = run.left_out.iter().map(|point| format!("left out: {point}"));
        let notes: Vec<_> = run.differences.iter().cloned().chain(left_out).collect();
        runs.add_row([
            format!("{number}"),
            run.dir.display().to_string(),
            run.started.clone(),
            notes.join("\n"),
        ]);
    }
    let mut steps =
        terminal::table(["Step at run", "Point", "Metric", "Before", "After", "Change", "Verdict"]);
    for (trend, step) in
        history.trends.iter().flat_map(|trend| trend.steps.iter().map(move |step| (trend, step)))
    {
        steps.add_row([
            format!("{}: {}", step.run + 1, history.runs[step.run].dir.display()),
            trend.name.to_string(),
            format!("{} ({})", trend.metric, trend.metric.unit()),
            figure(step.before),
            figure(step.after),
            step.change(),
            step.verdict.to_string(),
        ]);
    }
    if !history.compares_runs() {
        return terminal::print(runs);
    }
    let steps = if steps.is_empty() { "No step beyond the thresholds.".into() } else { steps.to_string() };
    terminal::print(format_args!("{runs}\n{steps}\nCharts: {}", out.display()))
}
