//! A service with an open-loop load, and its simulated latency under a limit.

use rayon::prelude::*;
use serde::Serialize;
use statrs::statistics::Statistics;
use throttlelab_model::{Machine, formula, simulate};
use throttlelab_workloads::time::seconds;
use throttlelab_workloads::{Executor, Workload};

use crate::experiment::{Settings, Setup, Value};
use crate::metric::{Metric, Metrics};
use crate::observed;
use crate::results::Host;

/// Each judgement simulates up to this many stretches, of about this many requests each.
const STRETCHES: u64 = 8;
const REQUESTS: f64 = 2000.0;
/// Keeps the seeds apart from those of any trial that verifies the answer, which have 32 bits.
const OWN_SEEDS: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Target {
    pub metric: Metric,
    pub ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Shape {
    pub processes: usize,
    /// Threads in each process that take requests.
    pub threads: usize,
    /// The team that a request's released compute is split over.
    pub fan_out: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Latency {
    pub typical: f64,
    /// What about nine in ten stretches stay under.
    pub high: f64,
}

pub struct Service {
    pub settings: Settings,
    pub workload: Workload,
    pub host: Host,
    pub machine: Machine,
    pub target: Target,
    pub with_burst: bool,
    pub seed: u64,
}

impl Service {
    pub fn cpus(&self) -> usize {
        self.settings.count("cpus")
    }

    pub fn rate(&self) -> f64 {
        self.settings.number("rate").unwrap_or(0.0)
    }

    /// Mean seconds of one request: computing with the lock, computing without it, and waiting.
    pub fn request(&self) -> (f64, f64, f64) {
        let classes = self.workload.classes();
        let compute: f64 = classes.iter().map(|class| class.share * seconds(class.compute)).sum();
        let wait: f64 = classes.iter().map(|class| class.share * seconds(class.wait)).sum();
        let (jobs, time) =
            (1.0 + self.settings.count("subtasks") as f64, |key| seconds(self.settings.time(key)));
        (jobs * (compute + time("critical")), jobs * time("released"), jobs * wait)
    }

    /// Cores that the work alone needs.
    pub fn demand(&self) -> f64 {
        let (locked, released, _) = self.request();
        self.rate() * (locked + released)
    }

    /// Threads that are taken on average, by Little's law.
    pub fn concurrency(&self) -> f64 {
        match self.workload.pool().map(|pool| pool.executor) {
            Some(Executor::ThreadPerRequest) => 0.0,
            Some(Executor::Async { blocking: false }) => self.demand(),
            _ => self.demand() + self.rate() * self.request().2,
        }
    }

    pub fn is_parallel(&self) -> bool {
        self.settings.get("fan_out").is_some()
    }

    /// The kernel's least quota is 1 ms a period.
    pub fn least_limit(&self) -> f64 {
        1.0 / self.settings.number("period").unwrap_or(100.0)
    }

    /// Seconds. A shorter trial would end before a growing backlog could pass the target.
    pub fn shortest_trial(&self) -> f64 {
        10.0 * self.target.ms.max(self.settings.number("period").unwrap_or(0.0)) / 1000.0
    }

    pub fn settings_at(&self, limit: f64, shape: Shape) -> Settings {
        let mut settings = self.settings.clone();
        let burst = (limit * settings.number("period").unwrap_or(0.0) * 1000.0).floor() / 1000.0;
        let mut set = |key, number| settings.set(key, Value::Number(number));
        set("limit", limit);
        set("burst", if self.with_burst { burst } else { 0.0 });
        set("processes", shape.processes as f64);
        set("threads", shape.threads as f64);
        if self.is_parallel() {
            set("fan_out", shape.fan_out as f64);
        }
        settings
    }

    /// `None` if the service cannot keep up, or the shape is past the program's limits.
    pub fn latency(&self, limit: f64, shape: Shape) -> Option<Latency> {
        let mut settings = self.settings_at(limit, shape);
        let length = (REQUESTS / self.rate()).min(600.0).max(self.shortest_trial());
        settings.set("duration", Value::Number(length * 1000.0));
        let setup = Setup::of(&settings, &self.host, 0).ok()?;
        if formula::evaluate(&setup.scenario).throughput.is_some_and(|most| most < 0.9999 * self.rate()) {
            return None;
        }
        let (machine, requests) = (setup.machine(&settings, &self.machine), length * self.rate());
        let stretches = ((STRETCHES as f64 * REQUESTS / requests) as u64).clamp(2, STRETCHES);
        let stretch = |number: u64| {
            let mut scenario = setup.scenario.clone();
            scenario.plan.seed = self.seed.wrapping_add(OWN_SEEDS + number);
            Some(observed::figures(&scenario, &simulate(&scenario, &machine, number, None)?.observation).0)
        };
        let stretches: Vec<Metrics> = (0..stretches).into_par_iter().map(stretch).collect::<Option<_>>()?;
        let all = |metric| stretches.iter().filter_map(move |metrics| metrics.get(&metric).copied());
        let in_flight = self.rate() * self.target.ms / 1000.0 + self.settings.count("batch") as f64;
        let keeps_up = all(Metric::Rejected).mean() < 0.001
            && all(Metric::Unfinished).mean() < in_flight + 0.03 * requests;
        let typical = all(self.target.metric).mean();
        keeps_up.then(|| Latency { typical, high: typical + 1.5 * all(self.target.metric).std_dev() })
    }
}
