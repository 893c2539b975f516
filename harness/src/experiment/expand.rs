//! From a draft and its overrides to points, each checked and with every default filled in.

use std::collections::{BTreeSet, HashSet};

use super::entry::Entry;
use super::file::{Draft, Selector};
use super::keys::{Form, KEYS, Key};
use super::quantity;
use super::setup::{Fault, Setup};
use super::{Expectation, Experiment, Point, Published, Settings, Value};
use crate::exit::BadInput;
use crate::results::Host;

pub const MAX_POINTS: usize = 100_000;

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
fn concrete(key: &Key, value: &Value, settings: &Settings, host: &Host) -> Result<Value, String> {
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

/// The defaults that follow from other keys.
fn derived(key: &Key, settings: &Settings, around: &Surroundings) -> Result<Option<Value>, Fault> {
    let number = |key| settings.number(key).unwrap_or(0.0);
    Ok(Some(match key.name {
        "gil" => Value::Flag(match settings.text("python") {
            Some(python) => !(around.free_threaded)(python).map_err(|cause| Fault::of("python", cause))?,
            None => settings.text("kind") == Some("convoy"),
        }),
        "clients" => Value::Number(number("processes") * number("threads").max(1.0)),
        // Past the first period, which is short but has a full quota, and the first round of requests.
        "warmup" if settings.text("kind") != Some("command") => {
            Value::Number((2.0 * number("period")).max(200.0) + number("wait"))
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

impl Selector {
    fn pick(&self, points: &[Point], host: &Host) -> Vec<usize> {
        let has = |settings: &Settings, entry: &Entry| {
            entry.values.iter().any(|(value, _)| {
                let value = value.as_ref().and_then(|value| concrete(entry.key, value, settings, host).ok());
                value.as_ref() == settings.get(entry.key.name)
            })
        };
        (0..points.len())
            .filter(|&point| self.entries.iter().all(|entry| has(&points[point].settings, entry)))
            .collect()
    }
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
            if seen.insert(serde_json::to_vec(&point.settings).unwrap_or_default()) {
                points.push(point);
            }
        }
        // Where `--set` changes a file, some of the file's keys and claims may no longer apply.
        let strict = overrides.is_empty();
        let idle = |entry: &&Entry| points.iter().all(|point| !(entry.key.scope.holds)(&point.settings));
        if let Some(entry) = cases.iter().flatten().filter(|_| strict).find(idle) {
            return Err(entry.without_effect());
        }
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
            .filter(|&name| (name == "case" || swept.contains(name)) && varies(name));
        let mut experiment = Experiment {
            name: self.name.clone(),
            title: self.title.clone(),
            description: self.description.clone(),
            axes: axes.map(String::from).collect(),
            chart: self.chart.clone(),
            points,
            ..Experiment::default()
        };
        self.bind_claims(&mut experiment, around.host, strict)?;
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

    fn bind_claims(&self, experiment: &mut Experiment, host: &Host, strict: bool) -> Result<(), BadInput> {
        let points = &experiment.points;
        let pick = |selector: &Selector| match selector.pick(points, host) {
            picked if picked.is_empty() && strict => Err(selector.place.refuse("no point has these values")),
            picked => Ok(picked),
        };
        // A ratio divides by the candidate that is most like the point itself.
        let partner = |point: usize, candidates: &[usize]| {
            let alike = |other: &usize| {
                let (own, other) = (&points[point].settings, &points[*other].settings);
                own.0.iter().filter(|(key, value)| other.get(key) == Some(value)).count()
            };
            candidates.iter().copied().rev().max_by_key(alike)
        };
        for (expectation, at, over) in &self.expectations {
            let divisors = over.as_ref().map(pick).transpose()?;
            let pair = |point| match &divisors {
                Some(divisors) => partner(point, divisors).map(|divisor| (point, Some(divisor))),
                None => Some((point, None)),
            };
            let points: Vec<_> = pick(at)?.into_iter().filter_map(pair).collect();
            if !points.is_empty() {
                experiment.expectations.push(Expectation { points, ..expectation.clone() });
            }
        }
        for (published, at) in &self.published {
            experiment
                .published
                .extend(pick(at)?.into_iter().map(|point| Published { point, ..published.clone() }));
        }
        if let Some(timeline) = &self.timeline {
            experiment.timeline = pick(timeline)?.first().copied();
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
