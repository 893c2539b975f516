//! A point as typed values: its limits, what runs and how it is measured, and what follows from them.

pub mod host;
pub mod lock;
mod metric;
pub mod observed;
mod placement;
mod program;
mod regimes;
mod weight;

pub use host::Host;
pub use metric::{Better, Metric, Metrics};
pub use observed::{Detail, QUANTILES, TrialFigures};
pub use placement::{Cpus, all_cpus};
pub use program::{PORT, Program, Server, is_runnable};
pub use regimes::Regimes;
use throttlelab_model::{Bandwidth, Neighbour, Scenario};
use throttlelab_workloads::time::{MICROSECOND, Nanos, Window};
use throttlelab_workloads::{Arrivals, Kind, Plan, Pool, Queue, Resize, Workload};
pub use weight::Weight;

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub limits: CpuLimits,
    pub subject: Subject,
    pub warmup: Nanos,
    pub duration: Nanos,
    pub repetitions: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CpuLimits {
    /// `None` is no limit.
    pub cores: Option<f64>,
    pub period: Nanos,
    pub burst: Nanos,
    pub pod: Option<PodLimit>,
    pub weight: Weight,
    pub cpus: Cpus,
    /// Where a workload's client, or a program's load, runs.
    pub client_cpus: Cpus,
    pub change: Option<LimitChange>,
    pub neighbour: Option<NeighbourGroup>,
}

/// The quota of the parent group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PodLimit {
    /// `None` is the container's own, also after that changes.
    pub cores: Option<f64>,
    pub burst: Nanos,
}

/// Spinning threads in a sibling group.
#[derive(Clone, Debug, PartialEq)]
pub struct NeighbourGroup {
    pub threads: usize,
    pub weight: Weight,
    pub cores: Option<f64>,
    pub cpus: Cpus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitChange {
    /// From the window's start.
    pub after: Nanos,
    pub cores: Option<f64>,
    /// Whether the number of threads follows the limit.
    pub followed: bool,
}

/// What runs in the measured group.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    BuiltIn(Workload),
    /// The same workload in this interpreter.
    Python(String, Workload),
    Program(Program),
    /// The file from `record`. It is only ever predicted.
    Recorded(String),
}

impl CpuLimits {
    /// Kubernetes rounds down to microseconds; the nudge undoes binary rounding of values like 0.29.
    pub fn quota(&self, cores: Option<f64>) -> Option<Nanos> {
        cores.map(|cores| (cores * (self.period / MICROSECOND) as f64 + 1e-6) as Nanos * MICROSECOND)
    }

    /// The tighter of its own limit and its pod's.
    pub fn binding_cores(&self) -> Option<f64> {
        self.cores.or_else(|| self.pod?.cores)
    }

    /// The factor on the number of threads, where that follows a change of limit.
    pub fn thread_growth(&self) -> Option<f64> {
        Some(self.change.filter(|change| change.followed)?.cores? / self.cores?)
    }

    pub fn threads_after_change(&self, before: usize) -> usize {
        (before as f64 * self.thread_growth().unwrap_or(1.0) - 1e-9).ceil() as usize
    }
}

impl Spec {
    pub fn workload(&self) -> Option<&Workload> {
        match &self.subject {
            Subject::BuiltIn(workload) | Subject::Python(_, workload) => Some(workload),
            Subject::Program(_) | Subject::Recorded(_) => None,
        }
    }

    pub fn python(&self) -> Option<&str> {
        if let Subject::Python(interpreter, _) = &self.subject { Some(interpreter) } else { None }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Subject::Program(program) = &self.subject { Some(program) } else { None }
    }

    pub fn server(&self) -> Option<&Server> {
        self.program()?.server.as_ref()
    }

    pub fn recording(&self) -> Option<&str> {
        if let Subject::Recorded(path) = &self.subject { Some(path) } else { None }
    }

    /// What this program's own threads do in a trial: for a server, send its requests.
    pub fn own_workload(&self) -> Workload {
        let kind = self.server().map_or(Kind::SPIN, |server| Kind::HttpClient(server.arrivals));
        self.workload().cloned().unwrap_or(Workload::of(kind))
    }

    pub fn pool(&self) -> Option<&Pool> {
        self.workload()?.pool()
    }

    /// Requests a second and how many come at once, where the load does not wait for answers.
    pub fn open_load(&self) -> Option<(f64, usize)> {
        if let Arrivals::Open { rate, batch, .. } = self.own_workload().arrivals()? {
            Some((rate, batch))
        } else {
            None
        }
    }

    pub fn has_bounded_queue(&self) -> bool {
        let queue = self.pool().and_then(|pool| pool.queue).zip(self.workload());
        queue.is_some_and(|(queue, workload)| {
            queue != Queue::unbounded(queue.request_bytes, workload.processes)
        })
    }

    /// The kind of workload, and what its throughput counts.
    pub fn kind(&self) -> (&'static str, Option<&'static str>) {
        match self.workload().map(|workload| &workload.kind) {
            None if self.recording().is_some() => ("recorded", None),
            None | Some(Kind::HttpClient(_) | Kind::Replay(_)) => {
                ("command", self.server().map(|_| "requests"))
            }
            Some(Kind::Spin { .. }) => ("spin", Some("operations")),
            Some(Kind::Convoy | Kind::EchoClient) => ("convoy", Some("round trips")),
            Some(Kind::EventLoop { .. } | Kind::EventClient { .. }) => ("event-loop", Some("requests")),
            Some(Kind::ForkJoin(_)) => ("fork-join", Some("phases")),
            Some(Kind::Pool(_)) => ("pool", Some("requests")),
        }
    }

    pub fn window(&self) -> Window {
        match self.own_workload().cycle() {
            Some(cycle) => Window::covering_cycles(self.warmup, self.duration, self.limits.period, cycle),
            None => Window::covering(self.warmup, self.duration, self.limits.period),
        }
    }

    /// Seconds that it takes to see enough of an open load: 10 requests, or 50 arrivals at random.
    pub fn seconds_for_enough_requests(&self) -> f64 {
        match self.own_workload().arrivals() {
            Some(Arrivals::Open { rate, batch, poisson: true }) => 50.0 * batch as f64 / rate,
            Some(Arrivals::Open { rate, .. }) => 10.0 / rate,
            _ => 0.0,
        }
    }

    /// About how many milliseconds it takes until every client, or one request or phase, has been served.
    pub fn round_ms(&self) -> f64 {
        let Some(workload) = self.workload() else { return 0.0 };
        let width = workload.processes * if workload.gil.is_some() { 1 } else { workload.threads.max(1) };
        let cores = self
            .limits
            .binding_cores()
            .unwrap_or(f64::INFINITY)
            .min(width.min(self.limits.cpus.count()) as f64);
        let cost = workload.request_cost();
        let (work, wait) = match &workload.kind {
            Kind::Pool(pool) => {
                let clients =
                    if let Arrivals::Closed { clients } = pool.arrivals { clients.max(1) } else { 1 };
                (clients as f64 * cost.cpu(), cost.wait)
            }
            Kind::EventLoop { connections } => (*connections as f64 * cost.cpu(), 0.0),
            Kind::ForkJoin(_) => (workload.processes as f64 * cost.cpu(), 0.0),
            _ => (0.0, 0.0),
        };
        ((work / cores + wait) * 1e9).round().min(12e9) / 1e6
    }

    /// One trial on this host. A program takes only the limits and its load from it.
    pub fn scenario(&self, host: &Host, seed: u64) -> Scenario {
        let (limits, window) = (&self.limits, self.window());
        let workload = self.own_workload();
        let cpus = limits.cpus.on(host, &[]);
        let change = limits.change.map(|change| (window.start + change.after, limits.quota(change.cores)));
        let resize = change
            .zip(limits.thread_growth())
            .map(|((at, _), _)| Resize { at, threads: limits.threads_after_change(workload.threads) });
        let bandwidth = Bandwidth {
            quota: limits.quota(limits.cores),
            period: limits.period,
            burst: limits.burst,
            change,
        };
        let pod = limits.pod.map(|PodLimit { cores, burst }| match cores {
            None => Bandwidth { burst, ..bandwidth },
            cores => Bandwidth { quota: limits.quota(cores), burst, change: None, ..bandwidth },
        });
        Scenario {
            bandwidth,
            pod,
            weight: limits.weight.on(host),
            client_cpus: limits.client_cpus.on(host, &cpus),
            neighbour: limits.neighbour.as_ref().map(|neighbour| Neighbour {
                threads: neighbour.threads,
                weight: neighbour.weight.on(host),
                quota: limits.quota(neighbour.cores),
                cpus: neighbour.cpus.on(host, &cpus),
            }),
            plan: Plan { workload, seed, window, cpus, resize, traced: false },
            phases: None,
        }
    }
}
