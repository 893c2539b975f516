//! Every key of an experiment file: its table, form, default, scope and wording.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::value::{Settings, Value};
use crate::terminal::{command_line, count};

pub const MAX_CPUS: u64 = 4096;
pub const MAX_PROCESSES: u64 = 1024;
pub const MAX_THREADS: u64 = 20_000;
/// The key that holds a case's name.
pub const CASE: &str = "case";
/// The table of the user's own keys.
pub const VARS: &str = "vars";
const HOUR_MS: f64 = 3_600_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Cores as Kubernetes spells them, or one of these words.
    Cores(&'static [&'static str]),
    /// The least and greatest length, in milliseconds.
    Duration(f64, f64),
    /// A whole number in this range, or one of these words.
    Count(u64, u64, &'static [&'static str]),
    /// Memory as Kubernetes spells it, up to this much.
    Bytes(u64),
    /// A whole number in this range, which may be written in terms of `cpus`.
    Workers(u64, u64),
    Number(f64, f64),
    Flag,
    Choice(&'static [&'static str]),
    /// A list of CPUs, or one of these words.
    Cpus(&'static [&'static str]),
    Kernel,
    Text,
    /// A regex with a group around a figure, and one that only has to match.
    Pattern,
    Search,
    Url,
    Body,
    /// One of the user's own: a number or any text.
    Variable,
    Words,
    Variables,
    Classes,
}

/// Which points a key means something for.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub holds: fn(&Settings) -> bool,
    pub wording: &'static str,
}

#[derive(Debug)]
pub struct Key {
    pub table: &'static str,
    pub name: &'static str,
    pub form: Form,
    pub default: Option<&'static str>,
    pub scope: Scope,
}

fn is(settings: &Settings, key: &str, words: &[&str]) -> bool {
    settings.text(key).is_some_and(|word| words.contains(&word))
}

fn kind(settings: &Settings, kinds: &[&str]) -> bool {
    is(settings, "kind", kinds)
}

fn positive(settings: &Settings, key: &str) -> bool {
    settings.number(key).is_some_and(|number| number > 0.0)
}

const fn scope(wording: &'static str, holds: fn(&Settings) -> bool) -> Scope {
    Scope { holds, wording }
}

const ALL: Scope = scope("every kind", |_| true);
const BUILT: Scope = scope("every kind but command and recorded", |s| !kind(s, &["command", "recorded"]));
const RUN: Scope = scope("every kind but recorded", |s| !kind(s, &["recorded"]));
const RECORDED: Scope = scope("kind recorded", |s| kind(s, &["recorded"]));
const SERVER: Scope = scope("a command with a url", |s| s.get("url").is_some());
const NO_URL: Scope = scope("a command without a url", |s| kind(s, &["command"]) && s.get("url").is_none());
const SERVED: Scope =
    scope("kind pool, or a command with a url", |s| kind(s, &["pool"]) || s.get("url").is_some());
const P99: Scope = scope("points with p99_pattern", |s| s.get("p99_pattern").is_some());
const POD: Scope = scope("points with pod_limit", |s| !is(s, "pod_limit", &["max"]));
const SPIN: Scope = scope("kind spin", |s| kind(s, &["spin"]));
const DRIVEN: Scope = scope("kinds convoy and event-loop", |s| kind(s, &["convoy", "event-loop"]));
const POOL: Scope = scope("kind pool", |s| kind(s, &["pool"]));
const COMMAND: Scope = scope("kind command", |s| kind(s, &["command"]));
const PYTHON: Scope = scope("kinds spin, convoy and pool", |s| kind(s, &["spin", "convoy", "pool"]));
const RESIZED: Scope = scope("points with resize_limit", |s| s.get("resize_limit").is_some());
const NEIGHBOUR: Scope = scope("points with neighbour_threads", |s| positive(s, "neighbour_threads"));
const SLEEPERS: Scope = scope("points with sleepers", |s| positive(s, "sleepers"));
const CLOSED: Scope = scope("closed arrivals, or kind event-loop", |s| {
    is(s, "arrivals", &["closed"]) || kind(s, &["event-loop"])
});
const OPEN: Scope = scope("fixed or poisson arrivals", |s| is(s, "arrivals", &["fixed", "poisson"]));
const OPEN_POOL: Scope =
    scope("a pool with fixed or poisson arrivals", |s| kind(s, &["pool"]) && (OPEN.holds)(s));
const QUEUED: Scope = scope("a pool with a queue", |s| s.get("queue").is_some());
const ASYNC: Scope = scope("executor async", |s| is(s, "executor", &["async"]));
const CLASSES: Scope = scope("a pool with classes", |s| s.get("classes").is_some());
const RELEASED: Scope = scope("a pool with released compute", |s| positive(s, "released"));
const TEAM: Scope = scope("kind fork-join, or a pool with released compute", |s| {
    kind(s, &["fork-join"]) || positive(s, "released")
});
const SPINS_FIRST: Scope = scope("barrier spin-then-sleep", |s| is(s, "barrier", &["spin-then-sleep"]));

const PLACES: &[&str] = &["same-cpus", "other-cpus"];
pub const ANY_TIME: Form = Form::Duration(0.0, HOUR_MS);
const COST: Form = Form::Duration(0.0, 10.0);
pub const LIMIT: Form = Form::Cores(&["max"]);
const REQUEST: Form = Form::Cores(&[]);
const WEIGHT: Form = Form::Count(1, 10_000, &[]);

const fn key(
    table: &'static str,
    name: &'static str,
    form: Form,
    default: &'static str,
    scope: Scope,
) -> Key {
    Key { table, name, form, default: if default.is_empty() { None } else { Some(default) }, scope }
}

/// In the order of resolution: a key's scope and value depend only on the keys above it.
#[rustfmt::skip]
pub static KEYS: &[Key] = &[
    key("workload", "kind", Form::Choice(&["spin", "convoy", "event-loop", "fork-join", "pool", "command", "recorded"]), "", ALL),
    key("case", "case", Form::Text, "", ALL),
    key("workload", "recording", Form::Text, "", RECORDED),
    key("cgroup", "limit", LIMIT, "max", ALL),
    key("cgroup", "period", Form::Duration(1.0, 1000.0), "100ms", ALL),
    key("cgroup", "burst", ANY_TIME, "0ms", ALL),
    key("cgroup", "pod_limit", Form::Cores(&["same", "max"]), "max", ALL),
    key("cgroup", "pod_burst", ANY_TIME, "0ms", POD),
    key("cgroup", "cpuset", Form::Cpus(&[]), "", ALL),
    key("cgroup", "cpus", Form::Count(1, MAX_CPUS, &["all"]), "all", ALL),
    key("cgroup", "weight", WEIGHT, "100", ALL),
    key("cgroup", "request", REQUEST, "", ALL),
    key("cgroup", "resize_limit", LIMIT, "", BUILT),
    key("cgroup", "resize_at", ANY_TIME, "0ms", RESIZED),
    key("cgroup", "neighbour_threads", Form::Workers(0, MAX_THREADS), "", ALL),
    key("cgroup", "neighbour_weight", WEIGHT, "100", NEIGHBOUR),
    key("cgroup", "neighbour_request", REQUEST, "", NEIGHBOUR),
    key("cgroup", "neighbour_limit", LIMIT, "max", NEIGHBOUR),
    key("cgroup", "neighbour_cpuset", Form::Cpus(PLACES), "same-cpus", NEIGHBOUR),
    key("workload", "processes", Form::Workers(1, MAX_PROCESSES), "1", RUN),
    key("workload", "threads", Form::Workers(0, MAX_THREADS), "1", RUN),
    key("workload", "python", Form::Text, "", PYTHON),
    key("workload", "gil", Form::Flag, "", BUILT),
    key("workload", "switch_interval", Form::Duration(0.001, 10_000.0), "5ms", BUILT),
    key("workload", "compute", ANY_TIME, "1ms", BUILT),
    key("workload", "working_set", Form::Bytes(4 << 30), "", BUILT),
    key("workload", "follow_limit", Form::Flag, "false", RESIZED),
    key("workload", "sleepers", Form::Workers(0, MAX_THREADS), "", SPIN),
    key("workload", "sleeper_interval", Form::Duration(0.01, HOUR_MS), "10ms", SLEEPERS),
    key("workload", "client", Form::Choice(PLACES), "same-cpus", DRIVEN),
    key("workload", "wait", ANY_TIME, "0ms", POOL),
    key("workload", "url", Form::Url, "", COMMAND),
    key("workload", "method", Form::Text, "GET", SERVER),
    key("workload", "body", Form::Body, "", SERVER),
    key("workload", "headers", Form::Variables, "", SERVER),
    key("workload", "arrivals", Form::Choice(&["closed", "fixed", "poisson"]), "closed", SERVED),
    key("workload", "clients", Form::Workers(1, 50_000), "", CLOSED),
    key("workload", "rate", Form::Number(0.001, 1_000_000.0), "100", OPEN),
    key("workload", "batch", Form::Count(1, 100_000, &[]), "1", OPEN),
    key("workload", "executor", Form::Choice(&["threads", "thread-per-request", "async", "work-stealing"]), "threads", POOL),
    key("workload", "blocking", Form::Flag, "false", ASYNC),
    key("workload", "queue", Form::Count(1, 65_536, &["unbounded"]), "", OPEN_POOL),
    key("workload", "when_full", Form::Choice(&["reject", "block", "caller-runs"]), "reject", QUEUED),
    key("workload", "request_bytes", Form::Count(0, 16 << 20, &[]), "0", QUEUED),
    key("workload", "connections", Form::Count(1, 1_000_000, &[]), "", POOL),
    key("workload", "critical", ANY_TIME, "0ms", POOL),
    key("workload", "service", Form::Choice(&["fixed", "exponential", "lognormal"]), "fixed", POOL),
    key("workload", "subtasks", Form::Count(0, 64, &[]), "0", POOL),
    key("workload", "classes", Form::Classes, "", POOL),
    key("workload", "pools", Form::Choice(&["shared", "separate"]), "shared", CLASSES),
    key("workload", "released", ANY_TIME, "0ms", POOL),
    key("workload", "fan_out", Form::Workers(1, MAX_THREADS), "1", RELEASED),
    key("workload", "phases", Form::Count(1, 10_000, &[]), "1", RELEASED),
    key("workload", "barrier", Form::Choice(&["spin", "yield", "sleep", "spin-then-sleep"]), "sleep", TEAM),
    key("workload", "spin_time", Form::Duration(0.001, 10_000.0), "200us", SPINS_FIRST),
    key("workload", "command", Form::Words, "", COMMAND),
    key("workload", "env", Form::Variables, "", COMMAND),
    key("workload", "stdin", Form::Text, "", COMMAND),
    key("workload", "load", Form::Words, "", NO_URL),
    key("workload", "throughput_pattern", Form::Pattern, "", NO_URL),
    key("workload", "p99_pattern", Form::Pattern, "", NO_URL),
    key("workload", "p99_unit", Form::Choice(&["us", "ms", "s"]), "", P99),
    key("workload", "failure_pattern", Form::Search, "", NO_URL),
    key("measure", "duration", Form::Duration(1.0, HOUR_MS), "", RUN),
    key("measure", "warmup", ANY_TIME, "", RUN),
    key("measure", "repetitions", Form::Count(1, 10_000, &[]), "5", RUN),
    key("measure", "timeout", Form::Duration(1.0, 24.0 * HOUR_MS), "60s", COMMAND),
    key("model", "kernel", Form::Kernel, "", ALL),
    key("model", "tick", Form::Duration(0.1, 100.0), "", ALL),
    key("model", "slice", Form::Duration(0.01, 1000.0), "", ALL),
    key("model", "hrtick", Form::Flag, "", ALL),
    key("model", "switch_cost", COST, "", BUILT),
    key("model", "futex_cost", COST, "", BUILT),
    key("model", "cold_cost", COST, "", BUILT),
    key("model", "idle_exit_cost", COST, "", BUILT),
    key("model", "wake_latency", COST, "", BUILT),
    key("model", "brief_idle", Form::Number(0.0, 1.0), "", BUILT),
    key("model", "wake_cost", COST, "", BUILT),
    key("model", "timer_cost", COST, "", BUILT),
    key("model", "socket_cost", COST, "", BUILT),
    key("model", "spawn_cost", COST, "", BUILT),
    key("model", "request_cost", COST, "", BUILT),
    key("model", "contention_cost", COST, "", BUILT),
    key("model", "requester_wins", Form::Number(0.0, 1.0), "", BUILT),
];

impl Key {
    pub fn named(name: &str) -> Option<&'static Key> {
        KEYS.iter().find(|key| key.name == name)
    }

    /// The key for a name under `[vars]`.
    pub fn variable(name: &str) -> &'static Key {
        // Each name is made once and kept, so that it can be used as the fixed keys are.
        static MADE: Mutex<BTreeMap<&str, &Key>> = Mutex::new(BTreeMap::new());
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        if !made.contains_key(name) {
            let name: &str = String::leak(name.into());
            made.insert(name, Box::leak(Box::new(key(VARS, name, Form::Variable, "", COMMAND))));
        }
        made[name]
    }

    /// The unit of its numbers, where they have one.
    pub fn unit(&self) -> Option<&'static str> {
        match self.form {
            Form::Cores(_) => Some("cores"),
            Form::Duration(..) => Some("ms"),
            _ => None,
        }
    }

    /// Its column in the CSV files.
    pub fn column(&self) -> String {
        self.unit().map_or_else(|| self.name.to_owned(), |unit| format!("{}_{unit}", self.name))
    }

    /// Whether points may be compared although they differ in it: it says how they are measured or
    /// predicted, or names the program under test, which a comparison is there to change.
    pub fn may_differ(&self) -> bool {
        matches!(self.table, "measure" | "model")
            || self.table != VARS
                && [COMMAND, NO_URL, SERVER, P99].iter().any(|scope| scope.wording == self.scope.wording)
            || self.name == "python"
    }

    pub fn may_hold_secrets(&self) -> bool {
        matches!(self.form, Form::Words | Form::Variables | Form::Url | Form::Body | Form::Variable)
    }

    pub fn takes_placeholders(&self) -> bool {
        self.may_hold_secrets() || self.name == "stdin"
    }

    /// Whether a list of values is a sweep, and not itself the value.
    pub fn sweeps(&self) -> bool {
        !matches!(self.form, Form::Words | Form::Classes)
    }

    /// A value as a user would type it.
    pub fn spell(&self, value: &Value) -> String {
        let tidy = |number: f64| (number * 1e6).round() / 1e6;
        match (self.form, value.number()) {
            (Form::Cores(_), Some(cores)) if cores < 1.0 => format!("{}m", tidy(cores * 1e3)),
            (Form::Bytes(_), Some(bytes)) => super::quantity::spell_bytes(bytes as u64),
            (Form::Duration(..), Some(ms)) if ms >= 1000.0 => format!("{}s", tidy(ms / 1e3)),
            (Form::Duration(..), Some(ms)) if ms > 0.0 && ms < 0.1 => format!("{}us", tidy(ms * 1e3)),
            (Form::Duration(..), Some(ms)) => format!("{ms}ms"),
            _ => value.to_string(),
        }
    }
}

/// Keys and their values as charts write them out.
impl Key {
    pub fn axis_label(&self, of_convoy: bool) -> String {
        let name = match self.name {
            name if self.table == VARS => name.into(),
            "pod_limit" => "Pod's limit".into(),
            "request" => "CPU request".into(),
            "threads" if of_convoy => "CPU-bound threads".into(),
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
            "working_set" => "Working set of each thread (bytes)".into(),
            name => name[..1].to_uppercase() + &name[1..].replace('_', " "),
        };
        self.unit().map_or_else(|| name.clone(), |unit| format!("{name} ({unit})"))
    }

    /// One setting as a phrase that stands alone, such as `4 threads`.
    pub fn phrase(&self, value: &Value) -> String {
        let (name, mut spelled) = (self.name.replace('_', " "), self.spell(value));
        if self.unit() == Some("ms") {
            spelled = spelled.replace("us", "µs");
        }
        match (self.name, value) {
            ("case", _) => spelled,
            ("kind", _) => format!("{spelled} workload"),
            ("limit", Value::Text(_)) => "no limit".into(),
            ("pod_limit", _) if spelled == "max" => "no pod limit".into(),
            ("pod_limit", _) if spelled == "same" => "equal pod limit".into(),
            ("gil", Value::Flag(on)) => if *on { "GIL" } else { "no GIL" }.into(),
            ("follow_limit", Value::Flag(on)) => if *on { "pool follows" } else { "pool stays" }.into(),
            ("executor", _) if spelled == "threads" => "thread pool".into(),
            ("executor", _) => spelled,
            ("released", _) => format!("{spelled} of parallel compute"),
            ("critical", _) => format!("critical section {spelled}"),
            ("request_bytes", _) => format!("{spelled} bytes a request"),
            (_, Value::Flag(on)) => format!("{name} {}", if *on { "on" } else { "off" }),
            ("cpus", &Value::Number(number)) => count(number as usize, "CPU"),
            ("processes", &Value::Number(1.0)) => "1 process".into(),
            ("processes", _) => format!("{spelled} processes"),
            (
                "threads" | "clients" | "connections" | "sleepers" | "subtasks" | "phases"
                | "neighbour_threads",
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

    /// Whether it is a queue's capacity, or what happens when that is full.
    pub fn shapes_queue(&self) -> bool {
        ["queue", "when_full"].contains(&self.name)
    }

    /// Whether a reader would assume this value.
    pub fn goes_without_saying(&self, value: &Value, beside: &Settings) -> bool {
        match self.name {
            "kind" | "limit" => false,
            // It is only a placeholder's default, and says nothing of the program's own threads.
            "threads" if kind(beside, &["command"]) => value.number() == Some(1.0),
            "cpus" | "threads" => value.number().is_none(),
            "gil" => *value == Value::Flag(false),
            "case" | "cpuset" | "env" | "stdin" | "load" | "url" | "body" | "headers" | "p99_unit" => true,
            _ if matches!(self.form, Form::Pattern | Form::Search) => true,
            "compute" | "working_set" if value.number() == Some(0.0) => true,
            "clients" => beside.get("threads") == Some(value),
            _ => self.table == "measure" || self.default == Some(&self.spell(value)),
        }
    }
}
