//! One group of a run.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::sched_setaffinity;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpid, getppid};

use crate::counters::CounterFiles;
use crate::hierarchies::{Hierarchies, Version};
use crate::site::Parent;
use crate::{Counters, CpuSet, Error, Limits, Observed, Result, file, limits, members};

/// A group made by [`crate::Site::create`]. Dropping it kills its processes and removes it.
#[derive(Debug)]
pub struct Group {
    /// From the site's parent.
    name: String,
    period: Duration,
    cpus: CpuSet,
    counters: CounterFiles,
    directories: Directories,
    parent: Arc<Parent>,
}

/// Removes the directories when dropped, also those of a group that was only half made.
#[derive(Debug)]
struct Directories {
    hierarchies: Hierarchies,
    removed: bool,
}

impl Directories {
    fn remove(&mut self) -> Result<()> {
        self.removed = true;
        self.hierarchies.dirs().into_iter().try_for_each(members::destroy)
    }
}

impl Drop for Directories {
    fn drop(&mut self) {
        if !self.removed {
            // The site tries again when it closes.
            let _ = self.remove();
        }
    }
}

fn launch(command: &mut Command) -> Result<Child> {
    let program = command.get_program().to_string_lossy().into_owned();
    command.process_group(0).spawn().map_err(|cause| Error::Spawn { program, cause })
}

impl Group {
    pub(crate) fn create(parent: Arc<Parent>, name: &str, limits: &Limits) -> Result<Self> {
        let directories = Directories {
            hierarchies: parent.hierarchies.map(|dir| dir.at(dir.path.join(name))),
            removed: false,
        };
        let hierarchies = &directories.hierarchies;
        hierarchies.dirs().into_iter().try_for_each(|dir| file::create_group(&dir.path))?;
        if parent.threaded {
            file::write(&hierarchies.cpu.path.join("cgroup.type"), "threaded")?;
        }
        if !limits::quota_file(&hierarchies.cpu.path, hierarchies.cpu.version).exists() {
            return Err(Error::NoBandwidthControl);
        }
        limits::set_weight(&hierarchies.cpu, limits.weight)?;
        if let Some(cpuset) = &hierarchies.cpuset {
            limits::set_cpus(cpuset, &limits.cpus)?;
        }
        let counters = CounterFiles::open(hierarchies)?;
        let group = Self {
            name: name.into(),
            period: limits.period,
            cpus: limits.cpus.clone(),
            counters,
            directories,
            parent,
        };
        group.set_quota(limits.quota, limits.burst)?;
        Ok(group)
    }

    /// Makes a group below this one, which must hold no process itself. Remove it first.
    pub fn nest(&self, limits: &Limits) -> Result<Self> {
        let Hierarchies { cpu, cpuset, .. } = &self.directories.hierarchies;
        if cpu.version == Version::V2 {
            let controllers = if cpuset.as_ref() == Some(cpu) { "+cpu +cpuset" } else { "+cpu" };
            file::write(&cpu.path.join("cgroup.subtree_control"), controllers)?;
        }
        Self::create(Arc::clone(&self.parent), &format!("{}/container", self.name), limits)
    }

    pub fn observed(&self) -> Result<Observed> {
        Observed::open(self.directories.hierarchies.clone())
    }

    /// The group's directory in the hierarchy of the cpu controller.
    pub fn path(&self) -> &Path {
        &self.directories.hierarchies.cpu.path
    }

    /// Starts `command` inside the group, in a process group of its own.
    ///
    /// The kernel kills the child when the *thread* that called this ends.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        self.enter_before_exec(command)?;
        launch(command)
    }

    /// As [`Group::spawn`], but the child joins the group, waits for `prepare`, and only then runs the
    /// program. Joining can take tens of milliseconds, which must not count as the program's time.
    pub fn spawn_after<T: Send, E: From<Error> + Send>(
        &self,
        command: &mut Command,
        prepare: impl FnOnce() -> std::result::Result<T, E> + Send,
    ) -> std::result::Result<(Child, T), E> {
        self.enter_before_exec(command)?;
        let (gate, childs_end) = UnixStream::pair().map_err(Error::io("make a socket for", self.path()))?;
        let wait = move || (&childs_end).write_all(&[0]).and_then(|()| (&childs_end).read_exact(&mut [0]));
        // SAFETY: between fork and exec `wait` only makes system calls.
        unsafe { command.pre_exec(wait) };
        let open_gate = || {
            // `None` if the child failed before it got that far.
            let prepared = (&gate).read_exact(&mut [0]).ok().map(|()| prepare());
            if let Some(Ok(_)) = prepared {
                let _ = (&gate).write_all(&[0]);
            }
            let _ = gate.shutdown(Shutdown::Both);
            prepared
        };
        let (child, prepared) = thread::scope(|scope| {
            // Spawning blocks until the program runs, and it must be this thread that does it.
            let opener = scope.spawn(open_gate);
            let child = launch(command);
            let _ = gate.shutdown(Shutdown::Both);
            (child, opener.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        match (child, prepared.transpose()?) {
            (Ok(child), Some(prepared)) => Ok((child, prepared)),
            (Err(error), _) => Err(error.into()),
            (Ok(_), None) => Err(Error::io("start a process in", self.path())(Errno::ESRCH.into()).into()),
        }
    }

    fn enter_before_exec(&self, command: &mut Command) -> Result<()> {
        let mut member_files = Vec::new();
        for dir in self.directories.hierarchies.dirs() {
            // The child has one thread, and moving a thread spares the wait for an RCU grace period.
            let path = dir.path.join(dir.version.pick("tasks", "cgroup.procs"));
            member_files.push(File::options().write(true).open(&path).map_err(Error::io("open", &path))?);
        }
        let mask = self.cpus.mask()?;
        let supervisor = getpid();
        let enter = move || -> io::Result<()> {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != supervisor {
                return Err(Errno::ESRCH.into());
            }
            member_files.iter().try_for_each(|mut file| file.write_all(b"0"))?;
            // Also inside a cpuset, where the child would keep a narrower mask that it inherited.
            Ok(sched_setaffinity(Pid::from_raw(0), &mask)?)
        };
        // SAFETY: between fork and exec `enter` only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }

    /// Changes the quota of the live group, and reads it back. `None` lifts it, with the burst.
    pub fn set_quota(&self, quota: Option<Duration>, burst: Duration) -> Result<()> {
        if let Some(quota) = quota {
            self.parent.check_ancestors(Some(quota.div_duration_f64(self.period)), self.cpus.len())?;
        }
        limits::set_bandwidth(&self.directories.hierarchies.cpu, quota, self.period, burst)
    }

    /// Gives a group that has no quota one whose first refill is `first_refill` away, give or take a
    /// millisecond, or more below a v1 ancestor of under one core. Otherwise the kernel draws that at random.
    pub fn set_quota_in_phase(&self, quota: Duration, burst: Duration, first_refill: Duration) -> Result<()> {
        limits::aim_period_timer(&self.directories.hierarchies.cpu, self.period, first_refill)?;
        self.set_quota(Some(quota), burst)
    }

    pub fn counters(&self) -> Result<Counters> {
        self.counters.read()
    }

    /// The group's processes, in ascending order.
    pub fn pids(&self) -> Result<Vec<u32>> {
        members::all(self.path())
    }

    /// Sends SIGKILL to every process in the group. The caller still reaps its own children.
    pub fn kill(&self) -> Result<()> {
        members::kill(self.path())
    }

    /// Lifts the quota, kills every process, waits until they are gone and removes the group.
    pub fn remove(mut self) -> Result<()> {
        self.directories.remove()
    }
}
