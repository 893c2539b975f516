//! CFS bandwidth control: a global pool, and a signed balance on each CPU.

use std::collections::VecDeque;

use throttlelab_workloads::time::{MILLISECOND, Nanos};

use super::clock::{EventClock, SimEvent};
use crate::Bandwidth;

/// What a CPU keeps when the group's last task leaves it.
const KEPT: i64 = MILLISECOND as i64;
const SLACK_DELAY: Nanos = 5 * MILLISECOND;
/// Slack is not handed out this close to a refill.
const NEAR_REFILL: Nanos = 2 * MILLISECOND;

#[derive(Clone, Default)]
struct CpuBalance {
    /// Negative is debt. Neither debt nor credit expires.
    balance: i64,
    throttled: bool,
}

#[derive(Default)]
pub struct QuotaPool {
    index: u32,
    limit: Bandwidth,
    slice: i64,
    runtime: i64,
    locals: Vec<CpuBalance>,
    /// Throttled CPUs, served in this order.
    waiting: VecDeque<usize>,
    next_refill: Nanos,
    timer_running: bool,
    idle: bool,
    slack_pending: bool,
    periods: u64,
    throttled_periods: u64,
}

impl QuotaPool {
    pub fn new(index: usize, limit: Bandwidth, slice: Nanos, cpus: usize, first_refill: Nanos) -> Self {
        let locals = vec![CpuBalance::default(); cpus];
        Self {
            index: index as u32,
            limit,
            slice: slice as i64,
            locals,
            next_refill: first_refill,
            ..Self::default()
        }
    }

    fn is_limited(&self) -> bool {
        self.limit.quota.is_some()
    }

    pub fn limit(&self) -> Bandwidth {
        self.limit
    }

    #[inline]
    pub fn is_throttled(&self, cpu: usize) -> bool {
        self.locals[cpu].throttled
    }

    /// How long the group can run on this CPU before it must draw, if it has a limit.
    pub fn balance(&self, cpu: usize) -> Option<Nanos> {
        self.is_limited().then(|| self.locals[cpu].balance.max(0) as Nanos)
    }

    /// A write to `cpu.max`: it refills the pool, forgives debt, and returns the CPUs that it frees.
    pub fn set_quota(&mut self, quota: Option<Nanos>, clock: &mut EventClock) -> Vec<usize> {
        self.limit.quota = quota;
        // The burst takes a write of its own, and each write adds a quota.
        self.refill();
        self.refill();
        self.start_timer(clock);
        self.locals.iter_mut().for_each(|local| local.balance = 1);
        let freed: Vec<usize> = self.waiting.drain(..).collect();
        freed.iter().for_each(|&cpu| self.locals[cpu].throttled = false);
        freed
    }

    fn refill(&mut self) {
        let quota = self.limit.quota.unwrap_or(0) as i64;
        self.runtime = (self.runtime + quota).min(quota + self.limit.burst as i64);
    }

    /// Refills stay on their grid, also after the timer has stopped.
    fn start_timer(&mut self, clock: &mut EventClock) {
        if self.is_limited() && !std::mem::replace(&mut self.timer_running, true) {
            self.next_refill +=
                (clock.now() + 1).saturating_sub(self.next_refill).next_multiple_of(self.limit.period);
            clock.add(self.next_refill, SimEvent::Period(self.index));
        }
    }

    /// Takes run time off a CPU's balance, draws if that empties it, and says whether it may go on.
    #[inline]
    pub fn charge(&mut self, cpu: usize, used: Nanos, whole_slice: bool, clock: &mut EventClock) -> bool {
        if !self.is_limited() {
            return true;
        }
        let local = &mut self.locals[cpu];
        local.balance -= used as i64;
        if local.balance <= 0 && !local.throttled {
            let drawn = self.runtime.min(if whole_slice { self.slice } else { 1 } - local.balance);
            self.runtime -= drawn;
            local.balance += drawn;
            self.idle &= drawn == 0;
            if local.balance <= 0 {
                local.throttled = true;
                self.waiting.push_back(cpu);
            }
            self.start_timer(clock);
        }
        !self.locals[cpu].throttled
    }

    /// The group's last task has left this CPU.
    pub fn return_slack(&mut self, cpu: usize, clock: &mut EventClock) {
        let slack = self.locals[cpu].balance - KEPT;
        if slack > 0 && self.is_limited() {
            self.locals[cpu].balance = KEPT;
            self.runtime += slack;
            let due = clock.now() + SLACK_DELAY;
            if self.has_slack(due)
                && !self.waiting.is_empty()
                && !std::mem::replace(&mut self.slack_pending, true)
            {
                clock.add(due, SimEvent::Slack(self.index));
            }
        }
    }

    /// Whether there is enough slack, early enough, to hand out.
    fn has_slack(&self, at: Nanos) -> bool {
        self.runtime > self.slice && at + NEAR_REFILL <= self.next_refill
    }

    pub fn slack_timer(&mut self, now: Nanos) -> bool {
        self.slack_pending = false;
        self.has_slack(now)
    }

    pub fn period_timer(&mut self, clock: &mut EventClock) {
        let throttled = !self.waiting.is_empty();
        if self.is_limited() && clock.window().bin_of(clock.now()).is_some() {
            self.periods += 1;
            self.throttled_periods += u64::from(throttled);
        }
        self.refill();
        self.timer_running = false;
        if throttled || !std::mem::replace(&mut self.idle, true) {
            self.start_timer(clock);
        }
    }

    /// Pays the longest waiting CPU its debt and 1 ns. If the pool covers that, the CPU is free.
    pub fn release_next(&mut self) -> Option<usize> {
        let cpu = *self.waiting.front()?;
        let paid = self.runtime.min(1 - self.locals[cpu].balance);
        self.runtime -= paid;
        self.locals[cpu].balance += paid;
        if self.locals[cpu].balance <= 0 {
            return None;
        }
        self.locals[cpu].throttled = false;
        self.waiting.pop_front()
    }

    /// `nr_periods` and `nr_throttled`.
    pub fn periods(&self) -> (u64, u64) {
        (self.periods, self.throttled_periods)
    }

    /// An instant at which it is refilled.
    pub fn refill_instant(&self) -> Option<Nanos> {
        self.is_limited().then_some(self.next_refill)
    }
}
