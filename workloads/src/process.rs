//! One worker process: its cast of actors and the state that they share.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_deque::{Stealer, Worker};
use crossbeam_utils::CachePadded;

use crate::actor::Actor;
use crate::desk::{Desk, Line, Semaphore, Subtasks};
use crate::plan::{Arrivals, Executor, Kind, Plan};
use crate::record::Record;
use crate::requests::{Job, Mix, Requests};
use crate::script::{Op, Role, has_acceptor};
use crate::time::{NEVER, Nanos};

/// The most threads or tasks for single requests that live at once, in all processes; further requests are rejected.
pub const MAX_SPAWNED: usize = 10_000;

/// A panic aborts the worker, so a poisoned mutex is never seen.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A place in the cast.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub role: Role,
    pub line: usize,
    pub shift: (Nanos, Nanos),
    pub pin: Option<usize>,
}

impl Part {
    fn of(role: Role) -> Self {
        Self { role, line: 0, shift: (0, NEVER), pin: None }
    }
}

pub struct Process {
    pub plan: Plan,
    pub(crate) index: usize,
    pub(crate) mix: Mix,
    pub(crate) scripts: [Vec<Op>; Role::ALL.len()],
    pub(crate) desk: Mutex<Desk>,
    /// The job in each actor's hands, so that none goes uncounted at the end.
    pub(crate) in_hand: Vec<CachePadded<Mutex<Option<Job>>>>,
    pub(crate) stealers: Vec<Stealer<Job>>,
    cast: Vec<Part>,
}

fn cast(plan: &Plan, process: usize) -> Vec<Part> {
    let many = |role, count| std::iter::repeat_n(Part::of(role), count);
    let shifts = |role| plan.shifts().map(move |shift| Part { shift, ..Part::of(role) });
    match &plan.workload.kind {
        Kind::Spin { sleepers, .. } => {
            let pin = |sleeper: usize| Some(plan.cpus[(sleeper + 1) % plan.cpus.len()]);
            let sleepers = (0..*sleepers).filter(|_| process == 0);
            shifts(Role::Spinner)
                .chain(sleepers.map(|n| Part { pin: pin(n), ..Part::of(Role::Sleeper) }))
                .collect()
        }
        Kind::Convoy => many(Role::Echo, 1).chain(shifts(Role::Spinner)).collect(),
        Kind::EchoClient => vec![Part::of(Role::Client)],
        Kind::ForkJoin(_) => {
            many(Role::Leader, 1).chain(many(Role::Member, plan.workload.threads - 1)).collect()
        }
        Kind::Pool(pool) => {
            let mut parts = Vec::new();
            if !pool.executor.spawns() {
                parts.extend(shifts(Role::Worker));
                for (class, own) in pool.classes.iter().zip(1..) {
                    let line = if pool.separate_pools { own } else { 0 };
                    parts.extend(many(Role::Worker, class.threads).map(|part| Part { line, ..part }));
                }
            }
            parts.extend(many(Role::Acceptor, usize::from(has_acceptor(pool))));
            parts.extend(many(Role::Member, plan.workload.team().0.saturating_sub(1)));
            parts
        }
    }
}

impl Process {
    /// Process `index` of a plan, and the actors that it starts with. All memory is set aside here.
    pub fn new(plan: &Plan, index: usize) -> (Self, Vec<Actor>) {
        let cast = cast(plan, index);
        let pool = plan.workload.pool().cloned().unwrap_or_default();
        let ids = cast.len() + if pool.executor.spawns() { MAX_SPAWNED / plan.workload.processes } else { 0 };
        let mut arrivals = Requests::of(plan, index);
        let closed = matches!(pool.arrivals, Arrivals::Closed { .. });
        let first_jobs: Vec<Job> = if closed { arrivals.by_ref().collect() } else { Vec::new() };

        let depth =
            first_jobs.len() + pool.queue.map_or(0, |queue| queue.capacity) + pool.subtasks * cast.len();
        let line = |line| {
            let threads = cast.iter().filter(|part| part.role == Role::Worker && part.line == line).count();
            let (jobs, idle) = (VecDeque::with_capacity(depth), VecDeque::with_capacity(threads + 1));
            Line { jobs, idle, threads, joining: 0, blocked: None }
        };
        let mut lines: Vec<Line> =
            (0..=if pool.separate_pools { pool.classes.len() } else { 0 }).map(line).collect();
        let stealing = if pool.executor == Executor::WorkStealing { lines[0].threads } else { 0 };
        let deques: Vec<Worker<Job>> = (0..stealing).map(|_| Worker::new_fifo()).collect();
        for (client, job) in first_jobs.into_iter().enumerate() {
            match deques.get(client % stealing.max(1)) {
                Some(deque) => deque.push(job),
                None => {
                    lines[if pool.separate_pools { usize::from(job.class) } else { 0 }].jobs.push_back(job)
                }
            }
        }

        let semaphores = [1, pool.connections.unwrap_or(0), 1].map(|free| Semaphore::new(free, ids));
        let subtasks = vec![Subtasks::default(); cast.len()];
        let process = Self {
            plan: plan.clone(),
            index,
            mix: Mix::of(plan),
            scripts: Role::ALL.map(|role| role.script(&plan.workload)),
            desk: Mutex::new(Desk {
                arrivals,
                lines,
                semaphores,
                subtasks,
                vacant: (cast.len()..ids).rev().collect(),
            }),
            in_hand: (0..ids).map(|_| CachePadded::default()).collect(),
            stealers: deques.iter().map(Worker::stealer).collect(),
            cast,
        };
        let mut deques = deques.into_iter();
        let actors = (process.cast.iter().enumerate())
            .map(|(id, &part)| Actor::new(&process, id, part, deques.next(), 0))
            .collect();
        (process, actors)
    }

    /// The actor that a [`crate::Step::Spawn`] at `now` asks for.
    pub fn spawned(&self, id: usize, now: Nanos) -> Actor {
        Actor::new(self, id, Part::of(Role::Handler), None, now)
    }

    /// How many actors it starts with; ids from here on are spawned.
    pub fn cast_size(&self) -> usize {
        self.cast.len()
    }

    pub fn ids(&self) -> usize {
        self.in_hand.len()
    }

    /// What to call an actor in a timeline.
    pub fn name_of(&self, id: usize) -> String {
        let role = self.cast.get(id).map_or(Role::Handler, |part| part.role);
        let number =
            (0..=id).filter(|&other| self.cast.get(other).map_or(Role::Handler, |part| part.role) == role);
        match role {
            Role::Echo | Role::Client | Role::Leader | Role::Acceptor => format!("{role:?}"),
            _ => format!("{role:?} {}", number.count()),
        }
        .to_lowercase()
    }

    pub(crate) fn is_worker(&self, id: usize) -> bool {
        self.cast[id].role == Role::Worker
    }

    pub(crate) fn line_of(&self, job: &Job) -> usize {
        let separate = self.plan.workload.pool().is_some_and(|pool| pool.separate_pools);
        if separate { usize::from(job.class) } else { 0 }
    }

    /// The least latency that a job can have.
    pub(crate) fn service_time(&self, job: &Job) -> Nanos {
        let (Some(pool), Some(class)) =
            (self.plan.workload.pool(), self.mix.classes.get(usize::from(job.class)))
        else {
            return 0;
        };
        job.scaled(class.compute + class.wait) + pool.critical + pool.released / pool.fan_out.max(1) as u64
    }

    /// Counts the requests that were due but not finished when the window ended.
    pub fn close(&self, record: &mut Record) {
        let end = record.window.end();
        let desk = &mut *locked(&self.desk);
        record.deadlocked += usize::from(desk.lines.iter().any(Line::deadlocked));
        let in_hand = self.in_hand.iter().filter_map(|hand| locked(hand).take());
        let queued = desk.lines.iter().flat_map(|line| line.jobs.iter().copied());
        let local = self.stealers.iter().flat_map(|stealer| std::iter::from_fn(|| stealer.steal().success()));
        let unclaimed = desk.arrivals.by_ref().take_while(|job| job.due < end);
        for job in in_hand.chain(queued).chain(local).chain(unclaimed).filter(|job| job.parent.is_none()) {
            record.leave_unfinished(&job, self.service_time(&job));
        }
    }
}
