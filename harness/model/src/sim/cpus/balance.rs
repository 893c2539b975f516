//! Which CPU a thread runs on: placement at wake-up, and load balancing.

use rand::{Rng, RngExt};
use throttlelab_workloads::time::{MICROSECOND, Nanos};

use super::{Queued, RunQueues};
use crate::sim::clock::{EventClock, SimEvent};
use crate::sim::threads::{Thread, Threads};
use crate::sim::{GROUPS, GroupId};

/// A thread that ran this recently is not pulled to a CPU that has just gone idle.
const CACHE_HOT: Nanos = 500 * MICROSECOND;
/// Busy CPUs balance this many times less often than idle ones.
const BUSY_FACTOR: Nanos = 8;
/// How much less load the waker's CPU may have, and still be preferred.
const AFFINE_BIAS: f64 = 1.08;
/// The kernel's `sched_nr_migrate`: the most threads that one attempt to balance looks at.
const MOST_LOOKED_AT: usize = 32;

/// The thread that wakes another.
#[derive(Clone, Copy)]
pub struct Waker {
    pub cpu: usize,
    /// Its hint that it will sleep next.
    pub hands_over: bool,
}

impl RunQueues {
    /// A throttled CPU looks idle, and wake-ups do not avoid it.
    pub fn is_idle(&self, cpu: usize) -> bool {
        self.cpus[cpu].queue.running == 0
    }

    pub fn least_loaded(&self, group: GroupId, avoided: Option<usize>, random: &mut impl Rng) -> usize {
        let cpus = &self.groups[group as usize].cpus;
        let (before, after) = cpus.split_at(random.random_range(0..cpus.len()));
        let others = after.iter().chain(before).filter(|&&cpu| Some(cpu) != avoided);
        *others.min_by(|&&a, &&b| self.load(a).total_cmp(&self.load(b))).unwrap_or(&cpus[0])
    }

    #[inline]
    pub fn place(&self, thread: &Thread, waker: Option<Waker>, threads: &Threads, now: Nanos) -> usize {
        let (group, previous) = (&self.groups[thread.group as usize], thread.cpu);
        if thread.pin.is_some() || self.is_idle(previous) {
            return previous;
        }
        if self.busy < self.cpus.len() {
            let (before, after) = group.cpus.split_at(group.cpus.partition_point(|&cpu| cpu < previous));
            if let Some(&idle) = after.iter().chain(before).find(|&&cpu| self.is_idle(cpu)) {
                return idle;
            }
        }
        match waker {
            Some(waker)
                if waker.cpu != previous
                    && group.allows[waker.cpu]
                    && self.is_affine(thread, waker, threads, now) =>
            {
                waker.cpu
            }
            _ => previous,
        }
    }

    /// The kernel's `wake_affine`, where no CPU is idle: whether the thread follows its waker.
    fn is_affine(&self, thread: &Thread, waker: Waker, threads: &Threads, now: Nanos) -> bool {
        let queue = &self.cpus[waker.cpu].queue;
        let (own, mut here) = (self.recent_thread_load(thread, now), self.recent_load(waker.cpu, now));
        if waker.hands_over
            && let Some((leaving, _)) = queue.current
        {
            if queue.running.saturating_sub(queue.delayed) <= 1 {
                return true;
            }
            here -= self.recent_thread_load(&threads[leaving], now);
        }
        // A sleeper is still part of its CPU's recent load, but not of the present one.
        let there = self.recent_load(thread.cpu, now) - if self.nested { own } else { 0.0 };
        here + own < AFFINE_BIAS * there
    }

    /// The waiting threads of `from` that may go to `to`, where these groups are throttled.
    fn movable<'a>(
        &'a self,
        from: usize,
        to: usize,
        throttled: [bool; GROUPS],
        threads: &'a Threads,
    ) -> impl Iterator<Item = (Queued, &'a Thread)> {
        let waiting = self.cpus[from].queue.waiting().take(MOST_LOOKED_AT);
        waiting.map(|queued| (queued, &threads[queued.thread])).filter(move |(_, thread)| {
            let group = thread.group as usize;
            self.groups[group].allows[to] && thread.pin.is_none() && !throttled[group]
        })
    }

    pub fn busiest(&self) -> Option<usize> {
        let crowded = |&cpu: &usize| self.cpus[cpu].queue.current.is_some() && self.has_waiting(cpu);
        (0..self.cpus.len()).filter(crowded).max_by(|&a, &b| self.load(a).total_cmp(&self.load(b)))
    }

    /// The thread that a CPU with no work takes from the busiest. `throttled` is about `to`.
    #[inline]
    pub fn find_pull(
        &self,
        to: usize,
        throttled: [bool; GROUPS],
        now: Nanos,
        threads: &Threads,
    ) -> Option<Queued> {
        if self.crowded == 0 || !self.contested && throttled[0] {
            return None;
        }
        let mut movable = self.movable(self.busiest()?, to, throttled, threads);
        movable.find(|(_, thread)| now >= thread.last_ran + CACHE_HOT).map(|(queued, _)| queued)
    }

    #[inline]
    pub fn arm_balancer(&mut self, clock: &mut EventClock) {
        if self.crowded > 0 && !self.balancing && self.cpus.len() > 1 {
            self.balancing = true;
            let (tick, all_busy) = (self.machine.tick, self.busy == self.cpus.len());
            let soonest = clock.now() + 1 + if all_busy { (BUSY_FACTOR - 1) * tick } else { 0 };
            clock.add(self.cpus[0].tick_from(soonest, tick), SimEvent::Balance);
        }
    }

    pub fn disarm_balancer(&mut self) {
        self.balancing = false;
    }

    /// A thread of `from` whose move evens out the load. `throttled` is about `to`.
    pub fn find_move(
        &self,
        from: usize,
        to: usize,
        throttled: [bool; GROUPS],
        threads: &Threads,
    ) -> Option<Queued> {
        let gap = self.load(from) - self.load(to);
        if !self.contested && (gap <= 1.0 || throttled[0]) {
            return None;
        }
        let evens_out = |thread: &Thread| self.thread_weight(thread.group as usize) * 1.01 < gap;
        self.movable(from, to, throttled, threads)
            .find(|(_, thread)| evens_out(thread))
            .map(|(queued, _)| queued)
    }
}
