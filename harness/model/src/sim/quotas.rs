//! All the quotas of a trial. A group runs on a CPU only while each of its pools lets it.

use std::ops::Range;

use rand::Rng;
use throttlelab_workloads::time::{MILLISECOND, Nanos};

use super::clock::EventClock;
use super::quota::QuotaPool;
use super::{GROUPS, GroupId};
use crate::{Accounts, Bandwidth, Machine, Scenario};

const DEFAULT_PERIOD: Nanos = 100 * MILLISECOND;

/// A group's threads that wait to be let back on one CPU.
#[derive(Clone, Default)]
struct Stopped {
    threads: Vec<usize>,
    /// When the first stopped: `throttled_usec` counts from then.
    since: Option<Nanos>,
}

pub struct Quotas {
    /// The measured group's, its pod's, and the neighbour's, as far as they exist.
    pools: Vec<QuotaPool>,
    of_group: [Range<usize>; GROUPS],
    stopped: [Vec<Stopped>; GROUPS],
    /// The measured group's stalls, whichever quota caused them.
    throttled: Nanos,
}

impl Quotas {
    pub fn new(
        scenario: &Scenario,
        machine: &Machine,
        first_refill: Nanos,
        random: &mut impl Rng,
        clock: &mut EventClock,
        cpus: usize,
    ) -> Self {
        let period = scenario.bandwidth.period;
        let neighbour = scenario.neighbour.as_ref().and_then(|neighbour| neighbour.quota);
        let neighbour =
            neighbour.map(|quota| Bandwidth { quota: Some(quota), period, ..Bandwidth::default() });
        let mut pools = Vec::new();
        for (index, limit) in
            [scenario.bandwidth].into_iter().chain(scenario.pod).chain(neighbour).enumerate()
        {
            let refill = if index == 0 || !machine.kernel.offsets_periods() {
                first_refill
            } else if period <= DEFAULT_PERIOD {
                random.random_range(0..period)
            } else {
                // Each offset is drawn when its group is made, and so within the default period.
                let [own, measured] = [(); 2].map(|()| random.random_range(0..DEFAULT_PERIOD));
                (first_refill + period + own - measured) % period
            };
            pools.push(QuotaPool::new(index, limit, machine.slice, cpus, refill));
            pools[index].set_quota(limit.quota, clock);
        }
        let measured = 1 + usize::from(scenario.pod.is_some());
        Self {
            of_group: [0..measured, 0..0, measured..pools.len()],
            stopped: std::array::from_fn(|_| vec![Stopped::default(); cpus]),
            pools,
            throttled: 0,
        }
    }

    #[inline]
    fn of(&self, group: GroupId) -> &[QuotaPool] {
        &self.pools[self.of_group[group as usize].clone()]
    }

    #[inline]
    fn of_mut(&mut self, group: GroupId) -> &mut [QuotaPool] {
        &mut self.pools[self.of_group[group as usize].clone()]
    }

    pub fn pool(&mut self, index: u32) -> &mut QuotaPool {
        &mut self.pools[index as usize]
    }

    pub fn group_of(&self, pool: u32) -> GroupId {
        let is_measured = self.of_group[GroupId::Measured as usize].contains(&(pool as usize));
        if is_measured { GroupId::Measured } else { GroupId::Neighbour }
    }

    #[inline]
    pub fn is_throttled(&self, group: GroupId, cpu: usize) -> bool {
        self.of(group).iter().any(|pool| pool.is_throttled(cpu))
    }

    #[inline]
    pub fn throttled_groups(&self, cpu: usize) -> [bool; GROUPS] {
        [self.is_throttled(GroupId::Measured, cpu), false, self.is_throttled(GroupId::Neighbour, cpu)]
    }

    /// How long the group can run on this CPU before it must draw, if it has a limit.
    #[inline]
    pub fn balance(&self, group: GroupId, cpu: usize) -> Option<Nanos> {
        self.of(group).iter().filter_map(|pool| pool.balance(cpu)).min()
    }

    /// Charges every pool of the group, and says whether it may go on.
    #[inline]
    pub fn charge(
        &mut self,
        group: GroupId,
        cpu: usize,
        used: Nanos,
        whole_slice: bool,
        clock: &mut EventClock,
    ) -> bool {
        let mut may_run = true;
        for pool in self.of_mut(group) {
            may_run &= pool.charge(cpu, used, whole_slice, clock);
        }
        may_run
    }

    /// The group's last task has left this CPU.
    #[inline]
    pub fn return_slack(&mut self, group: GroupId, cpu: usize, clock: &mut EventClock) {
        self.of_mut(group).iter_mut().for_each(|pool| pool.return_slack(cpu, clock));
    }

    /// Applies the measured group's new limits, and returns the CPUs that this frees.
    pub fn change(&mut self, clock: &mut EventClock) -> Vec<usize> {
        let mut freed = Vec::new();
        for pool in self.of_mut(GroupId::Measured) {
            if let Some((_, quota)) = pool.limit().change {
                freed.extend(pool.set_quota(quota, clock));
            }
        }
        freed
    }

    pub fn begin_stall(&mut self, group: GroupId, cpu: usize, now: Nanos) {
        self.stopped[group as usize][cpu].since.get_or_insert(now);
    }

    pub fn stop_thread(&mut self, group: GroupId, cpu: usize, thread: usize, now: Nanos) {
        self.begin_stall(group, cpu, now);
        self.stopped[group as usize][cpu].threads.push(thread);
    }

    pub fn end_stall(&mut self, group: GroupId, cpu: usize, clock: &EventClock) {
        if let (Some(since), GroupId::Measured) = (self.stopped[group as usize][cpu].since.take(), group) {
            self.throttled += clock.window().overlap(since, clock.now());
        }
    }

    pub fn take_stopped(&mut self, group: GroupId, cpu: usize) -> Option<usize> {
        self.stopped[group as usize][cpu].threads.pop()
    }

    /// What the counters say of the measured group's throttling, and an instant of its refill.
    pub fn close(mut self, clock: &EventClock) -> (Accounts, Option<Nanos>) {
        (0..self.stopped[0].len()).for_each(|cpu| self.end_stall(GroupId::Measured, cpu, clock));
        let periods = || self.of(GroupId::Measured).iter().map(QuotaPool::periods);
        let accounts = Accounts {
            periods: periods().map(|(all, _)| all).max(),
            throttled_periods: periods().map(|(_, throttled)| throttled).max(),
            throttled: Some(self.throttled),
            ..Accounts::default()
        };
        (accounts, self.pools[0].refill_instant())
    }
}
