//! What happened in a window. Both executors fill it through the same methods.

use serde::{Deserialize, Serialize};

use crate::http::ClientReport;
use crate::latencies::Latencies;
use crate::lock::Usage;
use crate::plan::{Kind, Plan};
use crate::requests::Job;
use crate::script::ActorStep;
use crate::time::{MILLISECOND, Nanos, Window};
use crate::trace::{BLUR, Event, LANES, MAX_MARKS, Mark};

/// A pause in the middle of computing counts as a stall from this length on.
const STALL: Nanos = MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bin {
    pub operations: u64,
    /// Calibrated CPU time of the work done.
    pub work: Nanos,
    pub worst_latency: Nanos,
    pub queue_depth: usize,
}

/// Lengths of runs or stalls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    sum: f64,
    squares: f64,
}

impl Lengths {
    fn add(&mut self, length: Nanos) {
        self.absorb(Self { sum: length as f64, squares: (length as f64).powi(2) });
    }

    fn absorb(&mut self, other: Self) {
        self.sum += other.sum;
        self.squares += other.squares;
    }

    /// The mean weighted by time, which a few brief interruptions hardly move.
    pub fn typical(&self) -> Option<Nanos> {
        (self.sum > 0.0).then(|| (self.squares / self.sum) as Nanos)
    }
}

/// One thread's memory of when it last made progress.
#[derive(Clone, Copy, Debug)]
pub struct ActorProgress {
    process: usize,
    id: usize,
    progressed: Nanos,
    /// When its last stall ended, unless it has blocked since.
    run_began: Option<Nanos>,
    after_taking_lock: bool,
}

impl ActorProgress {
    pub fn new(process: usize, id: usize) -> Self {
        Self { process, id, progressed: 0, run_began: None, after_taking_lock: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub window: Window,
    pub bins: Vec<Bin>,
    /// Work by CPU number.
    pub cpu_work: Vec<Nanos>,
    /// Of requests that finished in the window, and lower bounds for those unfinished at its end.
    pub latencies: Option<Latencies>,
    /// The same for the first class alone, where there are several.
    pub first_class: Option<Latencies>,
    pub unfinished: u64,
    /// Requests that were still open when the window began.
    pub carried_over: u64,
    pub offered: u64,
    pub rejected: u64,
    /// Processes with a pool that waits for itself.
    pub deadlocked: usize,
    pub runs: Lengths,
    pub stalls: Lengths,
    /// `None` where the lock cannot be seen, as in a real interpreter.
    pub lock: Option<Usage>,
    /// Time that threads waited for the lock while its holder was stalled.
    pub stalled_holder: Nanos,
    /// From the start of the warm-up on.
    pub context_switches: u64,

    pub marks: Option<Vec<Mark>>,
    #[serde(default)]
    pub client: Option<ClientReport>,
}

impl Record {
    pub fn new(plan: &Plan) -> Self {
        let pool = plan.workload.pool();
        Self {
            window: plan.window,
            bins: vec![Bin::default(); plan.window.bins],
            cpu_work: vec![0; plan.cpus.iter().max().map_or(0, |last| last + 1)],
            latencies: (!matches!(plan.workload.kind, Kind::Spin { .. } | Kind::Convoy | Kind::ForkJoin(_)))
                .then(Latencies::default),
            first_class: pool.filter(|pool| !pool.classes.is_empty()).map(|_| Latencies::default()),
            marks: plan.traced.then(|| Vec::with_capacity(MAX_MARKS)),
            ..Self::default()
        }
    }

    pub fn work(&self) -> Nanos {
        self.bins.iter().map(|bin| bin.work).sum()
    }

    pub fn operations(&self) -> u64 {
        self.bins.iter().map(|bin| bin.operations).sum()
    }

    /// They are counted through the warm-up too, so this is the window's share of them.
    pub fn switches_in_window(&self) -> f64 {
        self.context_switches as f64 * self.window.length() as f64 / self.window.end() as f64
    }

    fn bin(&mut self, at: Nanos) -> Option<&mut Bin> {
        self.window.bin_of(at).map(|bin| &mut self.bins[bin])
    }

    fn mark(&mut self, actor: &ActorProgress, at: Nanos, event: Event) {
        if let Some(marks) = &mut self.marks
            && actor.process < LANES
            && actor.id < LANES
            && marks.len() < MAX_MARKS
        {
            marks.push(Mark { process: actor.process, actor: actor.id, at, event });
        }
    }

    /// A computing thread gave up the lock on request.
    pub fn lost_lock(&mut self, actor: &mut ActorProgress, now: Nanos) {
        self.begin(actor, ActorStep::DropLock, now);
        self.begin(actor, ActorStep::TakeLock, now);
    }

    pub fn regained_lock(&mut self, actor: &mut ActorProgress, now: Nanos) {
        self.begin(actor, ActorStep::Compute(0), now);
    }

    #[inline]
    pub(crate) fn begin(&mut self, actor: &mut ActorProgress, step: ActorStep, now: Nanos) {
        actor.progressed = now;
        if step.may_block() || step == ActorStep::TakeLock {
            actor.run_began = None;
        }
        if self.marks.is_some() {
            self.trace(actor, step, now);
        }
    }

    #[cold]
    fn trace(&mut self, actor: &mut ActorProgress, step: ActorStep, now: Nanos) {
        if std::mem::replace(&mut actor.after_taking_lock, step == ActorStep::TakeLock) {
            self.mark(actor, now, Event::TookLock);
        }
        let (event, until) = match step {
            ActorStep::TakeLock => (Event::LockWait, None),
            ActorStep::DropLock => (Event::DroppedLock, None),
            ActorStep::Barrier => (Event::Barrier, None),
            ActorStep::Wait(length) => (Event::Blocked, Some(now + length)),
            ActorStep::SleepUntil(instant) => (Event::Blocked, Some(instant)),
            ActorStep::Park | ActorStep::Receive(_) | ActorStep::Poll | ActorStep::Exit => {
                (Event::Blocked, None)
            }
            _ => (Event::Ready, None),
        };
        self.mark(actor, now, event);
        if let Some(until) = until {
            self.mark(actor, until, Event::Ready);
        }
    }

    /// A thread did `work` without a pause up to `now`, while `waiters` threads wanted its lock.
    #[inline]
    pub fn worked(&mut self, actor: &mut ActorProgress, work: Nanos, now: Nanos, cpu: usize, waiters: u64) {
        let from = now.saturating_sub(work);
        if from >= actor.progressed + STALL {
            self.stalled(actor, from, waiters);
        }
        let (mut at, end) = (from.max(self.window.start), now.min(self.window.end()));
        if at < end {
            if let Some(load) = self.cpu_work.get_mut(cpu) {
                *load += end - at;
            }
            let first = (at - self.window.start) / self.window.bin;
            let mut edge = self.window.start + first * self.window.bin;
            for bin in &mut self.bins[first as usize..] {
                edge = end.min(edge + self.window.bin);
                bin.work += edge - at;
                at = edge;
                if at == end {
                    break;
                }
            }
        }
        if self.marks.is_some() {
            self.trace_work(actor, from.max(actor.progressed), now, cpu);
        }
        actor.progressed = now;
    }

    #[cold]
    fn trace_work(&mut self, actor: &ActorProgress, from: Nanos, to: Nanos, cpu: usize) {
        if let Some([.., began, ended]) = self.marks.as_deref_mut()
            && [&*began, &*ended].iter().all(|mark| (mark.process, mark.actor) == (actor.process, actor.id))
            && (began.event, ended.event) == (Event::Running(cpu), Event::Ready)
            && from < ended.at + BLUR
        {
            ended.at = to;
        } else {
            self.mark(actor, from, Event::Running(cpu));
            self.mark(actor, to, Event::Ready);
        }
    }

    fn stalled(&mut self, actor: &mut ActorProgress, until: Nanos, waiters: u64) {
        self.stalled_holder += waiters * self.window.overlap(actor.progressed, until);
        if (self.window.start..self.window.end()).contains(&until) {
            self.stalls.add(until - actor.progressed);
            if let Some(began) = actor.run_began {
                self.runs.add(actor.progressed.saturating_sub(began));
            }
        }
        actor.run_began = Some(until);
    }

    pub(crate) fn count(&mut self, now: Nanos) {
        if let Some(bin) = self.bin(now) {
            bin.operations += 1;
        }
    }

    pub(crate) fn finish(&mut self, job: &Job, now: Nanos) {
        let latency = now.saturating_sub(job.due);
        if let Some(bin) = self.bin(now) {
            bin.operations += 1;
            bin.worst_latency = bin.worst_latency.max(latency);
            self.add_latency(job, latency, false);
        }
    }

    /// Its latency is at least its age, and at least what serving it takes.
    pub(crate) fn leave_unfinished(&mut self, job: &Job, service_time: Nanos) {
        if job.due < self.window.end() {
            self.unfinished += 1;
            self.add_latency(job, service_time.max(self.window.end() - job.due), true);
        }
    }

    fn add_latency(&mut self, job: &Job, latency: Nanos, cut_off: bool) {
        self.carried_over += u64::from(job.due < self.window.start);
        let first_class = if job.class == 0 { self.first_class.as_mut() } else { None };
        for latencies in self.latencies.iter_mut().chain(first_class) {
            latencies.add(latency, 1, u64::from(cut_off));
        }
    }

    /// The acceptor dealt with a request, leaving the queue this deep.
    pub(crate) fn offer(&mut self, now: Nanos, depth: usize, rejected: bool) {
        if let Some(bin) = self.bin(now) {
            bin.queue_depth = bin.queue_depth.max(depth);
            self.offered += 1;
            self.rejected += u64::from(rejected);
        }
    }

    pub fn add_lock_usage(&mut self, usage: Usage) {
        let total = self.lock.get_or_insert_default();
        total.held += usage.held;
        total.waited += usage.waited;
        total.requests += usage.requests;
        total.lost_to_sleepers += usage.lost_to_sleepers;
    }

    /// Adds the record of other threads in the same window.
    pub fn absorb(&mut self, other: &Self) {
        for (bin, more) in self.bins.iter_mut().zip(&other.bins) {
            bin.operations += more.operations;
            bin.work += more.work;
            bin.worst_latency = bin.worst_latency.max(more.worst_latency);
            bin.queue_depth = bin.queue_depth.max(more.queue_depth);
        }
        self.cpu_work.iter_mut().zip(&other.cpu_work).for_each(|(load, more)| *load += more);
        for (own, more) in
            [(&mut self.latencies, &other.latencies), (&mut self.first_class, &other.first_class)]
        {
            if let Some(more) = more {
                own.get_or_insert_default().absorb(more);
            }
        }
        self.unfinished += other.unfinished;
        self.carried_over += other.carried_over;
        self.offered += other.offered;
        self.rejected += other.rejected;
        self.deadlocked += other.deadlocked;
        self.runs.absorb(other.runs);
        self.stalls.absorb(other.stalls);
        if let Some(usage) = other.lock {
            self.add_lock_usage(usage);
        }
        self.stalled_holder += other.stalled_holder;
        self.context_switches += other.context_switches;

        if let (Some(marks), Some(more)) = (&mut self.marks, &other.marks) {
            marks.extend(more);
        }
    }

    /// Adds a client's round trips, but not its own work and scheduling.
    pub fn absorb_client(&mut self, mut client: Self) {
        client.bins.iter_mut().for_each(|bin| bin.work = 0);
        self.absorb(&Self { context_switches: 0, cpu_work: Vec::new(), ..client });
    }
}
