//! `record [PID | CGROUP]`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use procfs::process::{Process, StatFlags};
use serde_json::json;
use throttlelab_workloads::time::{Nanos, SECOND, from_millis, seconds};

use crate::exit::{BadInput, Exit};
use crate::measure::Signals;
use crate::parse::quantity;
use crate::store::recording::LONGEST;
use crate::terminal::{self, command_line, count, figure, note};
use crate::watch::{FINEST, Recorder, live};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlelab record 4242 --duration 30s --out peak.jsonl
  throttlelab size --recording peak.jsonl --p99 20ms")]
pub struct RecordArgs {
    /// A process or a cgroup [default: its own group]
    #[arg(value_name = "PID | CGROUP")]
    target: Option<PathBuf>,
    /// How long to record; Ctrl-C ends it sooner and keeps the file
    #[arg(long, value_name = "TIME", value_parser = length, default_value = "30s")]
    duration: Nanos,
    /// A new file, or - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

fn length(text: &str) -> Result<Nanos, String> {
    let length = from_millis(quantity::milliseconds(text)?);
    (SECOND..=LONGEST).contains(&length).then_some(length).ok_or_else(|| "allowed: 1s to 120min".into())
}

fn create(path: &Path) -> Result<File, BadInput> {
    File::create_new(path).map_err(|error| {
        let hint = if error.kind() == io::ErrorKind::AlreadyExists { "; name a new file" } else { "" };
        BadInput::at(format_args!("--out {}", path.display()), format_args!("{error}{hint}"))
    })
}

/// Only the machine's root group has any. A container's own root looks the same by its path.
fn is_kernel_thread(id: u32) -> bool {
    let stat = Process::new(id as i32).and_then(|thread| thread.stat());
    stat.is_ok_and(|stat| stat.flags & StatFlags::PF_KTHREAD.bits() != 0)
}

pub fn execute(args: RecordArgs, json: bool) -> Result<Exit> {
    let (group, to_stdout) = (live::open(args.target.as_deref())?, args.out == Path::new("-"));
    if group.counters()?.usage.is_none() && group.threads()?.is_empty() {
        anyhow::bail!("{} has no usage counter, and none of its threads can be seen", group.path().display());
    }
    // Each thread takes a descriptor.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let out: Box<dyn Write> = if to_stdout { Box::new(io::stdout()) } else { Box::new(create(&args.out)?) };
    note(format_args!(
        "Recording every process in {} for {} s",
        group.path().display(),
        seconds(args.duration)
    ));

    if group.threads()?.into_iter().any(is_kernel_thread) {
        note(
            "warning: that is the whole machine. To record one program, start it in a group of its own, as with `systemd-run --scope -p CPUWeight=100 PROGRAM`",
        );
    }

    let (signals, mut recorder) = (Signals::catch()?, Recorder::start(group, out, FINEST)?);
    let mut outcome = Ok(());
    while outcome.is_ok() && recorder.length() < args.duration && !recorder.is_full() {
        outcome = signals.wait([], recorder.due()).and_then(|_| recorder.sample());
    }
    let (length, threads) = (recorder.length(), recorder.threads_met());
    // However it ended, as when the group went away, what was recorded is kept.
    recorder.finish(None)?;
    if length < args.duration {
        let why = if outcome.is_ok() { ", when the file reached its largest size" } else { "" };
        note(format_args!("warning: the recording ends after {} s{why}", figure(seconds(length))));
    }
    outcome?;

    let name = args.out.to_string_lossy().into_owned();
    if json && !to_stdout {
        terminal::print_json(&json!({"out": name, "seconds": seconds(length), "threads": threads}))?;
    } else if !to_stdout {
        terminal::print(format_args!(
            "Recorded {} s of {}. To find a limit: throttlelab size --recording {} --p99 20ms",
            figure(seconds(length)),
            count(threads as usize, "thread"),
            command_line(&[name])
        ))?;
    }
    Ok(Exit::Done)
}
