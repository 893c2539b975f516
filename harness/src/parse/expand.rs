//! From a draft and its overrides to points, each checked and with every default filled in.

use std::collections::{BTreeSet, HashSet};

use throttlelab_model::Scenario;

use super::checks::{Fault, require};
use super::entry::Entry;
use super::file::Draft;
use super::keys::{Form, KEYS, Key, VARS};
use super::{Experiment, Point, Settings, Value, Variables, placeholders, quantity};
use crate::exit::BadInput;
use crate::spec::Host;

pub const MAX_POINTS: usize = 100_000;

/// The keys that decide which others apply, or what they come to.
const RESHAPING: [&str; 15] = [
    "kind",
    "url",
    "pod_limit",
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
pub struct HostFacts<'a> {
    pub host: &'a Host,
    /// Whether the points are to be measured here, and not only predicted.
    pub measuring: bool,
    /// Whether the interpreter of this name runs without a lock.
    pub free_threaded: &'a dyn Fn(&str) -> Result<bool, String>,
    /// How many CPUs the group in this recording had.
    pub recorded_cpus: &'a dyn Fn(&str) -> Result<usize, String>,
}

/// One value of each entry.
pub(super) type Combination<'a> = Vec<(&'a Entry, usize)>;

/// `cpus` and `cpuset` say the same thing, so each replaces the other.
pub(super) fn subject(entry: &Entry) -> &'static str {
    if entry.key.name == "cpuset" { "cpus" } else { entry.key.name }
}

fn overridden(entries: &[Entry], overrides: &[Entry]) -> Vec<Entry> {
    let kept = entries.iter().filter(|entry| overrides.iter().all(|other| subject(other) != subject(entry)));
    let last = |&(index, entry): &(usize, &Entry)| {
        overrides[index + 1..].iter().all(|e| e.key.name != entry.key.name)
    };
    let mut merged: Vec<Entry> =
        kept.chain(overrides.iter().enumerate().filter(last).map(|pair| pair.1)).cloned().collect();
    merged.sort_by_key(|entry| KEYS.iter().position(|key| key.name == entry.key.name).unwrap_or(KEYS.len()));
    merged
}

fn size(entries: &[Entry]) -> usize {
    entries.iter().fold(1, |size: usize, entry| size.saturating_mul(entry.values.len()))
}

/// The last key varies fastest.
fn combination(entries: &[Entry], mut index: usize) -> Combination<'_> {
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

/// Whole seconds in which about this many requests arrive.
pub(super) fn server_duration(settings: &Settings, requests: f64, least_s: f64) -> Value {
    let usual = settings.number("rate").map_or(least_s, |rate| (requests / rate).clamp(least_s, 30.0));
    Value::Number(1000.0 * usual.max(settings.spec().seconds_for_enough_requests()).ceil().min(3600.0))
}

/// The defaults that follow from other keys.
fn derived(key: &Key, settings: &Settings, facts: &HostFacts) -> Result<Option<Value>, Fault> {
    let number = |key| settings.number(key).unwrap_or(0.0);
    Ok(Some(match key.name {
        "gil" => Value::Flag(match settings.text("python") {
            Some(python) => !(facts.free_threaded)(python).map_err(|cause| Fault::of("python", cause))?,
            None => settings.text("kind") == Some("convoy"),
        }),
        "clients" => {
            let growth = settings.spec().limits.thread_growth().unwrap_or(1.0);
            Value::Number(number("processes") * (number("threads") * growth.max(1.0)).ceil().max(1.0))
        }
        // A real server's p99 needs some hundreds of requests.
        "duration" if settings.get("url").is_some() => server_duration(settings, 500.0, 2.0),
        "duration" => {
            let spec = settings.spec();
            let seconds = (5.0 * spec.round_ms() / 1000.0).max(spec.seconds_for_enough_requests());
            Value::Number(1000.0 * (seconds - 1e-9).ceil().clamp(1.0, 3600.0))
        }
        // Past the first period, which is short but has a full quota, and the first round of requests.
        "warmup" if settings.text("kind") != Some("command") => {
            Value::Number((2.0 * number("period")).max(200.0) + settings.spec().round_ms().floor())
        }
        "warmup" if settings.get("url").is_some() => Value::Number(2000.0),
        "warmup" => Value::Number(if settings.get("load").is_some() { 1000.0 } else { 0.0 }),
        _ => return Ok(None),
    }))
}

pub(super) fn resolve(combination: &Combination, facts: &HostFacts) -> Result<Point, Fault> {
    let given = |name: &str| {
        combination.iter().find(|(entry, _)| entry.key.name == name).map(|(e, n)| &e.values[*n].0)
    };
    if given("cpus").is_some() && given("cpuset").is_some_and(Option::is_some) {
        return Err(Fault::of("cpuset", "give `cpus` or `cpuset`, not both"));
    }
    let mut settings = Settings::default();
    let variables = combination.iter().map(|(entry, _)| entry.key).filter(|key| key.table == VARS);
    for key in KEYS.iter().chain(variables) {
        if !(key.scope.holds)(&settings) {
            continue;
        }
        let value = match (given(key.name).cloned().flatten(), key.default) {
            (Some(value), _) => Some(value),
            _ if key.name == "cpus"
                && settings.get("cpuset").is_none()
                && let Some(path) = settings.text("recording") =>
            {
                Some(Value::Number(
                    (facts.recorded_cpus)(path).map_err(|cause| Fault::of("recording", cause))? as f64,
                ))
            }
            (None, Some(default)) => {
                Some(quantity::parse(key.form, default).map_err(|c| Fault::of(key.name, c))?)
            }
            (None, None) => derived(key, &settings, facts)?,
        };
        if let Some(value) = value {
            let value =
                concrete(key, &value, &settings, facts.host).map_err(|cause| Fault::of(key.name, cause))?;
            settings.set(key.name, value);
        }
    }
    if let Some(python) = settings.text("python")
        && !settings.flag("gil")
        && (facts.free_threaded)(python) == Ok(false)
    {
        return Err(Fault::of("gil", format!("{python} always has its lock; name a free-threaded build")));
    }
    for [weight, request, others_request] in
        [["weight", "request", "neighbour_request"], ["neighbour_weight", "neighbour_request", "request"]]
    {
        // The stored settings could not tell it from the default.
        let is_usual = given(weight).is_some() && settings.number(weight) == Some(Scenario::DEFAULT_WEIGHT);
        require(
            !is_usual || settings.get(others_request).is_none(),
            &[weight],
            format_args!(
                "beside `{others_request}`, 100 would count as no weight; write 99 or 101, or give `{request}`"
            ),
        )?;
    }
    let cause = "[workload] needs one; allowed: spin, convoy, event-loop, fork-join, pool, command, recorded";
    require(settings.get("kind").is_some(), &["kind"], cause)?;
    if let Some(path) = settings.text("recording") {
        (facts.recorded_cpus)(path).map_err(|cause| Fault::of("recording", cause))?;
    }
    let mut point = Point::of(settings);
    point.check()?;
    if facts.measuring {
        point.predicted_only = point.out_of_reach(facts.host)?;
    }
    Ok(point)
}

impl Draft {
    pub fn expand(&self, overrides: &[Entry], facts: &HostFacts) -> Result<Experiment, BadInput> {
        self.expand_and_visit(overrides, facts, &mut |_, _| Ok(()))
    }

    /// `visit` sees each point with what it was made from.
    pub(super) fn expand_and_visit(
        &self,
        overrides: &[Entry],
        facts: &HostFacts,
        visit: &mut dyn FnMut(&Point, &Combination) -> Result<(), BadInput>,
    ) -> Result<Experiment, BadInput> {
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
        for combination in cases.iter().flat_map(|case| (0..size(case)).map(|index| combination(case, index)))
        {
            let point = resolve(&combination, facts).map_err(|fault| self.refusal(&fault, &combination))?;
            let values: Vec<_> =
                point.settings.0.iter().filter(|(key, _)| overrides.is_empty() || *key != "case").collect();
            if seen.insert(serde_json::to_vec(&values).unwrap_or_default()) {
                visit(&point, &combination)?;
                points.push(point);
            }
        }
        let widest = points.iter().map(|point| point.spec.limits.cpus.count()).max().unwrap_or(0);
        cases.iter().flatten().try_for_each(|entry| entry.check_no_unit_is_forgotten(widest))?;
        let overrides_key = |name: &str| overrides.iter().any(|entry| entry.key.name == name);
        let reshaped = RESHAPING.into_iter().any(overrides_key);
        let idle = |entry: &&Entry| points.iter().all(|point| !(entry.key.scope.holds)(&point.settings));
        if !reshaped && let Some(entry) = cases.iter().flatten().find(idle) {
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
        let variables = Variables::among(cases.iter().flatten());
        let axes = (KEYS.iter().map(|key| key.name))
            .chain(variables.iter().map(String::as_str))
            .filter(|&name| (name == "case" || swept.contains(name)) && varies(name) || shadowed(name));
        let mut experiment = Experiment {
            name: self.name.clone(),
            title: self.title.clone(),
            description: self.description.clone(),
            file: self.file.clone(),
            axes: axes.map(String::from).collect(),
            variables: variables.clone(),
            chart: self.chart.clone(),
            points,
            ..Experiment::default()
        };
        experiment.check_placeholders()?;
        // Only an override that bears on a selector excuses it for picking no point.
        let moved =
            |name: &str| overrides_key(name) || name == "case" && KEYS.iter().any(|key| shadowed(key.name));
        self.bind_claims(&mut experiment, facts.host, &|name| reshaped || moved(name))?;
        Ok(experiment)
    }

    pub(super) fn refusal(&self, fault: &Fault, combination: &Combination) -> BadInput {
        let place = |name: &&str| {
            combination.iter().find(|(entry, _)| entry.key.name == *name).map(|(e, n)| &e.values[*n].1)
        };
        fault
            .keys
            .iter()
            .find_map(place)
            .map_or_else(|| BadInput::at(&self.name, fault), |place| place.refuse(fault))
    }
}

impl Experiment {
    /// Checks stored points as new ones are, and finds which of them this host can measure.
    pub fn check_for(&mut self, host: &Host) -> Result<(), BadInput> {
        for point in &mut self.points {
            let reach = point.check().and_then(|()| point.out_of_reach(host));
            point.predicted_only = reach.map_err(|fault| BadInput::at(&self.name, fault))?;
        }
        Ok(())
    }

    /// A program learns its thread count or a variable only from a placeholder; without one the sweep would be flat.
    pub(super) fn check_placeholders(&self) -> Result<(), BadInput> {
        let counts =
            ["threads", "processes"].into_iter().filter(|key| self.axes.iter().any(|axis| axis == key));
        for name in counts.chain(self.variables.iter().map(String::as_str)) {
            let uses = |point: &Point| {
                let texts = KEYS
                    .iter()
                    .filter(|key| key.takes_placeholders())
                    .filter_map(|key| point.settings.of(key));
                texts
                    .map(Value::to_string)
                    .any(|text| placeholders::names(&text).any(|found| found.eq_ignore_ascii_case(name)))
            };
            if self.points.iter().all(|point| point.spec.program().is_some() && !uses(point)) {
                let verb = if Key::named(name).is_some() { "swept" } else { "set" };
                let cause = format_args!(
                    "`{name}` is {verb}, but {{{name}}} is nowhere in `command`, `env`, `stdin`, `load` or the request"
                );
                return Err(BadInput::at(&self.name, cause));
            }
        }
        Ok(())
    }
}

impl Entry {
    /// Kubernetes users write 500 for 500m. So far above the CPUs it would silently be no limit.
    pub(super) fn check_no_unit_is_forgotten(&self, cpus: usize) -> Result<(), BadInput> {
        for (value, origin) in &self.values {
            if let (Form::Cores(_), Some(Value::Number(cores))) = (self.key.form, value)
                && *cores >= 50.0
                && *cores > 2.0 * cpus as f64
            {
                return Err(origin.refuse(format_args!(
                    "`{}`: {cores} cores is far above the {cpus} CPUs; did you mean \"{cores}m\"? For no limit, write \"max\"",
                    self.key.name
                )));
            }
        }
        Ok(())
    }

    pub fn without_effect(&self) -> BadInput {
        let Key { name, scope, .. } = self.key;
        self.place()
            .refuse(format_args!("`{name}` would have no effect here: it applies to {}", scope.wording))
    }
}

/// Expands the drafts under the overrides, each of which must mean something for some point.
pub fn expand_all(
    drafts: &[Draft],
    overrides: &[Entry],
    facts: &HostFacts,
) -> Result<Vec<Experiment>, BadInput> {
    let experiments: Vec<_> =
        drafts.iter().map(|draft| draft.expand(overrides, facts)).collect::<Result<_, _>>()?;
    let points = || experiments.iter().flat_map(|experiment| &experiment.points);
    if let Some(idle) =
        overrides.iter().find(|entry| points().all(|point| !(entry.key.scope.holds)(&point.settings)))
    {
        return Err(idle.without_effect());
    }
    let mut stems = BTreeSet::new();
    match experiments.iter().find(|experiment| !stems.insert(experiment.file_stem())) {
        Some(twin) => {
            Err(BadInput::at(&twin.name, "two experiments have this name; rename one of the files"))
        }
        None => Ok(experiments),
    }
}
