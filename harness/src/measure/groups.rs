//! The groups of one trial.

use std::time::Duration;

use anyhow::{Context, Result};
use throttlelab_cgroup::{Counters, Group, Limits};
use throttlelab_model::{Bandwidth, Scenario};
use throttlelab_workloads::time::Nanos;

use super::Lab;

pub fn limits(scenario: &Scenario, bandwidth: Bandwidth) -> Limits {
    Limits {
        quota: bandwidth.quota.map(Duration::from_nanos),
        period: Duration::from_nanos(bandwidth.period),
        burst: Duration::from_nanos(bandwidth.burst),
        weight: scenario.weight,
        cpus: scenario.plan.cpus.iter().copied().collect(),
    }
}

/// Companions have their own, so that their CPU time is not taken for noise.
pub struct Groups {
    /// The measured group's parent, where that has a quota. Removing it, which comes first, removes both.
    pod: Option<Group>,
    pub measured: Group,
    /// For the convoy's client, or a program's load.
    pub client: Option<Group>,
    pub neighbour: Option<Group>,
}

impl Groups {
    /// The measured group has no quota yet.
    pub fn create(lab: &Lab, scenario: &Scenario, with_client: bool) -> Result<Self> {
        let unlimited =
            limits(scenario, Bandwidth { period: scenario.bandwidth.period, ..Bandwidth::default() });
        let sibling = |cpus: &[usize], weight, quota: Option<Nanos>| {
            let (cpus, quota) = (cpus.iter().copied().collect(), quota.map(Duration::from_nanos));
            lab.site.create(&Limits { quota, weight, cpus, ..unlimited.clone() })
        };
        let outer = lab.site.create(&unlimited)?;
        let (measured, pod) =
            if scenario.pod.is_some() { (outer.nest(&unlimited)?, Some(outer)) } else { (outer, None) };
        Ok(Self {
            pod,
            measured,
            client: with_client
                .then(|| sibling(&scenario.client_cpus, Scenario::DEFAULT_WEIGHT, None))
                .transpose()?,
            neighbour: scenario
                .neighbour
                .as_ref()
                .map(|n| sibling(&n.cpus, n.weight, n.quota))
                .transpose()?,
        })
    }

    pub fn client(&self) -> Result<&Group> {
        self.client.as_ref().context("the trial has no group for a client")
    }

    /// Gives the measured group and its pod the quota that `pick` takes from the limit of each.
    fn set_quotas(&self, scenario: &Scenario, pick: fn(&Bandwidth) -> Option<Nanos>) -> Result<()> {
        let set = |group: &Group, limit: &Bandwidth| {
            group.set_quota(pick(limit).map(Duration::from_nanos), Duration::from_nanos(limit.burst))
        };
        let Some((pod, pod_limit)) = self.pod.as_ref().zip(scenario.pod.as_ref()) else {
            return Ok(set(&self.measured, &scenario.bandwidth)?);
        };
        // cgroup v1 never lets a child have more than its parent.
        if pick(pod_limit).unwrap_or(Nanos::MAX) >= pod_limit.quota.unwrap_or(Nanos::MAX) {
            Ok(set(pod, pod_limit).and_then(|()| set(&self.measured, &scenario.bandwidth))?)
        } else {
            Ok(set(&self.measured, &scenario.bandwidth).and_then(|()| set(pod, pod_limit))?)
        }
    }

    pub fn apply_limit(&self, scenario: &Scenario) -> Result<()> {
        self.start_quotas(scenario, |_, period| period)
    }

    /// For a program that is timed from now. Its elapsed time jumps by a stall wherever its work outgrows
    /// a quota. With the first refill anywhere within one quota, no amount of work sits on such a jump
    /// in most trials, and the mean grows evenly with the work.
    pub fn apply_limit_to_timed(&self, scenario: &Scenario) -> Result<()> {
        self.start_quotas(scenario, Nanos::min)
    }

    /// `latest_refill` gets a quota and its period.
    fn start_quotas(&self, scenario: &Scenario, latest_refill: fn(Nanos, Nanos) -> Nanos) -> Result<()> {
        let Some([own, pods]) = scenario.phases else {
            return self.set_quotas(scenario, |limit| limit.quota);
        };
        let pod = self.pod.as_ref().zip(scenario.pod).map(|(group, limit)| (group, limit, pods));
        for (group, limit, share) in pod.into_iter().chain([(&self.measured, scenario.bandwidth, own)]) {
            let Some(quota) = limit.quota else { continue };
            let first_refill = Duration::from_nanos(latest_refill(quota, limit.period)).mul_f64(share);
            group.set_quota_in_phase(
                Duration::from_nanos(quota),
                Duration::from_nanos(limit.burst),
                first_refill,
            )?;
        }
        Ok(())
    }

    pub fn change_limit(&self, scenario: &Scenario) -> Result<()> {
        self.set_quotas(scenario, |limit| limit.change.map_or(limit.quota, |(_, quota)| quota))
    }

    pub fn lift_limit(&self, scenario: &Scenario) -> Result<()> {
        self.set_quotas(scenario, |_| None)
    }

    /// The measured group's own, and its pod's.
    pub fn counters(&self) -> Result<(Counters, Option<Counters>)> {
        Ok((self.measured.counters()?, self.pod.as_ref().map(Group::counters).transpose()?))
    }

    pub fn remove(self) -> Result<()> {
        let all = self.pod.into_iter().chain([self.measured]).chain(self.client).chain(self.neighbour);
        Ok(all.into_iter().try_for_each(Group::remove)?)
    }
}

/// What a group's counters grew by, with the throttling of its pod's quota too.
pub fn with_pod(own: Counters, pod: Option<Counters>) -> Counters {
    let Some(pod) = pod else { return own };
    Counters {
        nr_periods: own.nr_periods.max(pod.nr_periods),
        nr_throttled: own.nr_throttled.max(pod.nr_throttled),
        // Without cpu.stat.local, a stall that both quotas cause counts twice.
        throttled: own.throttled_local.or(own.throttled.zip(pod.throttled).map(|(own, pod)| own + pod)),
        ..own
    }
}
