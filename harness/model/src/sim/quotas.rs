//! All the quotas of a trial. A group runs on a CPU only while each of its pools lets it.

use std::ops::Range;

use rand::{Rng, RngExt};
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

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;
    use throttlelab_workloads::time::{SECOND, Window};
    use throttlelab_workloads::{Kind, Plan, Workload};

    use super::*;
    use crate::{Costs, Kernel};

    /// On one CPU, with this limit on the group and on its pod.
    fn nested(limit: Bandwidth, kernel: Kernel, seed: u64) -> (Quotas, EventClock) {
        let plan = Plan::of(Workload::of(Kind::SPIN), Window::default(), vec![0]);
        let scenario = Scenario { bandwidth: limit, pod: Some(limit), ..Scenario::alone(plan, limit.period) };
        let (tick, slice, costs) = (Machine::DEFAULT_TICK, Machine::DEFAULT_SLICE, Costs::default());
        let machine = Machine { kernel, online_cpus: 1, tick, slice, hrtick: false, costs };
        let (mut clock, mut random) = (EventClock::new(1, Window::default()), Pcg64Mcg::seed_from_u64(seed));
        (Quotas::new(&scenario, &machine, limit.period / 2, &mut random, &mut clock, 1), clock)
    }

    #[test]
    fn a_new_group_has_a_quota_of_its_burst_saved() {
        for (burst_ms, usable_ms) in [(0, 50), (20, 70), (50, 100)] {
            let (quota, burst) = (Some(50 * MILLISECOND), burst_ms * MILLISECOND);
            let limit = Bandwidth { quota, period: DEFAULT_PERIOD, burst, change: None };
            let (mut quotas, mut clock) = nested(limit, Kernel(6, 12), 0);
            let may_run = |_: &u64| quotas.charge(GroupId::Measured, 0, MILLISECOND, true, &mut clock);
            assert_eq!((0..200).take_while(may_run).count(), usable_ms);
        }
    }

    #[test]
    fn refills_are_in_step_before_linux_6_5_and_later_under_100_ms_apart() {
        let limit = Bandwidth { quota: Some(SECOND / 2), period: SECOND, ..Bandwidth::default() };
        let widest_gap = |kernel| {
            let gap = |seed| {
                let pools = nested(limit, kernel, seed).0.pools;
                pools[0].refill_instant().unwrap().abs_diff(pools[1].refill_instant().unwrap())
            };
            (0..100).map(gap).max().unwrap()
        };
        assert_eq!(widest_gap(Kernel(6, 4)), 0);
        assert!((DEFAULT_PERIOD / 2..DEFAULT_PERIOD).contains(&widest_gap(Kernel(6, 5))));
    }
}
