//! Settings, hosts and results in words.

use std::collections::BTreeSet;

use super::sweep::{Row, Source, Sweep};
use super::{parity, quantity};
use crate::chart::{Standing, readable};
use crate::experiment::{KEYS, Key, Value};
use crate::metric::Metric;

pub const NOTHING_MEASURED: &str = "Prediction: nothing was measured.";

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn axis_label(sweep: &Sweep, dimension: usize) -> String {
    let Some(key) = sweep.dimensions[dimension].key else { return "Run".into() };
    let name = match key.name {
        "threads" if sweep.kind() == Some("convoy") => "CPU-bound threads".into(),
        "batch" => "Requests that arrive together".into(),
        "fan_out" => "Threads that share a request".into(),
        "weight" => "CPU weight".into(),
        "limit" => "CPU limit".into(),
        "cpus" => "CPUs".into(),
        "gil" => "GIL".into(),
        "rate" => "Arrival rate (1/s)".into(),
        "compute" => "Compute per operation".into(),
        "wait" => "Wait per request".into(),
        "critical" => "Critical section".into(),
        "queue" => "Queue capacity".into(),
        name => name[..1].to_uppercase() + &name[1..].replace('_', " "),
    };
    key.unit().map_or_else(|| name.clone(), |unit| format!("{name} ({unit})"))
}

/// One setting as a phrase that stands alone, such as `4 threads`.
pub fn setting(key: &Key, value: &Value) -> String {
    let (name, mut spelled) = (key.name.replace('_', " "), key.spell(value));
    if key.unit() == Some("ms") {
        spelled = spelled.replace("us", "µs");
    }
    match (key.name, value) {
        ("case", _) => spelled,
        ("kind", _) => format!("{spelled} workload"),
        ("limit", Value::Text(_)) => "no limit".into(),
        ("gil", Value::Flag(on)) => if *on { "GIL" } else { "no GIL" }.into(),
        ("follow_limit", Value::Flag(on)) => if *on { "pool follows" } else { "pool stays" }.into(),
        ("executor", _) if spelled == "threads" => "thread pool".into(),
        ("executor", _) => spelled,
        ("released", _) => format!("{spelled} of compute outside the lock"),
        ("critical", _) => format!("critical section {spelled}"),
        ("request_bytes", _) => format!("{spelled} bytes a request"),
        (_, Value::Flag(on)) => format!("{name} {}", if *on { "on" } else { "off" }),
        ("cpus", &Value::Number(number)) => count(number as usize, "CPU"),
        ("processes", &Value::Number(1.0)) => "1 process".into(),
        ("processes", _) => format!("{spelled} processes"),
        (
            "threads" | "clients" | "connections" | "sleepers" | "subtasks" | "phases" | "neighbour_threads",
            &Value::Number(number),
        ) => count(number as usize, &name[..name.len() - 1]),
        ("rate", &Value::Number(1.0)) => "1 request/s".into(),
        ("rate", _) => format!("{spelled} requests/s"),
        ("arrivals" | "barrier", _) => format!("{spelled} {name}"),
        ("classes", Value::Classes(classes)) => format!("{} request classes", classes.len() + 1),
        ("command", Value::Words(words)) => command_line(words),
        _ => format!("{name} {spelled}"),
    }
}

/// Words as a shell would need them typed.
pub fn command_line(words: &[String]) -> String {
    let plain = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=,:+@%".contains(c))
    };
    let quoted =
        |word: &String| if plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// What these rows share and a reader would not assume.
fn shared_settings(rows: &[&Row]) -> String {
    let Some(first) = rows.first() else { return String::new() };
    let telling = |key: &Key| {
        let value = first.settings.get(key.name)?;
        let assumed = match key.name {
            "kind" | "limit" => false,
            "cpus" | "threads" => value.number().is_none(),
            "gil" => *value == Value::Flag(false),
            "case" | "cpuset" | "env" | "load" | "throughput_pattern" | "p99_pattern" => true,
            "compute" if value.number() == Some(0.0) => true,
            "clients" => first.settings.get("threads") == Some(value),
            _ => key.table == "measure" || key.default == Some(&key.spell(value)),
        };
        (!assumed && rows.iter().all(|row| row.settings.get(key.name) == Some(value)))
            .then(|| setting(key, value))
    };
    let phrases = KEYS.iter().filter_map(telling).collect::<Vec<_>>().join(", ");
    let mut letters = phrases.chars();
    match letters.next() {
        Some(letter) if phrases.contains(" workload") => {
            format!("{}{}. ", letter.to_uppercase(), letters.as_str())
        }
        Some(_) => format!("{phrases}. "),
        None => phrases,
    }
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
    let measured = sweep.rows.iter().filter_map(|row| {
        row.summed.metrics.values().filter_map(|figures| Some(figures.measured?.trials)).max()
    });
    let trials = match measured.clone().min().zip(measured.max()) {
        Some((least, most)) if least == most => format!(" {} a point.", count(most, "trial")),
        Some((least, most)) => format!(" {least} to {most} trials a point."),
        None => String::new(),
    };
    shared_settings(&sweep.rows.iter().collect::<Vec<_>>()) + &origin + &trials
}

pub fn timeline_subtitle(sweep: &Sweep, row: &Row) -> String {
    let run = (sweep.parts.len() > 1).then_some(row.source.label.as_str());
    let names: Vec<_> =
        run.into_iter().chain(row.settings.text("case")).map(|name| format!("“{name}”. ")).collect();
    names.concat() + &shared_settings(&[row]) + &hosts([row.source].into_iter())
}

/// What a reader must know before trusting the chart.
pub fn caveats(sweep: &Sweep) -> Vec<String> {
    let total = |trials: fn(&Row) -> usize| sweep.rows.iter().map(trials).sum::<usize>();
    let (noisy, failed) = (total(|row| row.summed.noisy_trials), total(|row| row.summed.failed_trials));
    let missing = total(|row| usize::from(row.standing == Standing::Plain && !row.is_measured()));
    let caveats = [
        (noisy > 0).then(|| format!("{} ran on a busy host.", count(noisy, "trial"))),
        (failed > 0).then(|| format!("{} failed.", count(failed, "trial"))),
        (missing > 0 && sweep.is_measured()).then(|| {
            format!("No measurement at {}; a hollow marker is the model alone.", count(missing, "point"))
        }),
        unswept_differences(sweep),
    ];
    let text = caveats.into_iter().flatten().collect::<Vec<_>>().join(" ");
    if text.is_empty() { Vec::new() } else { vec![text] }
}

/// Runs that are laid over each other may have been set up differently.
fn unswept_differences(sweep: &Sweep) -> Option<String> {
    let firsts: Vec<_> = sweep.rows.iter().filter(|row| row.point == 0).collect();
    let differs = |key: &&Key| {
        let swept = sweep.dimensions.iter().any(|dimension| dimension.is(key.name));
        !swept
            && key.table != "measure"
            && firsts.iter().any(|row| row.settings.get(key.name) != firsts[0].settings.get(key.name))
    };
    let keys: Vec<_> = KEYS.iter().filter(differs).map(|key| key.name).collect();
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
    let measured = |row: &Row| row.summed.figures(metric).measured.map(|measured| measured.mean);
    let any_measured = sweep.rows.iter().any(|row| measured(row).is_some());
    let value = |row: &Row| if any_measured { measured(row) } else { row.model(metric) };
    let values = || sweep.rows.iter().filter_map(|row| Some((value(row)?, row)));
    let (low, high) =
        (values().min_by(|a, b| a.0.total_cmp(&b.0))?, values().max_by(|a, b| a.0.total_cmp(&b.0))?);
    let name = format!("{}{}:", metric.label(), if any_measured { "" } else { ", predicted" });
    let [least, most] = [low.0, high.0].map(|value| amount(metric, value));
    Some(match values().count() {
        1 => format!("{name} {least}."),
        _ if least == most => format!("{name} {least} throughout."),
        _ => format!("{name} from {least} ({}) to {most} ({}).", sweep.name(low.1), sweep.name(high.1)),
    })
}

/// A few sentences on what an experiment found.
pub fn found(sweep: &Sweep) -> String {
    let Some(&main) = sweep.metrics.first() else { return "No trial or prediction gave a figure.".into() };
    let error = parity::median_error(sweep.rows.iter(), main);
    let model = error.map(|error| format!("The model's median error ({}) is {error}.", main.name()));
    sweep
        .metrics
        .iter()
        .take(2)
        .filter_map(|&metric| range(sweep, metric))
        .chain(model)
        .collect::<Vec<_>>()
        .join(" ")
}
