//! The description of a workload, and of one trial of it.

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};
use strum::EnumString;

use crate::replay::Replay;
use crate::requests::{Requests, stream};
use crate::time::{MILLISECOND, NEVER, Nanos, SECOND, Window, seconds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub kind: Kind,
    pub processes: usize,
    /// In each process.
    pub threads: usize,
    /// The switch interval of each process's global lock, if it has one.
    pub gil: Option<Nanos>,
    /// CPU time of one operation, while the caches hold its memory.
    pub compute: Nanos,
    /// Bytes of its own that each thread's work walks through.
    pub working_set: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Threads that never stop, and pinned ones that only wake and sleep again.
    Spin {
        sleepers: usize,
        sleeper_interval: Nanos,
    },
    /// An echo thread beside the CPU-bound ones.
    Convoy,
    /// The other end of a convoy's socket.
    EchoClient,
    /// Processes of one thread that answer whichever of their connections has a request, as nginx's do.
    EventLoop {
        connections: usize,
    },
    /// The other end of those connections: one thread that keeps a request open on each, as wrk does.
    EventClient {
        connections: usize,
    },
    ForkJoin(Barrier),
    Pool(Pool),
    /// Sends requests to a user's server.
    HttpClient(Arrivals),
    #[serde(skip)]
    Replay(Arc<Replay>),
}

impl Kind {
    pub const SPIN: Self = Self::Spin { sleepers: 0, sleeper_interval: 0 };
}

/// How a thread waits for the rest of its team.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Barrier {
    Spin,
    Yield,
    #[default]
    Sleep,
    SpinThenSleep(Nanos),
}

/// A request computes, passes the critical section, does its released compute, and then waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub arrivals: Arrivals,
    pub executor: Executor,
    pub wait: Nanos,
    pub service: ServiceTime,
    /// Without one, threads accept requests directly and the backlog stays outside the process.
    pub queue: Option<Queue>,
    /// Slots in each process, one of which a request holds while it waits.
    pub connections: Option<usize>,
    pub critical: Nanos,
    /// Compute without the lock, split into `phases` and over a team of `fan_out` threads.
    pub released: Nanos,
    pub fan_out: usize,
    pub phases: usize,
    pub barrier: Barrier,
    /// Jobs that each request puts on its own pool and waits for.
    pub subtasks: usize,
    /// Classes beside the first, which is the workload's own.
    pub classes: Vec<Class>,
    pub separate_pools: bool,
}

/// Totals for the workload; each process gets an equal part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arrivals {
    Closed { clients: usize },
    Open { rate: f64, batch: usize, poisson: bool },
}

impl Default for Arrivals {
    fn default() -> Self {
        Self::Closed { clients: 1 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Executor {
    #[default]
    Threads,
    ThreadPerRequest,
    /// Tasks on `threads` runtime threads; a `blocking` wait keeps its thread.
    Async {
        blocking: bool,
    },
    WorkStealing,
}

impl Executor {
    /// Whether each request gets a thread or task of its own.
    pub fn spawns(self) -> bool {
        matches!(self, Self::ThreadPerRequest | Self::Async { .. })
    }
}

/// The distribution of the factor, with mean 1, on a request's compute and wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ServiceTime {
    #[default]
    Fixed,
    Exponential,
    Lognormal,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub capacity: usize,
    pub when_full: WhenFull,
    /// Memory that each queued request keeps resident.
    pub request_bytes: usize,
}

impl Pool {
    /// What an acceptor may queue, also where no queue was asked for.
    pub(crate) fn queue_limit(&self) -> Queue {
        self.queue.unwrap_or(Queue::unbounded(0, 1))
    }
}

impl Queue {
    /// For the queues of all processes together.
    pub const MAX_BYTES: usize = 256 << 20;

    /// As deep as a process's share of the memory allows; past that the backlog stays outside the process.
    pub fn unbounded(request_bytes: usize, processes: usize) -> Self {
        let capacity = (Self::MAX_BYTES / processes / request_bytes.max(1)).clamp(1, 65_536);
        Self { capacity, when_full: WhenFull::Block, request_bytes }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum WhenFull {
    #[default]
    Reject,
    Block,
    CallerRuns,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub share: f64,
    pub compute: Nanos,
    pub wait: Nanos,
    /// Threads that the class brings, to its own pool or to the shared one.
    pub threads: usize,
}

/// Seconds of computing with the lock, of computing without it, and of waiting.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestCost {
    pub locked: f64,
    pub released: f64,
    pub wait: f64,
}

impl RequestCost {
    pub fn cpu(self) -> f64 {
        self.locked + self.released
    }
}

/// From `at` on, each process runs this many threads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    pub at: Nanos,
    pub threads: usize,
}

/// The process at each end of a socket pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Connection {
    pub server: usize,
    pub client: usize,
}

/// One trial. All of its randomness follows from the seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub workload: Workload,
    pub seed: u64,
    pub window: Window,
    pub cpus: Vec<usize>,
    pub resize: Option<Resize>,
    /// Whether to record what each thread does.
    pub traced: bool,
}

impl Workload {
    /// One process with no threads of its own choosing.
    pub fn of(kind: Kind) -> Self {
        Self { kind, processes: 1, threads: 0, gil: None, compute: MILLISECOND, working_set: 0 }
    }

    pub fn pool(&self) -> Option<&Pool> {
        if let Kind::Pool(pool) = &self.kind { Some(pool) } else { None }
    }

    pub fn replay(&self) -> Option<&Replay> {
        if let Kind::Replay(replay) = &self.kind { Some(replay) } else { None }
    }

    pub fn arrivals(&self) -> Option<Arrivals> {
        match &self.kind {
            Kind::Pool(pool) => Some(pool.arrivals),
            Kind::HttpClient(arrivals) => Some(*arrivals),
            Kind::Replay(replay) => replay.arrivals,
            _ => None,
        }
    }

    /// Whether the seed makes any difference to it.
    pub fn is_random(&self) -> bool {
        matches!(self.arrivals(), Some(Arrivals::Open { poisson: true, .. }))
            || matches!(self.kind, Kind::EventLoop { .. }) && self.processes > 1
            || self.pool().is_some_and(|pool| pool.service != ServiceTime::Fixed || !pool.classes.is_empty())
    }

    /// The time from one batch to the next, where arrivals are regular.
    pub fn cycle(&self) -> Option<Nanos> {
        match self.arrivals()? {
            Arrivals::Open { rate, batch, poisson: false } => {
                Some((batch as f64 * SECOND as f64 / rate).round() as Nanos)
            }
            _ => None,
        }
    }

    /// How many open-loop requests are due by this instant, on average.
    pub fn requests_by(&self, instant: Nanos) -> f64 {
        match self.arrivals() {
            Some(Arrivals::Open { rate, .. }) => rate * seconds(instant),
            _ => 0.0,
        }
    }

    /// Every class of a pool's requests, the workload's own first.
    pub fn classes(&self) -> Vec<Class> {
        let Some(pool) = self.pool() else { return Vec::new() };
        let share = 1.0 - pool.classes.iter().map(|class| class.share).sum::<f64>();
        let first = Class { share, compute: self.compute, wait: pool.wait, threads: self.threads };
        [first].into_iter().chain(pool.classes.iter().copied()).collect()
    }

    /// What the mean request or operation takes, with its subtasks.
    pub fn request_cost(&self) -> RequestCost {
        let Some(pool) = self.pool() else {
            return RequestCost { locked: seconds(self.compute), ..RequestCost::default() };
        };
        let (classes, jobs) = (self.classes(), 1.0 + pool.subtasks as f64);
        let mean = |time: fn(&Class) -> Nanos| {
            classes.iter().map(|class| class.share * seconds(time(class))).sum::<f64>()
        };
        RequestCost {
            locked: jobs * (mean(|class| class.compute) + seconds(pool.critical)),
            released: jobs * seconds(pool.released),
            wait: jobs * mean(|class| class.wait),
        }
    }

    /// The threads of all processes that live through a whole trial.
    pub fn all_threads(&self) -> usize {
        let others = match &self.kind {
            Kind::Pool(pool) => {
                pool.classes.iter().map(|class| class.threads).sum::<usize>() + pool.fan_out.max(1) - 1
            }
            _ => 0,
        };
        let sleepers = if let Kind::Spin { sleepers, .. } = self.kind { sleepers } else { 0 };
        self.processes * (self.threads + others) + sleepers
    }

    /// The size of the team that meets at a process's barrier, and how it waits.
    pub fn team(&self) -> (usize, Barrier) {
        match &self.kind {
            Kind::ForkJoin(barrier) => (self.threads, *barrier),
            Kind::Pool(pool) if pool.released > 0 => (pool.fan_out, pool.barrier),
            Kind::Replay(replay) => (replay.lockstep_threads(), Barrier::Sleep),
            _ => (1, Barrier::Sleep),
        }
    }
}

impl Plan {
    /// With seed 0, no resize and no trace.
    pub fn of(workload: Workload, window: Window, cpus: Vec<usize>) -> Self {
        Self { workload, seed: 0, window, cpus, resize: None, traced: false }
    }

    /// A companion on the same clock: the convoy's client, or a neighbour.
    pub fn beside(&self, kind: Kind, processes: usize, threads: usize, cpus: Vec<usize>) -> Self {
        let workload = Workload { processes, threads, compute: self.workload.compute, ..Workload::of(kind) };
        Self { seed: self.seed, ..Self::of(workload, self.window, cpus) }
    }

    /// What drives the workload from outside its group, on these CPUs.
    pub fn client(&self, cpus: &[usize]) -> Option<Self> {
        let (kind, processes) = match self.workload.kind {
            Kind::Convoy => (Kind::EchoClient, self.workload.processes),
            Kind::EventLoop { connections } => (Kind::EventClient { connections }, 1),
            _ => return None,
        };
        Some(self.beside(kind, processes, 0, cpus.to_vec()))
    }

    /// Each socket pair between the workload and its client.
    pub fn connections(&self) -> Vec<Connection> {
        let processes = self.workload.processes;
        match self.workload.kind {
            Kind::Convoy => {
                (0..processes).map(|process| Connection { server: process, client: process }).collect()
            }
            // By chance, as the hash of `SO_REUSEPORT` deals them out.
            Kind::EventLoop { connections } => {
                let mut random = stream(self.seed, 0, None);
                (0..connections)
                    .map(|_| Connection { server: random.random_range(0..processes), client: 0 })
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// When the first process's requests are due: all for open arrivals, and each client's first for closed ones.
    pub fn arrival_times(&self) -> impl Iterator<Item = Nanos> + use<> {
        Requests::of(self, 0).map(|job| job.due)
    }

    /// When the first process next gets a request, if its arrivals are open and one comes within a minute.
    pub fn first_arrival_from(&self, instant: Nanos) -> Option<Nanos> {
        let due = self.arrival_times().find(|&due| due >= instant);
        due.filter(|&due| due < instant + 60 * SECOND)
    }

    /// When each of a process's threads starts and stops working.
    pub(crate) fn active_spans(&self) -> impl Iterator<Item = (Nanos, Nanos)> {
        let before = self.workload.threads;
        let Resize { at, threads: after } = self.resize.unwrap_or(Resize { at: 0, threads: before });
        (0..before.max(after)).map(move |thread| {
            (if thread < before { 0 } else { at }, if thread < after { NEVER } else { at })
        })
    }
}
