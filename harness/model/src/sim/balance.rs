//! Which CPU a thread runs on: placement at wake-up, and load balancing.

use rand::Rng;
use throttlelab_workloads::time::{MICROSECOND, Nanos};

use super::agenda::Timer;
use super::runqueue::Entity;
use super::{Group, World};

/// A thread that ran this recently is not pulled to a CPU that has just gone idle.
const CACHE_HOT: Nanos = 500 * MICROSECOND;
/// Busy CPUs balance this many times less often than idle ones.
const BUSY_FACTOR: Nanos = 8;

impl World<'_> {
    /// A throttled CPU looks idle, and wake-ups do not avoid it.
    fn is_idle(&self, cpu: usize) -> bool {
        self.cpus[cpu].queue.is_empty()
    }

    fn load(&self, cpu: usize) -> f64 {
        self.cpus[cpu].queue.load(&self.weights)
    }

    pub(super) fn least_loaded(&mut self, group: Group, avoided: Option<usize>) -> usize {
        let cpus = &self.groups[group as usize].cpus;
        let (before, after) = cpus.split_at(self.random.random_range(0..cpus.len()));
        let others = after.iter().chain(before).filter(|&&cpu| Some(cpu) != avoided);
        *others.min_by(|&&a, &&b| self.load(a).total_cmp(&self.load(b))).unwrap_or(&cpus[0])
    }

    #[inline]
    pub(super) fn place(&self, thread: usize, waker: Option<usize>, hands_over: bool) -> usize {
        let thread = &self.threads[thread];
        let (group, previous) = (&self.groups[thread.group as usize], thread.cpu);
        if thread.pin.is_some() || self.is_idle(previous) {
            return previous;
        }
        if self.busy_cpus < self.cpus.len() {
            let (before, after) = group.cpus.split_at(group.cpus.partition_point(|&cpu| cpu < previous));
            if let Some(&idle) = after.iter().chain(before).find(|&&cpu| self.is_idle(cpu)) {
                return idle;
            }
        }
        let prefers = |waker: usize| {
            let leaving = if hands_over { self.cpus[waker].queue.current } else { None };
            let here = self.load(waker) - leaving.map_or(0.0, |entity| self.weights[entity.group as usize]);
            here <= 0.0 || here + self.weights[thread.group as usize] <= self.load(previous)
        };
        waker.filter(|&waker| group.allows[waker] && prefers(waker)).unwrap_or(previous)
    }

    /// The balancer never moves a thread to a CPU where its group is throttled.
    fn may_move(&self, entity: &Entity, to: usize) -> bool {
        let throttled = entity.group == Group::Measured && self.pool.locals[to].throttled;
        let allowed = self.groups[entity.group as usize].allows[to]
            && self.threads[entity.thread as usize].pin.is_none();
        allowed && !throttled && !entity.delayed
    }

    fn migrate(&mut self, from: usize, index: usize, to: usize) {
        self.account(from);
        self.account(to);
        let entity = self.cpus[from].queue.waiting.swap_remove(index);
        self.backlog -= 1;
        self.dequeue(from, &entity);
        self.enqueue(to, entity.thread as usize);
        let measured = u32::from(entity.group == Group::Measured);
        self.cpus[from].runnable -= measured;
        self.cpus[to].runnable += measured;
        self.cpus[to].must_pick |= self.cpus[to].queue.current.is_none();
    }

    fn busiest(&self) -> Option<usize> {
        let crowded =
            |&cpu: &usize| self.cpus[cpu].queue.current.is_some() && !self.cpus[cpu].queue.waiting.is_empty();
        (0..self.cpus.len()).filter(crowded).max_by(|&a, &b| self.load(a).total_cmp(&self.load(b)))
    }

    /// A CPU that has just run out of work takes a waiting thread from the busiest.
    #[inline]
    pub(super) fn pull(&mut self, cpu: usize) -> bool {
        if self.backlog == 0 || self.pool.locals[cpu].throttled {
            return false;
        }
        let Some(from) = self.busiest() else { return false };
        let cold = |entity: &Entity| self.now >= self.threads[entity.thread as usize].last_ran + CACHE_HOT;
        let found = self.cpus[from]
            .queue
            .waiting
            .iter()
            .position(|entity| self.may_move(entity, cpu) && cold(entity));
        found.inspect(|&index| self.migrate(from, index, cpu)).is_some()
    }

    #[inline]
    pub(super) fn arm_balancer(&mut self) {
        if self.backlog > 0 && !self.balancing && self.cpus.len() > 1 {
            self.balancing = true;
            let (tick, all_busy) = (self.machine.tick, self.busy_cpus == self.cpus.len());
            let soonest = self.now + 1 + if all_busy { (BUSY_FACTOR - 1) * tick } else { 0 };
            self.agenda.add(self.cpus[0].tick_from(soonest, tick), Timer::Balance);
        }
    }

    /// Moves waiting threads for as long as that evens out the load.
    pub(super) fn balance(&mut self) {
        self.balancing = false;
        let mut busiest = self.busiest();
        for to in 0..self.cpus.len() {
            while let Some(from) = busiest {
                let gap = self.load(from) - self.load(to);
                let evens_out = |entity: &Entity| self.weights[entity.group as usize] * 1.01 < gap;
                let waiting = &self.cpus[from].queue.waiting;
                let worth_a_look = self.contested || waiting.first().is_some_and(evens_out);
                let movable = |entity: &Entity| evens_out(entity) && self.may_move(entity, to);
                let Some(index) = worth_a_look.then(|| waiting.iter().position(movable)).flatten() else {
                    break;
                };
                self.migrate(from, index, to);
                busiest = self.busiest();
            }
        }
    }
}
