//! How busy the node is. `/proc/stat` shows its CPUs even inside a container.

use procfs::{CpuTime, CurrentSI, KernelStats};
use throttlelab_cgroup::CpuSet;

/// The file has a line for each CPU that is online, in order.
fn lines_of<T>(cpus: &CpuSet, online: &CpuSet, lines: Vec<T>) -> Vec<T> {
    online.iter().zip(lines).filter(|(cpu, _)| cpus.contains(*cpu)).map(|(_, line)| line).collect()
}

pub fn cpu_times(cpus: &CpuSet) -> anyhow::Result<Vec<CpuTime>> {
    let times = KernelStats::current()?.cpu_time;
    let online: CpuSet = match std::fs::read_to_string("/sys/devices/system/cpu/online") {
        Ok(list) => list.trim().parse()?,
        // Some sandboxes have no /sys.
        Err(_) => (0..times.len()).collect(),
    };
    Ok(lines_of(cpus, &online, times))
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
        let mut times = cpu_times(cpus).ok()?;
        // lxcfs shows only a container's CPUs, and numbers them from 0.
        if times.len() < cpus.len() {
            times = vec![KernelStats::current().ok()?.total];
        }
        let mut ticks = Self { idle: 0, all: 0 };
        for time in times {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offline_cpu_does_not_shift_the_others() {
        let [cpus, online] = ["2-3", "0,2-4"].map(|list| list.parse().unwrap());
        assert_eq!(lines_of(&cpus, &online, vec!["cpu0", "cpu2", "cpu3", "cpu4"]), ["cpu2", "cpu3"]);
    }

    #[test]
    fn cpus_without_a_line_get_the_whole_file() {
        assert!(NodeTicks::read(&"4000".parse().unwrap()).unwrap().all > 0);
    }
}
