//! A user's process, started as the user would start it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, signal};
use throttlelab_cgroup::Group;

use super::Lab;
use super::workers::Supervised;
use crate::spec::Program;

/// How much of the end of a program's output is searched and kept.
const TAIL: u64 = 1 << 20;
/// A program that prints more than this has run away.
const MOST_OUTPUT: u64 = 1 << 30;

pub struct Running {
    pub child: Supervised,
    /// Can be read once the process has ended.
    pub ended: OwnedFd,
    output: File,
    pub name: String,
}

impl Running {
    /// `prepare` runs once the process is in its group, just before it becomes the user's program.
    pub fn start<T: Send>(
        lab: &Lab,
        group: &Group,
        words: &[String],
        stdin: Option<&str>,
        program: &Program,
        prepare: impl FnOnce() -> Result<T> + Send,
    ) -> Result<(Self, T)> {
        let output = tempfile::tempfile().context("cannot make a temporary file for the program's output")?;
        let stdin = match stdin {
            Some(path) => File::open(path).with_context(|| format!("cannot read {path}"))?.into(),
            None => Stdio::null(),
        };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(&program.env).stdin(stdin);
        let ((soft, hard), ignored) = (lab.open_files, lab.signals.ignored.clone());
        let as_the_user_has_it = move || -> io::Result<()> {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            for &ignored in &ignored {
                // SAFETY: this installs no handler.
                unsafe { signal(ignored, SigHandler::SigIgn) }?;
            }
            Ok(())
        };
        // SAFETY: between fork and exec it only makes system calls.
        unsafe { command.pre_exec(as_the_user_has_it) };
        command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        let (child, prepared) = group.spawn_after(&mut command, prepare)?;
        let child = Supervised(child);
        // SAFETY: the call takes no pointer, and the child is not reaped yet, so its id is still its own.
        let fd = nix::errno::Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, child.0.id(), 0) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let ended = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        Ok((Self { child, ended, output, name: words[0].clone() }, prepared))
    }

    pub fn has_run_away(&self) -> io::Result<bool> {
        Ok(self.output.metadata()?.len() > MOST_OUTPUT)
    }

    pub fn tail(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.output.seek(SeekFrom::Start(self.output.metadata()?.len().saturating_sub(TAIL)))?;
        (&self.output).take(TAIL).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy_owned(bytes))
    }
}
