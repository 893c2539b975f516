//! A diagnosis in words.

use super::causes::Cause;
use super::remedies::{Remedy, SettingPlace};
use super::verdict::{GENEROUS_LIMIT, Impact};
use crate::predict::recorded::LimitGain;
use crate::terminal::{count, figure, percent};
use crate::watch::Evidence;

/// From this share of time waiting for a CPU, something other than the limit is worth a look.
const CONTENDED: f64 = 0.2;
/// A limit that adds less than this to the p99 is as good as none.
const SLIGHT_DELAY_MS: f64 = 1.0;
const FETCH: &str = "Fetch the usage, the throttled time and the limit too. In the container:\n  \
    cd /sys/fs/cgroup && grep . cpu.max cpu.stat cpu.stat.local\n\
    or from Prometheus, unless it drops container_cpu_cfs_throttled_seconds_total:\n  \
    {__name__=~\"container_cpu_(cfs_.*|usage_seconds)_total|container_spec_cpu_(quota|period)\",pod=\"POD\"}";

impl Cause {
    pub fn wording(self) -> &'static str {
        match self {
            Self::NotThrottled => "not throttled",
            Self::Harmless => "brief, harmless throttling",
            Self::Starved => "starved on a busy node",
            Self::AncestorLimit => "the limit of a group above",
            Self::TooManyWorkers => "too many workers",
            Self::ParallelThreads => "parallel threads in one process",
            Self::SubCoreLimit => "a sub-core limit with several processes or threads",
            Self::DemandAboveLimit => "demand above the limit",
            Self::Undetermined => "the evidence cannot tell the causes apart",
        }
    }
}

fn why_no_verdict(impact: Impact, seen: &Evidence) -> String {
    match (impact, seen.nr_periods) {
        (Impact::Contradictory, _) => seen.contradiction.clone().unwrap_or_default(),
        (Impact::TooFewPeriods, Some(0)) => {
            "No period was counted: the group has no limit of its own, was idle, or this is one snapshot twice.".into()
        }
        (Impact::TooFewPeriods, Some(periods)) => format!("{}: too few to judge.", count(periods as usize, "period")),
        (Impact::TooFewPeriods, None) => "The counters cover too little time to judge.".into(),
        (Impact::StallsMissed, _) => "The group has had long stalls in its life, but too few during the watch.".into(),
        (Impact::WaitUnexplained, _) if seen.is_live() && seen.other_wait().is_none() => {
            "No quota in sight ran out, but this kernel shows neither an ancestor's stalls nor the group's waits.".into()
        }
        (Impact::WaitUnexplained, _) => "It waits for CPUs, and its throttled time does not explain that. The cause \
                                         may be another group's quota, a busy node or bursts of its own threads."
            .into(),
        _ => "These counters do not show how long the stalls were, or what they cost.".into(),
    }
}

pub fn finding(impact: Impact, cause: Option<Cause>, seen: &Evidence) -> String {
    let Some(cause) = cause else { return why_no_verdict(impact, seen) };
    let limit = seen.limit_cores.map_or_default(|limit| limit.to_string());
    let units = seen.units.clone().unwrap_or_default();
    match cause {
        Cause::NotThrottled if seen.is_live() && seen.limit_cores.is_none() => {
            "Neither this group nor a visible ancestor has a CPU limit.".into()
        }
        Cause::NotThrottled => "The quota never ran out.".into(),
        Cause::Harmless => "The quota ran out, but too briefly or too seldom to cost work or latency.".into(),
        Cause::Starved => format!(
            "It waits while other groups use its CPUs, which idle only {} of the time.",
            percent(seen.node_idle.unwrap_or(0.0))
        ),
        Cause::AncestorLimit => {
            "The quota that runs out is not its own, but one above it, such as its pod's.".into()
        }
        Cause::TooManyWorkers => format!(
            "{} busy processes share a limit of {limit}. They spend the quota early in a period, and then all stall.",
            units.busy_processes
        ),
        Cause::ParallelThreads => format!(
            "Threads of one process run at once, as in a native pool (BLAS, OpenMP) or a runtime without a \
             global lock: {} are busy under a limit of {limit}.",
            units.busy_threads
        ),
        Cause::SubCoreLimit => format!(
            "A limit of {limit} cannot keep even one CPU running, and several processes or threads draw on it."
        ),
        Cause::DemandAboveLimit if seen.saturated() == Some(false) => {
            format!(
                "The work comes in bursts that ask for more CPU than the limit of {limit} gives in one period."
            )
        }
        Cause::DemandAboveLimit => format!("The work asks for more CPU than the limit of {limit} gives."),
        Cause::Undetermined if impact == Impact::KeptWaiting => {
            "It is kept from the CPUs, though they are often \
             idle. That points to a quota that cannot be seen from here."
                .into()
        }
        Cause::Undetermined => "The stalls are long enough to cost work or latency.".into(),
    }
}

fn action(remedy: &Remedy, seen: &Evidence) -> String {
    match remedy {
        Remedy::Set { setting, value, place } => match place {
            SettingPlace::Environment => {
                format!("Keep the limit, and set {setting}={value} in the environment.")
            }
            SettingPlace::Option => format!("Keep the limit, and start it with {setting}={value}."),
            SettingPlace::Configuration => {
                format!("Keep the limit, and set {setting} to {value} in its configuration.")
            }
            SettingPlace::Program => format!("Keep the limit, and cut the number of {setting} to {value}."),
        },
        Remedy::RaiseLimit { limit_cores } => {
            let keep = match &seen.units {
                Some(units) if units.busy_threads > 1 && units.asleep >= 1.0 => format!(
                    " Keep the workers and threads: on average {} of the {} busy ones sleep, and may be waiting for I/O.",
                    figure(units.asleep),
                    units.busy_threads
                ),
                _ => String::new(),
            };
            format!("Raise the limit to {}m, or add replicas.{keep}", (limit_cores * 1e3).round())
        }
        Remedy::RaiseRequest { request_cores } => format!(
            "Raise the CPU request, and with it the group's weight, to {}m, or move it to a quieter node. \
             A higher limit would not help.",
            (request_cores * 1e3).round()
        ),
    }
}

pub fn remedy(impact: Impact, cause: Option<Cause>, first: Option<&Remedy>, seen: &Evidence) -> String {
    if let Some(first) = first {
        return action(first, seen);
    }
    let from_the_node = "Run `throttlelab inspect PID` on the node, where every quota can be seen.";
    match impact {
        Impact::NotThrottled => "None for the limit, at this load.".into(),
        Impact::Harmless => {
            "None needed. Alert on throttled time or CPU pressure, not on the share of periods.".into()
        }
        Impact::KeptWaiting | Impact::WaitUnexplained => from_the_node.into(),
        Impact::Throttled if cause == Some(Cause::AncestorLimit) => {
            format!("Raise that limit, or lower what the groups under it use. {from_the_node}")
        }
        Impact::Throttled => {
            "Run `throttlelab inspect` on the live group, where it can see the processes. Only then \
             can it tell how many workers or threads can safely go."
                .into()
        }
        Impact::StallsMissed | Impact::TooFewPeriods if seen.is_live() => {
            "Watch for longer, as with --duration 2min, under the load that worries you.".into()
        }
        Impact::CountersMissing if seen.is_live() => from_the_node.into(),
        Impact::CountersMissing => FETCH.into(),
        Impact::Contradictory | Impact::TooFewPeriods | Impact::StallsMissed => {
            "Save cpu.max and cpu.stat twice, a minute apart, under the load that worries you.".into()
        }
    }
}

/// The counters tell how fast a stalled period ran, and not how much work was left in it. So the advice
/// can be well above what the prediction needs. The first gain is that of the present limit.
pub fn lower_limit_may_do(advised: f64, gains: &[LimitGain]) -> Option<String> {
    let is_enough = |gain: &&LimitGain| gain.added_delay_p99_ms.is_some_and(|delay| delay < SLIGHT_DELAY_MS);
    let lower = gains.iter().skip(1).find(is_enough).filter(|gain| gain.limit_cores < advised)?;
    Some(format!(
        "The advice errs on the high side: for the load in this watch, {:.0}m is predicted to be enough. \
         Before you rely on that, `throttlelab record` a peak and `size` it.",
        lower.limit_cores * 1e3
    ))
}

pub fn caveats(impact: Impact, others: &[Cause], seen: &Evidence) -> Vec<String> {
    let throttled = impact == Impact::Throttled;
    let others_named: Vec<_> = others.iter().map(|other| other.wording()).collect();
    let sees_ancestors = seen.ancestor_throttled_seconds.is_some();
    let caveats = [
        (!others.is_empty(), format!("The evidence also fits: {}.", others_named.join("; "))),
        (
            others.contains(&Cause::DemandAboveLimit) && seen.saturated() == Some(true),
            "It uses all of its limit, and counters cannot tell useful work from spinning. Fewer workers or \
             threads shorten the stalls; if work still queues then, it needs a higher limit."
                .into(),
        ),
        (
            seen.limiting_group.is_some() && seen.limiting_group != seen.group,
            "The limit is an ancestor's, so the figures cover every group below that ancestor.".into(),
        ),
        (
            !sees_ancestors && seen.is_live(),
            "There is no cpu.stat.local here (Linux 6.6), so stalls from a hidden ancestor's quota show only as \
             waiting, and cannot be told from a busy node's for certain."
                .into(),
        ),
        (
            !sees_ancestors && !seen.is_live() && impact.matters().is_some(),
            "These counters cover the group's own quota only; cpu.stat.local adds the stalls from its pod's.".into(),
        ),
        (
            impact == Impact::NotThrottled && seen.pressure_some > Some(CONTENDED),
            "Its threads wait for CPUs all the same: more of them are runnable than it has CPUs.".into(),
        ),
        (
            throttled && seen.is_live() && seen.explaining_units().is_none(),
            "Most of the CPU went to processes that were short-lived or are hidden from here.".into(),
        ),
        (
            throttled && seen.cpu_seconds.is_none(),
            "There is no usage counter, so the time lost is unknown. On cgroup v1, add cpuacct.usage.".into(),
        ),
        (
            throttled && !seen.is_live() && seen.cpu_seconds.is_none() && seen.limit_cores.is_none(),
            format!("The verdict holds for any limit up to {GENEROUS_LIMIT} cores; give --limit to be sure."),
        ),
    ];
    caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, caveat)| caveat).collect()
}
