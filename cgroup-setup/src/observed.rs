//! Someone else's group, read without privileges and never written.

use std::path::Path;

use crate::counters::CounterFiles;
use crate::layout::{Layout, Node};
use crate::{Bandwidth, Counters, CpuSet, Error, Result, limits, members};

#[derive(Debug)]
pub struct Observed {
    layout: Layout,
    counters: CounterFiles,
}

impl Observed {
    /// The group that limits the CPU time of a process.
    pub fn of_pid(pid: u32) -> Result<Self> {
        let mut layout = Layout::of_pid(pid)?;
        // The hierarchies of v1 are independent: another one's group may count the whole host.
        let cpu = layout.cpu.clone();
        let pids = members::all(&cpu.path)?;
        layout.retain(|node| node.relative() == cpu.relative() || holds_exactly(node, &pids));
        Self::open(layout)
    }

    /// The group with this directory, or with this name in `/proc/PID/cgroup`.
    pub fn at_path(path: &Path) -> Result<Self> {
        let own = Layout::own()?;
        let named = own.resolve(path)?;
        let mut layout = own.map(|node| node.at(node.mount.iter().chain(named.relative()).collect()));
        if !layout.cpu.path.is_dir() {
            return Err(Error::NotAGroup(path.to_owned()));
        }
        layout.retain(|node| node.path.is_dir());
        Self::open(layout)
    }

    fn open(layout: Layout) -> Result<Self> {
        Ok(Self { counters: CounterFiles::open(&layout)?, layout })
    }

    /// The group's directory in the hierarchy of the cpu controller.
    pub fn path(&self) -> &Path {
        &self.layout.cpu.path
    }

    /// The cgroup version of the cpu controller: 1 or 2.
    pub fn version(&self) -> u8 {
        self.layout.cpu.version as u8
    }

    /// Usage and pressure include the groups below. Throttling counts this group's own quota only.
    pub fn counters(&self) -> Result<Counters> {
        self.counters.read()
    }

    /// The tightest quota of this group and its visible ancestors.
    pub fn limit(&self) -> Result<Option<Bandwidth>> {
        Bandwidth::tightest(&self.layout.cpu)
    }

    /// The group that sets [`Observed::limit`], whose counters show the throttling. It may be this one.
    pub fn limiting_group(&self) -> Result<Option<Self>> {
        self.limit()?
            .map(|limit| {
                if limit.group == self.path() {
                    Self::open(self.layout.clone())
                } else {
                    Self::at_path(&limit.group)
                }
            })
            .transpose()
    }

    /// The CPUs that the group's processes may run on, by cpuset and affinity together.
    pub fn cpus(&self) -> Result<CpuSet> {
        let masks: Vec<CpuSet> =
            self.pids()?.into_iter().filter_map(|pid| CpuSet::of_process(pid).ok()).collect();
        if !masks.is_empty() {
            return Ok(masks.iter().flat_map(CpuSet::iter).collect());
        }
        limits::effective_cpus(self.layout.cpuset.as_ref().unwrap_or(&self.layout.cpu))?
            .map_or_else(CpuSet::usable, Ok)
    }

    /// The processes in the group and below it, in ascending order.
    pub fn pids(&self) -> Result<Vec<u32>> {
        members::all(self.path())
    }
}

fn holds_exactly(node: &Node, pids: &[u32]) -> bool {
    members::all(&node.path).is_ok_and(|found| found == pids)
}
