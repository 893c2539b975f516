//! Reading the kernel's counters and the host's noise at both ends of a window.

use anyhow::Result;
use nix::time::ClockId;
use throttlelab_cgroup::{Counters, CpuSet};
use throttlelab_model::{Accounts, Bandwidth, Machine, Scenario};
use throttlelab_workloads::native::clock;
use throttlelab_workloads::native::worker::GRACE;
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos, millis, nanos, seconds};

use super::Readings;
use super::groups::{Groups, with_pod};
use crate::store::Reading;
use crate::watch::cpu_times;

/// `/proc/stat` counts in these steps, on each CPU.
const RESOLUTION: Nanos = 10 * MILLISECOND;
/// The shares of the trial's CPUs that others may take before it counts as disturbed.
const MOST_OUTSIDE: f64 = 0.05;
const MOST_STEAL: f64 = 0.03;

/// Around a switch, two CPUs may each go in and out of idle. The kernel counts that as neither idle time nor anybody's usage.
const IDLE_LOOP: Nanos = 5 * MICROSECOND;

pub struct Snapshot {
    pub at: Nanos,
    measured: Counters,
    pod: Option<Counters>,
    outside_quota: Nanos,
    neighbour: Option<Nanos>,
    idle: Nanos,
    steal: Nanos,
    supervisor: Nanos,
}

/// What happened between two snapshots.
pub struct WindowReadings {
    pub accounts: Accounts,
    pub readings: Readings,
    pub disturbance: Option<String>,
}

impl WindowReadings {
    /// They count as disturbed if they were not taken at the window's two ends.
    pub fn check_on_time(&mut self, before: &Snapshot, start: Nanos, end: Nanos) {
        let late = (before.at - start).max(before.at + self.accounts.elapsed - end);
        if late > GRACE {
            self.disturbance.get_or_insert(format!("the counters were read {:.0} ms late", millis(late)));
        }
    }
}

impl Snapshot {
    pub fn take(groups: &Groups, cpus: &CpuSet) -> Result<Self> {
        let (at, (measured, pod)) = (clock::now(), groups.counters()?);
        let usage = |group: &Option<throttlelab_cgroup::Group>| -> Result<_> {
            Ok(group
                .as_ref()
                .map(|group| group.counters())
                .transpose()?
                .and_then(|counters| counters.usage)
                .map(nanos))
        };
        let (mut idle, mut steal) = (0, 0);
        for time in cpu_times(cpus)? {
            idle += (time.idle_ms() + time.iowait_ms().unwrap_or(0)) * MILLISECOND;
            steal += time.steal_ms().unwrap_or(0) * MILLISECOND;
        }
        Ok(Self {
            at,
            measured,
            pod,
            outside_quota: usage(&groups.client)?.unwrap_or(0),
            neighbour: usage(&groups.neighbour)?,
            idle,
            steal,
            supervisor: nanos(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into()),
        })
    }

    /// `switches` are the measured workers' own in between, where they are known.
    pub fn since(&self, earlier: &Self, cpus: usize, switches: u64) -> WindowReadings {
        let pod = self.pod.zip(earlier.pod).map(|(now, then)| now.since(&then));
        let (counters, elapsed) =
            (with_pod(self.measured.since(&earlier.measured), pod), self.at - earlier.at);
        let accounts = Accounts {
            elapsed,
            usage: counters.usage.map(nanos),
            periods: counters.nr_periods,
            throttled_periods: counters.nr_throttled,
            throttled: counters.throttled.map(nanos),
            pressure_some: counters.pressure_some.map(nanos),
            pressure_full: counters.pressure_full.map(nanos),
            neighbour_usage: self.neighbour.zip(earlier.neighbour).map(|(after, before)| after - before),
            resident: None,
            reserved: None,
        };
        let cores = |time: Nanos| seconds(time) / seconds(elapsed);
        let steal = self.steal.saturating_sub(earlier.steal);
        let companions = self.outside_quota - earlier.outside_quota + accounts.neighbour_usage.unwrap_or(0);
        let idle = self.idle.saturating_sub(earlier.idle);
        let explained = idle + idle.min(switches * IDLE_LOOP) + steal + companions;
        let outside = accounts.usage.map(|usage| (cpus as Nanos * elapsed).saturating_sub(explained + usage));
        let micros = |time: Option<Nanos>| time.map(|time| (time / MICROSECOND) as f64);
        let readings = [
            (Reading::WindowUsec, micros(Some(elapsed))),
            (Reading::UsageUsec, micros(accounts.usage)),
            (Reading::NrPeriods, counters.nr_periods.map(|count| count as f64)),
            (Reading::NrThrottled, counters.nr_throttled.map(|count| count as f64)),
            (Reading::ThrottledUsec, micros(accounts.throttled)),
            (Reading::NrBursts, counters.nr_bursts.map(|count| count as f64)),
            (Reading::BurstUsec, micros(counters.burst.map(nanos))),
            (Reading::PressureSomeUsec, micros(accounts.pressure_some)),
            (Reading::PressureFullUsec, micros(accounts.pressure_full)),
            (Reading::StealCores, Some(cores(steal))),
            (Reading::OutsideCores, outside.map(cores)),
            (Reading::SupervisorCores, Some(cores(self.supervisor - earlier.supervisor))),
        ];
        let exceeds = |time: Nanos, share: f64| cores(time) > cpus as f64 * (share + cores(RESOLUTION));
        let disturbance = match outside {
            Some(outside) if exceeds(outside, MOST_OUTSIDE) => {
                Some(format!("others used {:.2} cores", cores(outside)))
            }
            _ => exceeds(steal, MOST_STEAL).then(|| format!("the hypervisor took {:.2} cores", cores(steal))),
        };
        let readings = readings.into_iter().filter_map(|(reading, value)| Some((reading, value?))).collect();
        WindowReadings { accounts, readings, disturbance }
    }
}

/// A kernel may accept a quota and not enforce it: under a sched_ext scheduler, or a real-time policy.
pub fn unenforced_quota(scenario: &Scenario, machine: &Machine, readings: &Readings) -> Option<String> {
    let Bandwidth { quota, period, burst, change } =
        scenario.pod.filter(|_| scenario.bandwidth.quota.is_none()).unwrap_or(scenario.bandwidth);
    let quota = quota?.max(change.map_or(quota, |(_, quota)| quota)?);
    let time = |reading| readings.get(&reading).map(|&micros| micros as Nanos * MICROSECOND);
    let (elapsed, usage) = (time(Reading::WindowUsec)?, time(Reading::UsageUsec)?);
    // The pool may be full at the start, and a write refills it. Each CPU has its slice, and is noticed at a tick.
    let refills = elapsed / period + 2 + Nanos::from(change.is_some());
    let allowed =
        refills * quota + burst + scenario.plan.cpus.len() as Nanos * (machine.tick + machine.slice);
    // A long system call overruns too, but then the kernel throttles the group to repay it.
    let throttled = readings.get(&Reading::NrThrottled).is_some_and(|&periods| periods > 0.0);
    (usage > if throttled { allowed * 3 / 2 + 100 * MILLISECOND } else { allowed }).then(|| {
        format!(
            "the limit was not enforced: it used {:.2} cores under a limit of {:.2}. Quotas bind only the normal scheduling policy and scheduler",
            usage as f64 / elapsed as f64,
            quota as f64 / period as f64
        )
    })
}
