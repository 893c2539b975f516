//! CFS bandwidth control: a global pool, and a signed balance on each CPU.

use std::collections::VecDeque;

use throttlelab_workloads::time::{MILLISECOND, Nanos, Window};

use super::agenda::{Agenda, Timer};
use crate::Bandwidth;

/// What a CPU keeps when the group's last task leaves it.
const KEPT: i64 = MILLISECOND as i64;
const SLACK_DELAY: Nanos = 5 * MILLISECOND;
/// Slack is not handed out this close to a refill.
const NEAR_REFILL: Nanos = 2 * MILLISECOND;

#[derive(Clone, Copy, Default)]
pub struct Local {
    /// Negative is debt. Neither debt nor credit expires.
    pub balance: i64,
    pub throttled: bool,
    /// When the first task stopped here: `throttled_usec` counts from then.
    stalled_since: Option<Nanos>,
}

pub struct Pool {
    limit: Bandwidth,
    slice: i64,
    window: Window,
    runtime: i64,
    pub locals: Vec<Local>,
    /// Throttled CPUs, served in this order.
    waiting: VecDeque<usize>,
    pub next_refill: Nanos,
    timer_running: bool,
    idle: bool,
    slack_pending: bool,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled: Nanos,
}

impl Pool {
    pub fn new(limit: Bandwidth, slice: Nanos, cpus: usize, window: Window, first_refill: Nanos) -> Self {
        Self {
            limit,
            slice: slice as i64,
            window,
            runtime: 0,
            locals: vec![Local::default(); cpus],
            waiting: VecDeque::new(),
            next_refill: first_refill,
            timer_running: false,
            idle: false,
            slack_pending: false,
            periods: 0,
            throttled_periods: 0,
            throttled: 0,
        }
    }

    pub fn is_limited(&self) -> bool {
        self.limit.quota.is_some()
    }

    /// A write to `cpu.max`: it refills the pool, forgives debt, and returns the CPUs that it frees.
    pub fn set_quota(&mut self, quota: Option<Nanos>, now: Nanos, agenda: &mut Agenda) -> Vec<usize> {
        self.limit.quota = quota;
        self.refill();
        self.start_timer(now, agenda);
        self.locals.iter_mut().for_each(|local| local.balance = 1);
        let freed: Vec<usize> = self.waiting.drain(..).collect();
        freed.iter().for_each(|&cpu| self.unthrottle(cpu, now));
        freed
    }

    fn refill(&mut self) {
        let quota = self.limit.quota.unwrap_or(0) as i64;
        self.runtime = (self.runtime + quota).min(quota + self.limit.burst as i64);
    }

    /// Refills stay on their grid, also after the timer has stopped.
    fn start_timer(&mut self, now: Nanos, agenda: &mut Agenda) {
        if self.is_limited() && !std::mem::replace(&mut self.timer_running, true) {
            self.next_refill +=
                (now + 1).saturating_sub(self.next_refill).next_multiple_of(self.limit.period);
            agenda.add(self.next_refill, Timer::Period);
        }
    }

    /// Takes run time off a CPU's balance, draws if that empties it, and says whether it may go on.
    #[inline]
    pub fn charge(
        &mut self,
        cpu: usize,
        used: Nanos,
        whole_slice: bool,
        now: Nanos,
        agenda: &mut Agenda,
    ) -> bool {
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
            self.start_timer(now, agenda);
        }
        !self.locals[cpu].throttled
    }

    pub fn task_stopped(&mut self, cpu: usize, now: Nanos) {
        self.locals[cpu].stalled_since.get_or_insert(now);
    }

    /// The group's last task has left this CPU.
    pub fn return_slack(&mut self, cpu: usize, now: Nanos, agenda: &mut Agenda) {
        let slack = self.locals[cpu].balance - KEPT;
        if slack > 0 && self.is_limited() {
            self.locals[cpu].balance = KEPT;
            self.runtime += slack;
            let worth_it = self.runtime > self.slice && now + SLACK_DELAY + NEAR_REFILL <= self.next_refill;
            if worth_it && !self.waiting.is_empty() && !std::mem::replace(&mut self.slack_pending, true) {
                agenda.add(now + SLACK_DELAY, Timer::Slack);
            }
        }
    }

    /// Whether there is enough slack, early enough, to hand out.
    pub fn slack_timer(&mut self, now: Nanos) -> bool {
        self.slack_pending = false;
        self.runtime > self.slice && now + NEAR_REFILL <= self.next_refill
    }

    pub fn period_timer(&mut self, now: Nanos, agenda: &mut Agenda) {
        let throttled = !self.waiting.is_empty();
        if self.is_limited() && self.window.bin_of(now).is_some() {
            self.periods += 1;
            self.throttled_periods += u64::from(throttled);
        }
        self.refill();
        self.timer_running = false;
        if throttled || !std::mem::replace(&mut self.idle, true) {
            self.start_timer(now, agenda);
        }
    }

    /// Pays the longest waiting CPU its debt and 1 ns. If the pool covers that, the CPU is free.
    pub fn release_next(&mut self, now: Nanos) -> Option<usize> {
        let cpu = *self.waiting.front()?;
        let paid = self.runtime.min(1 - self.locals[cpu].balance);
        self.runtime -= paid;
        self.locals[cpu].balance += paid;
        (self.locals[cpu].balance > 0).then(|| {
            self.waiting.pop_front();
            self.unthrottle(cpu, now);
            cpu
        })
    }

    pub fn unthrottle(&mut self, cpu: usize, now: Nanos) {
        self.locals[cpu].throttled = false;
        if let Some(since) = self.locals[cpu].stalled_since.take() {
            self.throttled += self.window.overlap(since, now);
        }
    }
}
