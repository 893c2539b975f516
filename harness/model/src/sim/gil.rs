//! The lock's protocol, step by step as CPython takes it through its mutex and condition variables.

use std::collections::VecDeque;

use rand::RngExt;
use throttlelab_workloads::lock::{Protocol, UsageCounter};
use throttlelab_workloads::time::Nanos;
use throttlelab_workloads::{Actor, Plan, Record};

use super::World;
use super::pthread::{Condition, Mutex};
use super::threads::{Activity, Thread, Work};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockStep {
    /// Needs the mutex. `ticket` is set once the thread has waited.
    Take { ticket: Option<u64>, timed_out: bool },
    /// Has asked for the lock and joined the waiters, and still has the mutex.
    Asked { ticket: u64, generation: u64, until: Nanos },
    /// In the timed wait, or just out of it.
    Wait { ticket: u64, generation: u64, until: Nanos, timed_out: bool },
    /// Has taken the lock and woken its last holder, and still has the mutex.
    Taken,
    /// Needs the mutex.
    Drop,
    /// Has dropped the lock and signalled, and still has the mutex.
    Dropped,
    /// Sees whether it must wait for another thread to take the lock.
    HandOver,
}

impl LockStep {
    pub const TAKE: Self = Self::Take { ticket: None, timed_out: false };
}

pub struct SimGil {
    protocol: Protocol,
    counter: UsageCounter,
    interval: Nanos,
    mutex: Mutex,
    condition: Condition,
    /// The thread that asked for the lock, if it is not back asleep by the time that the holder signals.
    still_awake: Option<usize>,
    /// Threads that dropped it on request, and wait for somebody to take it.
    handing_over: VecDeque<usize>,
}

impl SimGil {
    pub fn new(plan: &Plan) -> Self {
        Self {
            protocol: Protocol::default(),
            counter: UsageCounter::new(plan.window),
            interval: plan.workload.gil.unwrap_or(0),
            mutex: Mutex::default(),
            condition: Condition::default(),
            still_awake: None,
            handing_over: VecDeque::new(),
        }
    }

    #[inline]
    pub fn wanted_from(&self, thread: &Thread) -> bool {
        self.protocol.drop_requested() && thread.actor.as_ref().is_some_and(Actor::holds_lock)
    }

    pub fn waiting(&self) -> u64 {
        self.counter.waiting()
    }

    pub fn close(&mut self, now: Nanos, record: &mut Record) {
        record.add_lock_usage(self.counter.close(now));
    }
}

impl World<'_> {
    fn gil(&mut self, thread: usize) -> &mut SimGil {
        &mut self.processes[self.threads[thread].process].gil
    }

    /// `work` is what the thread was computing, if it drops the lock on request.
    pub(super) fn use_lock(&mut self, cpu: usize, thread: usize, step: LockStep, work: Option<Work>) {
        self.threads[thread].activity = Activity::AtLock(step, work);
        match step {
            LockStep::Take { .. } | LockStep::Drop if self.gil(thread).mutex.held => {
                self.gil(thread).mutex.sleepers.push_back(thread);
                self.block(cpu, false);
            }
            LockStep::Take { ticket, timed_out } => self.try_to_take(cpu, thread, ticket, timed_out),
            LockStep::Wait { ticket, generation, until, timed_out } => {
                let condition = &mut self.gil(thread).condition;
                if !timed_out && !condition.take_signal(generation) {
                    condition.sleep_again(thread, generation);
                    return self.sleep_until(cpu, thread, until);
                }
                if timed_out && condition.cancel(generation) {
                    self.signal(cpu, thread);
                }
                self.go_on_with(thread, LockStep::Take { ticket: Some(ticket), timed_out });
            }
            LockStep::Asked { ticket, generation, until } => {
                self.begin_lock_wait(cpu, thread, ticket, generation, until);
            }
            LockStep::Taken => {
                self.unlock(cpu, thread);
                let state = &mut self.threads[thread];
                state.activity = work.map_or(Activity::NextStep, Activity::Computing);
                if let (Some(_), Some(actor)) = (work, &mut state.actor) {
                    self.groups[state.group as usize]
                        .record
                        .regained_lock(&mut actor.progress, self.clock.now());
                }
            }
            LockStep::Drop => self.release(cpu, thread, work.is_some()),
            LockStep::Dropped => {
                self.unlock(cpu, thread);
                self.go_on_with(thread, LockStep::HandOver);
            }
            LockStep::HandOver => {
                self.threads[thread].activity =
                    if work.is_some() { Activity::AtLock(LockStep::TAKE, work) } else { Activity::NextStep };
                let gil = self.gil(thread);
                if gil.protocol.drop_requested() && gil.protocol.must_hand_over(thread) {
                    gil.handing_over.push_back(thread);
                    self.block(cpu, false);
                }
            }
        }
    }

    fn go_on_with(&mut self, thread: usize, next: LockStep) {
        if let Activity::AtLock(step, _) = &mut self.threads[thread].activity {
            *step = next;
        }
    }

    fn unlock(&mut self, cpu: usize, thread: usize) {
        let mutex = &mut self.gil(thread).mutex;
        mutex.held = false;
        if let Some(sleeper) = mutex.sleepers.pop_front() {
            self.wake_from(cpu, sleeper);
        }
    }

    fn begin_lock_wait(&mut self, cpu: usize, thread: usize, ticket: u64, generation: u64, until: Nanos) {
        self.go_on_with(thread, LockStep::Wait { ticket, generation, until, timed_out: false });
        self.unlock(cpu, thread);
        self.sleep_until(cpu, thread, until);
    }

    fn try_to_take(&mut self, cpu: usize, thread: usize, ticket: Option<u64>, timed_out: bool) {
        let now = self.clock.now();
        let gil = self.gil(thread);
        let asks = timed_out && ticket.is_some_and(|ticket| gil.protocol.timed_out(ticket));
        if asks {
            gil.counter.requested(thread);
        }
        let collides = asks && self.ask_holder(thread);
        let gil = self.gil(thread);
        if gil.protocol.is_held() {
            if ticket.is_none() {
                gil.counter.began_waiting(now);
            }
            let (ticket, generation, until) =
                (gil.protocol.ticket(), gil.condition.wait(thread), now + gil.interval);
            if collides {
                // The holder goes to sleep on the mutex first, and the kernel charges it then.
                self.gil(thread).mutex.held = true;
                self.pay(cpu, self.machine.costs.switch);
                return self.go_on_with(thread, LockStep::Asked { ticket, generation, until });
            }
            return self.begin_lock_wait(cpu, thread, ticket, generation, until);
        }
        gil.protocol.take(thread);
        gil.counter.taken(thread, ticket.map(|_| timed_out), now);
        if let Some(released) = gil.handing_over.pop_front() {
            gil.mutex.held = true;
            self.wake_from(cpu, released);
        }
        self.go_on_with(thread, LockStep::Taken);
    }

    /// A holder that is computing on another CPU drops the lock at once. Either it collides with the asking
    /// thread at the mutex, which this returns, or it signals before that thread is back asleep.
    fn ask_holder(&mut self, requester: usize) -> bool {
        let holder = self.gil(requester).protocol.last_holder();
        let cpu = self.threads[holder].cpu;
        if self.cpus.current(cpu) != Some(holder) {
            return false;
        }
        self.progress(cpu);
        if !matches!(self.threads[holder].activity, Activity::Computing(_)) {
            return false;
        }
        // It takes about as long as a switch to get there, so another waiter that woke with this one may be ahead.
        self.threads[holder].overhead += self.random.random_range(0..=2 * self.machine.costs.switch);
        // On a cold CPU the asking thread is too slow.
        let wins = !self.cpus.warmth(self.threads[requester].cpu).woke_cold()
            && self.random.random_bool(self.machine.costs.requester_wins);
        if wins {
            self.gil(requester).still_awake = Some(requester);
        }
        !wins
    }

    fn release(&mut self, cpu: usize, thread: usize, on_request: bool) {
        let (state, now) = (&mut self.threads[thread], self.clock.now());
        if let Some(actor) = state.actor.as_mut().filter(|_| on_request) {
            self.groups[state.group as usize].record.lost_lock(&mut actor.progress, now);
        }
        state.overhead += self.machine.costs.request;
        let gil = self.gil(thread);
        gil.protocol.release();
        gil.counter.released(now);
        if self.signal(cpu, thread) {
            self.gil(thread).mutex.held = true;
        }
        self.go_on_with(thread, LockStep::Dropped);
    }

    /// Whether that took a system call. A waiter that is still awake takes the signal, and the one
    /// that the kernel wakes then finds none.
    fn signal(&mut self, cpu: usize, thread: usize) -> bool {
        let gil = self.gil(thread);
        let awake = gil.still_awake.take();
        if !gil.condition.signal() {
            return false;
        }

        if let Some(awake) = awake
            && let Activity::AtLock(LockStep::Wait { ticket, generation, timed_out: false, .. }, _) =
                self.threads[awake].activity
            && self.gil(thread).condition.take_signal(generation)
        {
            // It gets as far as the mutex.
            let gil = self.gil(thread);
            gil.condition.rouse(awake, generation);
            gil.mutex.sleepers.push_back(awake);
            self.threads[awake].stamp += 1;

            self.go_on_with(awake, LockStep::Take { ticket: Some(ticket), timed_out: false });
        }
        if let Some(waiter) = self.gil(thread).condition.first_asleep() {
            self.wake_from(cpu, waiter);
        }
        true
    }

    /// If the thread is in the lock's timed wait, that has run out.
    pub(super) fn time_out_lock_wait(&mut self, thread: usize) {
        if let Activity::AtLock(LockStep::Wait { generation, timed_out, .. }, _) =
            &mut self.threads[thread].activity
        {
            *timed_out = true;
            let generation = *generation;
            self.threads[thread].overhead += self.machine.costs.futex;
            self.gil(thread).condition.rouse(thread, generation);
        }
    }
}
