//! From a draft and its overrides to points, each checked and with every default filled in.

use std::collections::{BTreeSet, HashSet};

use super::entry::Entry;
use super::file::Draft;
use super::keys::{Form, KEYS, Key};
use super::quantity;
use super::setup::{Fault, Setup};
use super::{Experiment, Point, Settings, Value};
use crate::exit::BadInput;
use crate::results::Host;

pub const MAX_POINTS: usize = 100_000;

/// The keys that decide which others apply, or what they come to.
const RESHAPING: [&str; 13] = [
    "kind",
    "cpus",
    "cpuset",
    "python",
    "arrivals",
    "executor",
    "queue",
    "classes",
    "released",
    "barrier",
    "sleepers",
    "resize_limit",
    "neighbour_threads",
];

/// What the points depend on besides the file.
pub struct Surroundings<'a> {
    pub host: &'a Host,
    /// Whether the points are to be measured here, and not only predicted.
    pub measuring: bool,
    /// Whether the interpreter of this name runs without a lock.
    pub free_threaded: &'a dyn Fn(&str) -> Result<bool, String>,
}

/// One value of each entry.
type Choice<'a> = Vec<(&'a Entry, usize)>;

/// `cpus` and `cpuset` say the same thing, so each replaces the other.
fn overridden(entries: &[Entry], overrides: &[Entry]) -> Vec<Entry> {
    let subject = |entry: &Entry| if entry.key.name == "cpuset" { "cpus" } else { entry.key.name };
    let kept = entries.iter().filter(|entry| overrides.iter().all(|other| subject(other) != subject(entry)));
    let last = |&(index, entry): &(usize, &Entry)| {
        overrides[index + 1..].iter().all(|e| e.key.name != entry.key.name)
    };
    let mut merged: Vec<Entry> =
        kept.chain(overrides.iter().enumerate().filter(last).map(|pair| pair.1)).cloned().collect();
    merged.sort_by_key(|entry| KEYS.iter().position(|key| key.name == entry.key.name));
    merged
}

fn size(entries: &[Entry]) -> usize {
    entries.iter().fold(1, |size: usize, entry| size.saturating_mul(entry.values.len()))
}

/// The last key varies fastest.
fn choice(entries: &[Entry], mut index: usize) -> Choice<'_> {
    let digit = |entry: &'_ Entry, index: &mut usize| {
        let digit = *index % entry.values.len();
        *index /= entry.values.len();
        digit
    };
    entries.iter().rev().map(|entry| (entry, digit(entry, &mut index))).collect()
}

/// Turns `all` and `2*cpus+1` into numbers.
pub(super) fn concrete(key: &Key, value: &Value, settings: &Settings, host: &Host) -> Result<Value, String> {
    match (key.form, value.text()) {
        (Form::Workers(..), Some(_)) => {
            let count = quantity::count_on(value, settings.number("cpus").unwrap_or(1.0));
            quantity::parse(key.form, &count.unwrap_or_default().to_string())
        }
        (_, Some("all")) if key.name == "cpus" => {
            let cpus =
                settings.text("cpuset").unwrap_or(&host.usable_cpus).parse::<throttlelab_cgroup::CpuSet>();
            Ok(Value::Number(cpus.map_err(|error| error.to_string())?.len() as f64))
        }
        _ => Ok(value.clone()),
    }
}

/// About how many milliseconds it takes until every client, or one request or phase, has been served.
fn round_ms(settings: &Settings) -> f64 {
    let number = |key| settings.number(key).unwrap_or(0.0);
    let width = number("processes") * if settings.flag("gil") { 1.0 } else { number("threads").max(1.0) };
    let cores = settings.number("limit").unwrap_or(f64::INFINITY).min(number("cpus")).min(width);
    let work = match settings.text("kind") {
        Some("pool") => {
            number("clients").max(1.0) * (number("compute") + number("critical") + number("released"))
        }
        Some("fork-join") => number("processes") * number("compute"),
        _ => 0.0,
    };
    (work / cores + number("wait")).min(12_000.0)
}

/// The defaults that follow from other keys.
fn derived(key: &Key, settings: &Settings, around: &Surroundings) -> Result<Option<Value>, Fault> {
    let number = |key| settings.number(key).unwrap_or(0.0);
    Ok(Some(match key.name {
        "gil" => Value::Flag(match settings.text("python") {
            Some(python) => !(around.free_threaded)(python).map_err(|cause| Fault::of("python", cause))?,
            None => settings.text("kind") == Some("convoy"),
        }),
        "clients" => {
            let limits = settings.number("resize_limit").zip(settings.number("limit"));
            let growth = limits.filter(|_| settings.flag("follow_limit")).map_or(1.0, |(new, old)| new / old);
            Value::Number(number("processes") * (number("threads") * growth.max(1.0)).ceil().max(1.0))
        }
        "duration" => Value::Number(1000.0 * (5.0 * round_ms(settings) / 1000.0).ceil().max(1.0)),
        // Past the first period, which is short but has a full quota, and the first round of requests.
        "warmup" if settings.text("kind") != Some("command") => {
            Value::Number((2.0 * number("period")).max(200.0) + round_ms(settings).floor())
        }
        "warmup" => Value::Number(if settings.get("load").is_some() { 1000.0 } else { 0.0 }),
        _ => return Ok(None),
    }))
}

fn resolve(choice: &Choice, around: &Surroundings) -> Result<Point, Fault> {
    let given =
        |name: &str| choice.iter().find(|(entry, _)| entry.key.name == name).map(|(e, n)| &e.values[*n].0);
    if given("cpus").is_some() && given("cpuset").is_some_and(Option::is_some) {
        return Err(Fault::of("cpuset", "give `cpus` or `cpuset`, not both"));
    }
    let mut settings = Settings::default();
    for key in KEYS {
        if !(key.scope.holds)(&settings) {
            continue;
        }
        let value = match (given(key.name).cloned().flatten(), key.default) {
            (Some(value), _) => Some(value),
            (None, Some(default)) => {
                Some(quantity::parse(key.form, default).map_err(|c| Fault::of(key.name, c))?)
            }
            (None, None) => derived(key, &settings, around)?,
        };
        if let Some(value) = value {
            let value =
                concrete(key, &value, &settings, around.host).map_err(|cause| Fault::of(key.name, cause))?;
            settings.set(key.name, value);
        }
    }
    if let Some(python) = settings.text("python").filter(|_| !settings.flag("gil"))
        && (around.free_threaded)(python) == Ok(false)
    {
        return Err(Fault::of("gil", format!("{python} always has its lock; name a free-threaded build")));
    }
    let setup = Setup::of(&settings, around.host, 0)?;
    let predicted_only = if around.measuring { setup.out_of_reach(&settings, around.host)? } else { None };
    Ok(Point { settings, predicted_only })
}

impl Draft {
    pub fn expand(&self, overrides: &[Entry], around: &Surroundings) -> Result<Experiment, BadInput> {
        let no_case = [Vec::new()];
        let cases = if self.cases.is_empty() { &no_case } else { &self.cases[..] };
        let cases: Vec<_> =
            cases.iter().map(|case| overridden(&overridden(&self.entries, case), overrides)).collect();
        let count = cases.iter().fold(0, |count: usize, case| count.saturating_add(size(case)));
        if count > MAX_POINTS {
            return Err(BadInput::at(
                &self.name,
                format_args!("{count} points; at most {MAX_POINTS} are allowed"),
            ));
        }
        let (mut points, mut seen) = (Vec::new(), HashSet::new());
        for choice in cases.iter().flat_map(|case| (0..size(case)).map(|index| choice(case, index))) {
            let point = resolve(&choice, around).map_err(|fault| self.refusal(&fault, &choice))?;
            let values: Vec<_> =
                point.settings.0.iter().filter(|(key, _)| overrides.is_empty() || *key != "case").collect();
            if seen.insert(serde_json::to_vec(&values).unwrap_or_default()) {
                points.push(point);
            }
        }
        let overrides_key = |name: &str| overrides.iter().any(|entry| entry.key.name == name);
        let reshaped = RESHAPING.into_iter().any(overrides_key);
        let idle = |entry: &&Entry| points.iter().all(|point| !(entry.key.scope.holds)(&point.settings));
        if let Some(entry) = cases.iter().flatten().filter(|_| !reshaped).find(idle) {
            return Err(entry.without_effect());
        }
        // A case's name may speak of a value that was replaced, so the true one is shown beside it.
        let shadowed = |name: &str| {
            overrides_key(name) && self.cases.iter().flatten().any(|entry| entry.key.name == name)
        };
        let swept: BTreeSet<&str> = cases
            .iter()
            .flatten()
            .filter(|entry| entry.values.len() > 1)
            .map(|entry| entry.key.name)
            .collect();
        let varies =
            |name: &str| points.iter().any(|point| point.settings.get(name) != points[0].settings.get(name));
        let axes = KEYS
            .iter()
            .map(|key| key.name)
            .filter(|&name| (name == "case" || swept.contains(name)) && varies(name) || shadowed(name));
        let mut experiment = Experiment {
            name: self.name.clone(),
            title: self.title.clone(),
            description: self.description.clone(),
            axes: axes.map(String::from).collect(),
            chart: self.chart.clone(),
            points,
            ..Experiment::default()
        };
        experiment.check_placeholders()?;
        // Only an override that bears on a selector excuses it for picking no point.
        let moved =
            |name: &str| overrides_key(name) || name == "case" && KEYS.iter().any(|key| shadowed(key.name));
        self.bind_claims(&mut experiment, around.host, &|name| reshaped || moved(name))?;
        Ok(experiment)
    }

    fn refusal(&self, fault: &Fault, choice: &Choice) -> BadInput {
        let cause = format!("`{}`: {}", fault.keys[0], fault.cause);
        let place = |name: &&str| {
            choice.iter().find(|(entry, _)| entry.key.name == *name).map(|(e, n)| &e.values[*n].1)
        };
        fault
            .keys
            .iter()
            .find_map(place)
            .map_or_else(|| BadInput::at(&self.name, &cause), |place| place.refuse(&cause))
    }
}

impl Experiment {
    /// A program learns its thread count only from a placeholder; without one the sweep would be flat.
    fn check_placeholders(&self) -> Result<(), BadInput> {
        for key in ["threads", "processes"].into_iter().filter(|key| self.axes.iter().any(|axis| axis == key))
        {
            let uses = |point: &Point| {
                let texts =
                    ["command", "env", "load"].into_iter().filter_map(|name| point.settings.get(name));
                texts.map(Value::to_string).any(|text| text.contains(&format!("{{{key}}}")))
            };
            if self.points.iter().all(|point| point.settings.get("command").is_some() && !uses(point)) {
                return Err(BadInput::at(
                    &self.name,
                    format_args!("`{key}` is swept, but {{{key}}} is nowhere in `command`, `env` or `load`"),
                ));
            }
        }
        Ok(())
    }
}

impl Entry {
    pub fn without_effect(&self) -> BadInput {
        let Key { name, scope, .. } = self.key;
        self.place()
            .refuse(format_args!("`{name}` would have no effect here: it applies to {}", scope.wording))
    }
}
