//! Simulated threads and processes: their state, and how they start and end.

use std::collections::VecDeque;

use rand::Rng;
use throttlelab_workloads::time::Nanos;
use throttlelab_workloads::{Actor, Executor, Plan, Process};

use super::gil::Gil;
use super::{Group, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    pub left: Nanos,
    pub until: Nanos,
}

/// What a thread does once it is on a CPU and has paid its overhead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    NextStep,
    Computing(Work),
    /// Until the barrier's generation moves on; from `sleep_at` on, asleep.
    AtBarrier {
        generation: u64,
        sleep_at: Nanos,
    },
    Receiving,
    /// `ticket` is set once it has waited; `work` is what a drop request interrupted.
    TakingLock {
        ticket: Option<u64>,
        timed_out: bool,
        work: Option<Work>,
    },
    /// Between dropping the lock and seeing whether it must wait for a taker.
    DroppingLock {
        work: Option<Work>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Asleep,
    /// Asleep, with its entity still queued.
    Delayed,
    Runnable,
}

pub struct Thread {
    /// A runtime thread has one only while it runs a task.
    pub actor: Option<Actor>,
    pub carries_tasks: bool,
    pub worker: usize,
    pub group: Group,
    pub pin: Option<usize>,
    pub cpu: usize,
    pub presence: Presence,
    pub activity: Activity,
    /// Kernel time to pay before the activity goes on.
    pub overhead: Nanos,
    pub lag: f64,
    pub stamp: u32,
    pub last_ran: Nanos,
}

/// Where the actor with some id is.
#[derive(Default)]
pub struct Seat {
    pub thread: usize,
    /// A task that is on no thread.
    pub task: Option<Actor>,
    pub parked: bool,
    pub unparked: bool,
}

#[derive(Default)]
pub struct Team {
    pub arrived: Vec<usize>,
    pub generation: u64,
}

pub struct Worker {
    pub process: Process,
    pub group: Group,
    pub seats: Vec<Seat>,
    pub gil: Gil,
    pub team: Team,
    /// The worker at the other end of its socket, and whether a byte has come from there.
    pub peer: usize,
    pub has_byte: bool,
    pub ready_tasks: VecDeque<usize>,
    pub idle_carriers: Vec<usize>,
}

impl Worker {
    pub fn executor(&self) -> Option<Executor> {
        self.process.plan.workload.pool().map(|pool| pool.executor)
    }

    pub fn seat(&mut self, id: usize) -> &mut Seat {
        if id >= self.seats.len() {
            self.seats.resize_with(id + 1, Seat::default);
        }
        &mut self.seats[id]
    }
}

impl World<'_> {
    pub(super) fn start_worker(&mut self, group: Group, plan: &Plan, index: usize) {
        let (process, actors) = Process::new(plan, index);
        let worker = self.workers.len();
        self.workers.push(Worker {
            process,
            group,
            seats: Vec::new(),
            gil: Gil::new(plan),
            team: Team::default(),
            peer: if group == Group::Client { index } else { index + plan.workload.processes },
            has_byte: false,
            ready_tasks: VecDeque::new(),
            idle_carriers: Vec::new(),
        });
        let is_async = matches!(self.workers[worker].executor(), Some(Executor::Async { .. }));
        let carriers = (0..if is_async { plan.workload.threads } else { 0 }).map(|_| None);
        let parent = self.least_loaded(group, None);
        for actor in actors.into_iter().map(Some).chain(carriers) {
            let thread = self.add_thread(worker, actor);
            // The kernel starts each thread on the CPU with least to do, which is not its busy parent's.
            self.threads[thread].cpu =
                self.threads[thread].pin.unwrap_or_else(|| self.least_loaded(group, Some(parent)));
            self.wake(thread, None, false);
        }
    }

    pub(super) fn add_thread(&mut self, worker: usize, actor: Option<Actor>) -> usize {
        let group = self.workers[worker].group;
        let cpus = &self.groups[group as usize].cpus;
        let (pin, id) = actor.as_ref().map_or((None, None), |actor| (actor.pin(), Some(actor.id)));
        let index = self.exited.pop().unwrap_or(self.threads.len());
        let thread = Thread {
            carries_tasks: actor.is_none(),
            actor,
            worker,
            group,
            pin,
            cpu: cpus[self.random.random_range(0..cpus.len())],
            presence: Presence::Asleep,
            activity: Activity::NextStep,
            overhead: 0,
            lag: 0.0,
            stamp: self.threads.get(index).map_or(0, |gone| gone.stamp),
            last_ran: 0,
        };
        match self.threads.get_mut(index) {
            Some(gone) => *gone = thread,
            None => self.threads.push(thread),
        }
        if let Some(id) = id {
            self.workers[worker].seat(id).thread = index;
        }
        index
    }
}
