//! What `run` and `predict` print.

use std::time::Duration;

use anyhow::Result;
use indicatif::HumanDuration;
use serde_json::json;

use super::report::claims::{self, Claim};
use super::report::{self, Source};
use crate::analyse::compare::PointName;
use crate::analyse::{Figures, Finding, PointSummary, Summary};
use crate::parse::{Experiment, Verdict};
use crate::spec::{Metric, lock};
use crate::store::{Manifest, Run, Status};
use crate::terminal::{self, Table, bounded, figure, percent};

const MOST_ROWS: usize = 60;
/// A run of more experiments than this ends with its claims alone.
const MOST_SUMMED_UP: usize = 4;

/// The chart's metrics, or the usual ones, as far as there are figures for them.
fn shown(experiment: &Experiment, points: &[PointSummary]) -> Vec<Metric> {
    use Metric::{AddedDelayP99, CpuCores, Elapsed, LatencyP99, ThrottledPeriods, ThrottledTime, Throughput};
    let usual = match experiment.points.first().map(|point| point.spec.kind()) {
        Some(("recorded", _)) => vec![AddedDelayP99, ThrottledPeriods, CpuCores],
        Some(("command", None)) => vec![Throughput, LatencyP99, Elapsed, CpuCores, ThrottledTime],
        _ => vec![Throughput, LatencyP99, CpuCores, ThrottledTime],
    };
    let mut metrics = experiment.chart.metrics.clone();
    metrics.extend(usual.iter().filter(|metric| !experiment.chart.metrics.contains(metric)));
    metrics.retain(|metric| points.iter().any(|point| point.metrics.contains_key(metric)));
    metrics.truncate(3);
    metrics
}

fn measured(figures: Figures) -> String {
    match figures.measured.map(|estimate| (estimate.mean, estimate.interval)) {
        Some((mean, _)) if figures.measured_is_bound => bounded(Some(mean), true),
        Some((mean, Some((low, high)))) => {
            format!("{} ±{}", figure(mean), figure((high - mean).max(mean - low)))
        }
        Some((mean, None)) => figure(mean),
        None => String::new(),
    }
}

fn points_table(
    experiment: &Experiment,
    points: &[PointSummary],
    metrics: &[Metric],
    measuring: bool,
) -> Table {
    let has_prediction =
        |&metric: &Metric| points.iter().any(|point| point.figures(metric).predicted.is_some());
    let predicted: Vec<_> = metrics.iter().copied().filter(has_prediction).collect();
    let is_predicted = |metric| predicted.contains(&metric);
    let headings = |&metric: &Metric| {
        let name = format!("{} ({})", metric.label(), metric.unit());
        match (measuring, is_predicted(metric)) {
            (true, true) => vec![format!("{name}\nmeasured"), "predicted".into()],
            (true, false) => vec![format!("{name}\nmeasured")],
            (false, _) => vec![format!("{name}\npredicted")],
        }
    };
    let keys = experiment.axis_keys();
    let header = keys.clone().map(|key| key.name.to_owned()).chain(metrics.iter().flat_map(headings));
    let mut table = terminal::table(header.chain([String::new()]));
    for (point, summed) in experiment.points.iter().zip(points).take(MOST_ROWS) {
        let mut row: Vec<_> = keys
            .clone()
            .map(|key| point.settings.of(key).map_or("none".into(), |value| key.spell(value)))
            .collect();
        for &metric in metrics {
            let figures = summed.figures(metric);
            row.extend(measuring.then(|| measured(figures)));
            row.extend(is_predicted(metric).then(|| bounded(figures.predicted, figures.predicted_is_bound)));
        }
        let extrapolated = metrics
            .iter()
            .any(|&metric| summed.figures(metric).extrapolated && summed.figures(metric).measured.is_none());
        let remarks = [
            (point.predicted_only.is_some() && !extrapolated, "predicted only"),
            (extrapolated, "extrapolation"),
            (summed.noisy_trials > 0, "noisy"),
            (summed.failed_trials > 0, "failed"),
        ];
        row.push(
            remarks.iter().filter(|remark| remark.0).map(|remark| remark.1).collect::<Vec<_>>().join(", "),
        );
        table.add_row(row);
    }

    table
}

/// The metrics of each table, with as many side by side as the terminal has room for. Where the
/// file chose its metrics, those that only fill the table up do not get one of their own.
fn side_by_side(experiment: &Experiment, points: &[PointSummary], measuring: bool) -> Vec<Vec<Metric>> {
    let mut tables: Vec<Vec<Metric>> = Vec::new();
    for metric in shown(experiment, points) {
        let widened = [tables.last().cloned().unwrap_or_default(), vec![metric]].concat();
        let is_filler = !experiment.chart.metrics.is_empty() && !experiment.chart.metrics.contains(&metric);
        match tables.last_mut() {
            Some(last) if points_table(experiment, points, &widened, measuring).fits() => *last = widened,
            Some(_) if is_filler => {}
            _ => tables.push(vec![metric]),
        }
    }
    tables
}

fn print_verdict(finding: &Finding) -> std::io::Result<()> {
    // The mean alone would not show why the bound is in doubt.
    let doubt = match finding.interval {
        Some((low, high)) if finding.verdict == Verdict::Inconclusive => {
            format!(" ({} to {})", figure(low), figure(high))
        }
        _ => String::new(),
    };
    let figures = [
        ("measured", finding.spell_measured() + &doubt),
        ("needs", finding.bound.clone()),
        ("predicted", finding.spell_predicted()),
        ("published", finding.published.clone().unwrap_or_default()),
    ];
    let figures =
        figures.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name} {value}"));
    let surprise = if finding.fails() || finding.undecided() {
        format!(" (EXPECTED: {})", finding.expected)
    } else {
        String::new()
    };
    let (verdict, figures) = (finding.verdict.to_string(), figures.collect::<Vec<_>>().join("; "));
    terminal::print(format_args!("{verdict:<16}{}{surprise}\n{:16}{figures}", finding.claim, ""))
}

fn print_experiment(
    experiment: &Experiment,
    points: &[PointSummary],
    measuring: bool,
) -> std::io::Result<()> {
    terminal::print(format_args!("\n{}: {}", experiment.name, experiment.title))?;
    let tables = side_by_side(experiment, points, measuring);
    for metrics in &tables {
        terminal::print(format_args!("\n{}", points_table(experiment, points, metrics, measuring)))?;
    }
    if let Some(lock) = lock::wording(experiment.specs(), measuring) {
        terminal::print(format_args!("{lock}."))?;
    }
    if experiment.specs().all(|spec| spec.program().is_some() && spec.limits.binding_cores().is_none()) {
        terminal::print("It ran with no limit. For one, put `--set limit=500m` before any `--`.")?;
    }
    let (metrics, mut told) = (tables.concat(), std::collections::HashSet::new());
    for (index, summed) in
        points.iter().enumerate().take(MOST_ROWS).filter(|(_, summed)| summed.failed_trials == 0)
    {
        if let Some(note) = summed.note.as_ref().filter(|&note| told.insert(note)) {
            terminal::print(format_args!("{}: {note}.", PointName::of_point(experiment, index)))?;
        }
    }
    for (index, summed) in points.iter().enumerate().take(MOST_ROWS) {
        for regimes in metrics.iter().flat_map(|&metric| report::regimes(metric, summed.figures(metric))) {
            terminal::print(format_args!("{}: {regimes}.", PointName::of_point(experiment, index)))?;
        }
    }
    if points.iter().any(|summed| metrics.iter().any(|&metric| summed.figures(metric).is_bound())) {
        terminal::print("≥ marks a lower bound: requests were still open when the window ended.")?;
    }
    if points.len() > MOST_ROWS {
        terminal::print(format_args!("{} more points are in summary.csv.", points.len() - MOST_ROWS))?;
    }
    Ok(())
}

/// The findings in sentences, and where the rest is.
fn print_ending(run: &Run, summary: &Summary, findings: &[Finding]) -> std::io::Result<()> {
    let source = Source::of(run, summary);
    if summary.len() <= MOST_SUMMED_UP {
        for (name, found) in report::found(&source) {
            terminal::print(format_args!("\n{name}: {found}"))?;
        }
    }
    if !findings.is_empty() {
        let all = Claim::all(&source);
        terminal::print(format_args!("\n{}", claims::tally(all.iter())))?;
        for takeaway in claims::takeaways(all.iter()) {
            terminal::print(format_args!("  {takeaway}"))?;
        }
    }
    for finding in findings.iter().filter(|finding| finding.fails() && finding.provenance.takeaway.is_none())
    {
        let Finding { experiment, claim, verdict, .. } = finding;
        terminal::print(format_args!(
            "  Against what {experiment} expects, “{claim}” came out as: {verdict}."
        ))?;
    }
    print_places(run)
}

pub fn print_places(run: &Run) -> std::io::Result<()> {
    let what =
        if run.manifest.cgroup_version.is_some() { "Results" } else { "Nothing was measured. Predictions" };
    terminal::print(format_args!("\n{what} are in {}", run.dir.display()))?;
    let page = run.dir.join(report::PAGE);
    if page.exists() {
        terminal::print(format_args!("The report is {}", page.display()))?;
    }
    Ok(())
}

pub fn print(run: &Run, summary: &Summary, findings: &[Finding], json: bool) -> Result<()> {
    let (manifest, measuring) = (&run.manifest, run.manifest.cgroup_version.is_some());
    let experiments = manifest.experiments.iter().zip(summary);
    if json {
        let point = |(point, summed): (&crate::parse::Point, &PointSummary)| json!({"settings": point.settings, "predicted_only": point.predicted_only, "summary": summed});
        let experiments: Vec<_> = experiments
            .map(|(e, points)| json!({"name": e.name, "points": e.points.iter().zip(points).map(point).collect::<Vec<_>>()}))
            .collect();
        let (out, version) = (run.dir.to_string_lossy(), manifest.cgroup_version);
        let all =
            json!({"out": out, "cgroup_version": version, "experiments": experiments, "verdicts": findings});
        return Ok(terminal::print_json(&all)?);
    }
    for (experiment, points) in experiments {
        print_experiment(experiment, points, measuring)?;
        let own: Vec<_> = findings.iter().filter(|finding| finding.experiment == experiment.name).collect();
        if !own.is_empty() {
            terminal::print("")?;
        }
        own.into_iter().try_for_each(print_verdict)?;
    }
    Ok(print_ending(run, summary, findings)?)
}

/// What a reader must know before trusting the figures.
pub fn warn(run: &Run, summary: &Summary) {
    for (experiment, points) in run.manifest.experiments.iter().zip(summary) {
        for (index, summed) in points.iter().enumerate() {
            let name = PointName::of_point(experiment, index);
            if let Some(wanted) = run.manifest.precision
                && let Some(reached) = summed.missed_precision(wanted.relative)
            {
                let (reached, goal) = (percent(reached), percent(wanted.relative));
                terminal::note(format_args!(
                    "warning: {name} missed --precision {goal}: it reached ±{reached} within its --budget"
                ));
            }
        }
    }
    if let Some(trial) = run.trials.iter().find(|trial| run.is_favoured_by_first_quota(trial)) {
        terminal::note(format_args!(
            "note: {} ended within ten periods. A fresh group starts with a full quota, which favours so short a run: \
             it can use more than its limit. Let it last longer to see the steady rate",
            PointName::of(&run.manifest, (trial.experiment, trial.point))
        ));
    }
    for (status, what) in [
        (Status::Ok, "counted, but with a remark"),
        (Status::Noisy, "stayed noisy and cannot pass a gate"),
        (Status::Failed, "failed"),
    ] {
        let flawed: Vec<_> =
            run.trials.iter().filter(|trial| trial.status == status && !trial.note.is_empty()).collect();
        if let Some(first) = flawed.first() {
            terminal::note(format_args!(
                "warning: {} {what}; the first: {}",
                terminal::count(flawed.len(), "trial"),
                first.note
            ));
        }
    }
}

pub fn print_plan(manifest: &Manifest, measuring: bool, json: bool) -> Result<()> {
    let slots = if measuring { manifest.planned_slots() } else { Vec::new() };
    let seconds = manifest.seconds_for(&slots);
    let points = manifest.points().count();
    if json {
        let plan = json!({"points": points, "trials": slots.len(), "seconds": seconds, "experiments": manifest.experiments});
        return Ok(terminal::print_json(&plan)?);
    }
    for experiment in &manifest.experiments {
        for (index, point) in experiment.points.iter().enumerate() {
            let why = point.predicted_only.as_ref().map_or_default(|why| format!(" (predicted only: {why})"));
            terminal::print(format_args!("{} {index}: {}{why}", experiment.name, experiment.label(index)))?;
        }
    }
    let (time, points) = (HumanDuration(Duration::from_secs_f64(seconds)), terminal::count(points, "point"));
    Ok(if measuring {
        terminal::print(format_args!("{points}, {}, about {time}", terminal::count(slots.len(), "trial")))
    } else {
        terminal::print(format_args!("{points}, at some milliseconds each"))
    }?)
}
