use throttlelab_model::{Bandwidth, Costs, Kernel, Machine, Scenario};
use throttlelab_workloads::time::{MILLISECOND, Nanos, Window};
use throttlelab_workloads::{Kind, Plan, Workload};

pub const PERIOD: Nanos = 100 * MILLISECOND;

pub fn machine(kernel: Kernel, online_cpus: usize) -> Machine {
    Machine {
        kernel,
        online_cpus,
        tick: Machine::DEFAULT_TICK,
        slice: Machine::DEFAULT_SLICE,
        hrtick: kernel.has_hrtick(),
        costs: Costs::default(),
    }
}

/// One process with 1 ms operations, for this many periods.
pub fn scenario(kind: Kind, threads: usize, cpus: usize, quota_ms: Option<u64>, periods: usize) -> Scenario {
    let workload = Workload { threads, ..Workload::of(kind) };
    let window = Window { start: 2 * PERIOD, bin: PERIOD, bins: periods };
    Scenario {
        plan: Plan { workload, seed: 1, window, cpus: (0..cpus).collect(), resize: None, traced: false },
        bandwidth: Bandwidth {
            quota: quota_ms.map(|quota| quota * MILLISECOND),
            period: PERIOD,
            burst: 0,
            change: None,
        },
        pod: None,
        weight: Scenario::DEFAULT_WEIGHT,
        client_cpus: (0..cpus).collect(),
        neighbour: None,
        phases: None,
    }
}
