//! What goes into a trial and what comes out, whether it is simulated or real.

use throttlelab_workloads::time::{Nanos, seconds};
use throttlelab_workloads::{Kind, Plan, Record};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bandwidth {
    pub quota: Option<Nanos>,
    pub period: Nanos,
    pub burst: Nanos,
    /// When the quota changes, and what to.
    pub change: Option<(Nanos, Option<Nanos>)>,
}

impl Bandwidth {
    pub fn cores(&self) -> f64 {
        self.quota.map_or(f64::INFINITY, |quota| seconds(quota) / seconds(self.period))
    }
}

/// Spinning threads in a sibling group.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    pub threads: usize,
    pub weight: f64,
    /// In the measured group's period.
    pub quota: Option<Nanos>,
    pub cpus: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub plan: Plan,
    pub bandwidth: Bandwidth,
    /// A second quota, on a parent group that holds nothing else.
    pub pod: Option<Bandwidth>,
    /// On the scale of `cpu.weight`.
    pub weight: f64,
    /// Where the workload's client runs, in a sibling group without a limit.
    pub client_cpus: Vec<usize>,
    pub neighbour: Option<Neighbour>,
    /// For a real trial: how late the group's and the pod's first refill come, from 0 to 1. `None` leaves it to the kernel.
    pub phases: Option<[f64; 2]>,
}

impl Scenario {
    pub const DEFAULT_WEIGHT: f64 = 100.0;

    /// With no quota, no client and no neighbour.
    pub fn alone(plan: Plan, period: Nanos) -> Self {
        Self {
            plan,
            bandwidth: Bandwidth { period, ..Bandwidth::default() },
            pod: None,
            weight: Self::DEFAULT_WEIGHT,
            client_cpus: Vec::new(),
            neighbour: None,
            phases: None,
        }
    }

    /// As a program is recorded: with nothing that holds it back.
    pub fn unhindered(mut self) -> Self {
        (self.bandwidth.quota, self.pod, self.neighbour) = (None, None, None);
        self
    }

    /// The tighter of the two limits.
    pub fn cores(&self) -> f64 {
        self.bandwidth.cores().min(self.pod.map_or(f64::INFINITY, |pod| pod.cores()))
    }

    pub fn client_plan(&self) -> Option<Plan> {
        self.plan.client(&self.client_cpus)
    }

    pub fn neighbour_plan(&self) -> Option<Plan> {
        let neighbour = self.neighbour.as_ref()?;
        Some(self.plan.beside(Kind::SPIN, 1, neighbour.threads, neighbour.cpus.clone()))
    }
}

/// What the kernel counted over a window. `None` is what the host does not count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Accounts {
    pub elapsed: Nanos,
    pub usage: Option<Nanos>,
    pub periods: Option<u64>,
    pub throttled_periods: Option<u64>,
    /// Summed over CPUs.
    pub throttled: Option<Nanos>,
    pub pressure_some: Option<Nanos>,
    pub pressure_full: Option<Nanos>,
    pub neighbour_usage: Option<Nanos>,
    /// Peak bytes, summed over processes.
    pub resident: Option<u64>,
    pub reserved: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub record: Record,
    pub accounts: Accounts,
    /// An instant at which the quota was refilled, where that is known.
    pub refill: Option<Nanos>,
}
