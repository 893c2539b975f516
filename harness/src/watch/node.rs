//! How busy the node is. `/proc/stat` shows its CPUs even inside a container.

use procfs::{CpuTime, CurrentSI, KernelStats};
use throttlelab_cgroup::CpuSet;

/// The file has a line for each CPU that is online, in order.
pub fn cpu_times(cpus: &CpuSet) -> anyhow::Result<Vec<CpuTime>> {
    let times = KernelStats::current()?.cpu_time;
    let online: CpuSet = match std::fs::read_to_string("/sys/devices/system/cpu/online") {
        Ok(list) => list.trim().parse()?,
        // Some sandboxes have no /sys.
        Err(_) => (0..times.len()).collect(),
    };
    Ok(online.iter().zip(times).filter(|(cpu, _)| cpus.contains(*cpu)).map(|(_, time)| time).collect())
}

/// Ticks since boot, summed over some CPUs.
#[derive(Clone, Copy)]
pub struct NodeTicks {
    idle: u64,
    all: u64,
}

impl NodeTicks {
    /// `None` where a sandbox hides the file.
    pub fn read(cpus: &CpuSet) -> Option<Self> {
        let mut ticks = Self { idle: 0, all: 0 };
        for time in cpu_times(cpus).ok()? {
            let idle = time.idle + time.iowait.unwrap_or(0);
            let other: u64 = [time.irq, time.softirq, time.steal].into_iter().flatten().sum();
            ticks.idle += idle;
            ticks.all += idle + time.user + time.nice + time.system + other;
        }
        Some(ticks)
    }

    pub fn idle_share_since(self, before: Self) -> Option<f64> {
        let all = self.all.checked_sub(before.all).filter(|&all| all > 0)?;
        Some(self.idle.saturating_sub(before.idle) as f64 / all as f64)
    }
}
