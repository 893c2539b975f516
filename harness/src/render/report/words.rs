//! Settings, hosts and results in words.

use std::collections::{BTreeMap, BTreeSet};

use throttlelab_workloads::time::millis;

use super::sweep::{RowGroup, Source, Sweep, SweepRow};
use super::{parity, quantity};
use crate::analyse::Figures;
use crate::parse::{Key, keys_of};
use crate::render::chart::{Standing, readable};
use crate::spec::{Metric, Regimes, Spec, lock};
use crate::store::Timeline;
use crate::terminal::{bound_sign, count, percent};

pub const NOTHING_MEASURED: &str = "Prediction: nothing was measured.";

pub fn axis_label(sweep: &Sweep, dimension: usize) -> String {
    let Some(key) = sweep.dimensions[dimension].key else { return "Run".into() };
    key.axis_label(sweep.kind().is_some_and(|(kind, _)| kind == "convoy"))
}

/// What these rows share and a reader would not assume.
fn shared_settings(rows: &[&SweepRow]) -> String {
    let Some(first) = rows.first() else { return String::new() };
    let telling = |key: &Key| {
        let value = first.at.settings.of(key)?;
        let assumed = key.goes_without_saying(value, &first.at.settings);
        (!assumed && rows.iter().all(|row| row.at.settings.of(key) == Some(value))).then(|| key.phrase(value))
    };
    let phrases = first.source.run.manifest.experiments[first.experiment]
        .keys()
        .filter_map(telling)
        .collect::<Vec<_>>()
        .join(", ");
    let mut letters = phrases.chars();
    match letters.next() {
        Some(letter) if phrases.contains(" workload") => {
            format!("{}{}. ", letter.to_uppercase(), letters.as_str())
        }
        Some(_) => format!("{phrases}. "),
        None => phrases,
    }
}

/// Settings that differ between the points of one line, so that its slope is not the work of `x` alone.
/// `lines` are the dimensions that tell the lines apart.
pub fn changing_along(sweep: &Sweep, x: usize, lines: &[usize]) -> Option<String> {
    let groups = sweep.groups(lines);
    let changes = |key: &&Key| {
        let is_telling = |row: &&SweepRow| {
            row.at.settings.of(key).is_some_and(|value| !key.goes_without_saying(value, &row.at.settings))
        };
        groups.iter().any(|RowGroup { rows, .. }| {
            let differs = |row: &&SweepRow| row.at.settings.of(key) != rows[0].at.settings.of(key);
            rows.iter().any(differs) && rows.iter().any(is_telling)
        })
    };
    let range = |key: &Key| {
        let name = key.name.replace('_', " ");
        let values = sweep.rows.iter().filter_map(|row| row.at.settings.of(key));
        let mut numbers =
            Vec::from_iter(values.filter_map(|value| Some((value.number()?, key.spell(value)))));
        numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
        match &numbers[..] {
            [(_, least), .., (_, most)] if least != most => format!("{name} ({least} to {most})"),
            _ => name,
        }
    };
    let others = sweep.experiment.keys().filter(|key| !sweep.dimensions[x].is(key.name));
    let ranges: Vec<_> = others.filter(changes).map(range).collect();
    (!ranges.is_empty()).then(|| format!("Also changing along the axis: {}.", ranges.join(", ")))
}

pub fn hosts<'a>(sources: impl Iterator<Item = &'a Source<'a>>) -> String {
    let host = |source: &Source| {
        let manifest = &source.run.manifest;
        Some(format!("Linux {}, cgroup v{}", manifest.calibration.machine.kernel, manifest.cgroup_version?))
    };
    let hosts: Vec<_> = sources.filter_map(host).collect::<BTreeSet<_>>().into_iter().collect();
    if hosts.is_empty() { NOTHING_MEASURED.into() } else { format!("{}.", hosts.join("; ")) }
}

pub fn subtitle(sweep: &Sweep) -> String {
    let origin = if sweep.is_measured() {
        hosts(sweep.parts.iter().map(|part| part.source))
    } else {
        NOTHING_MEASURED.into()
    };
    let measured = sweep.rows.iter().filter_map(SweepRow::trials);
    let trials = match measured.clone().min().zip(measured.max()) {
        Some((least, most)) if least == most => format!(" {} a point.", count(most, "trial")),
        Some((least, most)) => format!(" {least} to {most} trials a point."),
        None => String::new(),
    };
    shared_settings(&sweep.rows.iter().collect::<Vec<_>>()) + &origin + &trials
}

pub fn lock<'a>(rows: impl IntoIterator<Item = &'a SweepRow<'a>>) -> Option<String> {
    let rows = Vec::from_iter(rows);
    lock::wording(rows.iter().map(|row| &row.at.spec), rows.iter().any(|row| row.is_measured()))
}

/// What a chart must say even where it has neither subtitle nor notes.
pub fn remarks(sweep: &Sweep) -> Vec<String> {
    let unmeasured = (!sweep.is_measured()).then(|| "all predicted".to_owned());
    unmeasured.into_iter().chain(lock(&sweep.rows)).collect()
}

/// Empty for a prediction.
pub fn machines<'a>(sources: impl IntoIterator<Item = &'a Source<'a>>) -> String {
    let machine = |source: &Source| {
        let host = &source.run.manifest.host;
        let parts = [
            host.cpu.clone(),
            Some(count(host.online_cpus, "CPU")),
            host.virtualisation.clone(),
            Some(format!("kernel {}", host.kernel)),
        ];
        format!("Host: {}.", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    };
    let measuring = sources.into_iter().filter(|source| source.run.manifest.cgroup_version.is_some());
    Vec::from_iter(measuring.map(machine).collect::<BTreeSet<_>>()).join(" ")
}

/// How long the trials were, and on what they ran.
pub fn method(sweep: &Sweep) -> String {
    let has_window = |spec: &&Spec| spec.workload().is_some() || spec.server().is_some();
    let measured = sweep.rows.iter().filter(|row| row.is_measured()).map(|row| &row.at.spec);
    let lengths: BTreeSet<_> = measured.filter(has_window).map(|spec| spec.window().length()).collect();
    let in_seconds = |length| millis(length).round() / 1e3;
    let window = match lengths
        .first()
        .zip(lengths.last())
        .map(|(&least, &most)| (in_seconds(least), in_seconds(most)))
    {
        Some((least, most)) if least == most => format!("A trial measures {most} s. "),
        Some((least, most)) => format!("A trial measures {least} to {most} s. "),
        None => String::new(),
    };
    window + &machines(sweep.parts.iter().map(|part| part.source))
}

/// For each side whose trials fall into two groups, so that their mean is a level that none had.
pub fn regimes(metric: Metric, figures: Figures) -> Vec<String> {
    let told = |(side, regimes): (&str, Option<Regimes>)| {
        let Regimes { low, high, share_high } = regimes?;
        let (low, high, share) = (amount(metric, low), amount(metric, high), percent(share_high));
        Some(format!("{side} {metric} has two regimes: {low}, and {high} in {share} of trials"))
    };
    [("measured", figures.measured_regimes), ("predicted", figures.predicted_regimes)]
        .into_iter()
        .filter_map(told)
        .collect()
}

pub fn timeline_subtitle(sweep: &Sweep, row: &SweepRow, timeline: &Timeline) -> String {
    let aligned = timeline.measured.as_ref().is_some_and(|track| !track.period_boundaries_us.is_empty());
    let alignment = if aligned {
        " The simulation takes the instant of its refills from the measured trial."
    } else {
        ""
    };
    let run = (sweep.parts.len() > 1).then_some(row.source.label.as_str());
    let names: Vec<_> = run.into_iter().chain(row.case()).map(|name| format!("“{name}”. ")).collect();
    let change = timeline.limit_changes_us.map(|us| format!("Here the limit changes at {} ms. ", us / 1000));
    names.concat()
        + &shared_settings(&[row])
        + &change.unwrap_or_default()
        + &hosts([row.source].into_iter())
        + alignment
}

/// What a reader must know before trusting the chart.
pub fn caveats(sweep: &Sweep) -> Vec<String> {
    let total = |trials: fn(&SweepRow) -> usize| sweep.rows.iter().map(trials).sum::<usize>();
    let (noisy, failed) = (total(|row| row.summed.noisy_trials), total(|row| row.summed.failed_trials));
    let missing = total(|row| usize::from(row.standing == Standing::Plain && !row.is_measured()));
    let caveats = [
        (noisy > 0).then(|| format!("{} ran on a busy host.", count(noisy, "trial"))),
        (failed > 0).then(|| format!("{} failed.", count(failed, "trial"))),
        (missing > 0 && sweep.is_measured()).then(|| {
            format!("No measurement at {}; a hollow marker is the model alone.", count(missing, "point"))
        }),
        commonest_note(sweep),
        unswept_differences(sweep),
    ];
    let text = caveats.into_iter().flatten().collect::<Vec<_>>().join(" ");
    if text.is_empty() { Vec::new() } else { vec![text] }
}

/// A chart has room for one; the table has them all.
fn commonest_note(sweep: &Sweep) -> Option<String> {
    let mut points = BTreeMap::<&String, usize>::new();
    for row in sweep.rows.iter().filter(|row| row.summed.failed_trials == 0) {
        if let Some(note) = &row.summed.note {
            *points.entry(note).or_default() += 1;
        }
    }
    let (note, points) = points.into_iter().max_by_key(|&(_, points)| points)?;
    Some(format!("At {}, {note}.", count(points, "point")))
}

/// Runs that are laid over each other may have been set up differently.
fn unswept_differences(sweep: &Sweep) -> Option<String> {
    let firsts: Vec<_> = sweep.rows.iter().filter(|row| row.point == 0).collect();
    let differs = |key: &&Key| {
        let swept = sweep.dimensions.iter().any(|dimension| dimension.is(key.name));
        !swept
            && key.table != "measure"
            && firsts.iter().any(|row| row.at.settings.of(key) != firsts[0].at.settings.of(key))
    };
    let keys: Vec<_> = keys_of(sweep.parts.iter().map(|part| part.experiment()))
        .into_iter()
        .filter(differs)
        .map(|key| key.name)
        .collect();
    (!keys.is_empty()).then(|| format!("The runs also differ in: {}.", keys.join(", ")))
}

fn amount(metric: Metric, value: f64) -> String {
    let number = readable(quantity::scaled(metric, value));
    match quantity::unit(metric) {
        "%" => format!("{number}%"),
        "1/s" => format!("{number}/s"),
        unit => format!("{number} {unit}"),
    }
}

fn range(sweep: &Sweep, metric: Metric) -> Option<String> {
    let measured = |row: &SweepRow| row.summed.figures(metric).measured.map(|measured| measured.mean);
    let any_measured = sweep.rows.iter().any(|row| measured(row).is_some());
    let value = |row: &SweepRow| if any_measured { measured(row) } else { row.model(metric) };
    let values = || sweep.rows.iter().filter_map(|row| Some((value(row)?, row)));
    let (low, high) =
        (values().min_by(|a, b| a.0.total_cmp(&b.0))?, values().max_by(|a, b| a.0.total_cmp(&b.0))?);
    let name = format!("{} {}", metric.label(), if any_measured { "was" } else { "is predicted to be" });
    let [least, most] = [low, high]
        .map(|(value, row)| format!("{}{}", bound_sign(row.best_is_bound(metric)), amount(metric, value)));
    Some(match values().count() {
        1 => format!("{name} {least}."),
        _ if least == most => format!("{name} {least} throughout."),
        _ => format!("{name} between {least} ({}) and {most} ({}).", sweep.name(low.1), sweep.name(high.1)),
    })
}

/// A few sentences on what an experiment found.
pub fn found(sweep: &Sweep) -> String {
    let Some(&main) = sweep.metrics.first() else { return "No trial or prediction gave a figure.".into() };
    let error = parity::median_error(sweep.rows.iter(), main);
    let model = error.map(|error| format!("In the median, the model was off by {error} ({}).", main.label()));
    sweep
        .metrics
        .iter()
        .take(2)
        .filter_map(|&metric| range(sweep, metric))
        .chain(model)
        .collect::<Vec<_>>()
        .join(" ")
}
