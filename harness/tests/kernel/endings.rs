//! Runs that are stopped and resumed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::all_processes;
use throttlelab::store::Run;

use crate::running::{Bench, Finished, PROGRAM};

pub const SHORT: &str = "cgroup.limit = '100m'
    workload = { kind = 'spin', processes = 2, threads = [1, 2] }
    measure = { duration = '200ms', warmup = '0ms', repetitions = 4 }";

fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn workers(run: &Child) -> Vec<i32> {
    let is_worker = |process: &procfs::process::Process| {
        let own = process.stat().is_ok_and(|stat| stat.ppid == run.id() as i32);
        own && process
            .cmdline()
            .is_ok_and(|words| words.iter().any(|word| word == throttlelab::measure::WORKER))
    };
    all_processes().unwrap().flatten().filter(is_worker).map(|process| process.pid).collect()
}

fn is_alive(pid: i32) -> bool {
    procfs::process::Process::new(pid).and_then(|process| process.stat()).is_ok_and(|stat| stat.state != 'Z')
}

#[test]
fn however_a_run_ends_nothing_is_left_and_resuming_finishes_it() {
    let Some(bench) = Bench::new() else { return };
    for (signal, code) in [
        (Some(Signal::SIGINT), Some(130)),
        (Some(Signal::SIGTERM), Some(143)),
        (Some(Signal::SIGKILL), None),
        (None, Some(3)),
    ] {
        let (mut command, out) = bench.command(SHORT, &["--no-report"]);
        let mut child = command.spawn().unwrap();
        let done = eventually(|| Run::open(&out).ok().filter(|run| !run.trials.is_empty())).trials;
        let seen = eventually(|| Some(workers(&child)).filter(|workers| !workers.is_empty()));
        match signal {
            Some(signal) => kill(Pid::from_raw(child.id() as i32), signal).unwrap(),
            // A worker that has handed in its record may die unnoticed.
            None => drop(eventually(|| {
                workers(&child).first().map(|&worker| kill(Pid::from_raw(worker), Signal::SIGKILL));
                child.try_wait().unwrap()
            })),
        }
        let finished = Finished::of(child.wait_with_output().unwrap(), out.clone());
        assert_eq!(finished.code, code, "{}", finished.said);
        assert!(code.is_none() || finished.said.contains("--resume"), "{}", finished.said);
        eventually(|| (!seen.iter().any(|&worker| is_alive(worker))).then_some(()));
        assert!(code.is_none() || crate::site().unwrap().recovered().is_empty());

        let resumed =
            Command::new(PROGRAM).args(["run", "--no-report", "--resume"]).arg(&out).output().unwrap();
        let run = Finished::of(resumed, out).ended(0, &[]);
        assert!(run.trials.starts_with(&done));
        assert_eq!(run.trials.iter().filter(|trial| trial.counts()).count(), 8);
    }
}

#[test]
fn a_signal_ends_a_long_prediction_and_a_second_run_names_the_first() {
    let Some(bench) = Bench::new() else { return };
    // Simulating this takes minutes.
    let slow = "workload = { kind = 'pool', arrivals = 'poisson', rate = 200000, compute = '1us' }
        measure.duration = '100s'";
    let threads = Vec::from_iter((1..200).map(|count: u32| count.to_string())).join(",");
    let (mut command, out) = bench.command(slow, &["--no-report", "--set", &format!("threads={threads}")]);
    let mut first = command.spawn().unwrap();
    let mut lines = BufReader::new(first.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Predicting: ")));

    let mut second = bench.command(SHORT, &[]).0.spawn().unwrap();
    let waiting = BufReader::new(second.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    second.kill().and_then(|()| second.wait()).unwrap();
    kill(Pid::from_raw(first.id() as i32), Signal::SIGINT).unwrap();
    assert!(waiting.contains(&format!("process {}", first.id())), "{waiting}");
    assert_eq!(first.wait().unwrap().code(), Some(130));
    assert!(Run::open(out).unwrap().predictions.is_empty() && crate::site().unwrap().recovered().is_empty());
}
