//! Runs that are split, refined, verified or checked, and one that asks for too much.

use std::process::Command;

use throttlelab::store::Run;

use crate::endings::SHORT;
use crate::running::{Bench, Finished, PROGRAM};

#[test]
fn shards_hold_each_trial_once() {
    let Some(bench) = Bench::new() else { return };
    let runs =
        ["1/3", "2/3", "3/3"].map(|shard| bench.run(SHORT, &["--no-report", "--shard", shard]).ended(0, &[]));
    let mut taken: Vec<_> =
        runs.iter().flat_map(|run| &run.trials).filter(|trial| trial.counts()).map(|t| t.slot()).collect();
    taken.sort();
    assert_eq!(taken, throttlelab::store::Manifest { shard: None, ..runs[0].manifest.clone() }.slots());
}

#[test]
fn precision_spends_its_budget_by_the_trials_own_lengths() {
    let Some(bench) = Bench::new() else { return };
    let experiment = "workload = { kind = 'command', throughput_pattern = '(\\d+)' }";
    let options =
        ["--no-report", "--precision", "0.00001%", "--budget", "2s", "--", "sh", "-c", "sleep 0.2; echo $$"];
    let run = bench.run(experiment, &options).ended(0, &["missed --precision"]);
    let spent: f64 =
        run.trials.iter().map(|trial| trial.readings[&throttlelab::store::Reading::WindowUsec]).sum();
    assert!(spent >= 2e6);
}

#[test]
fn a_thread_that_cannot_start_is_a_clear_error() {
    let Some(bench) = Bench::new() else { return };
    let (run, out) =
        bench.command("workload = { kind = 'pool', wait = '1s', threads = 5000 }", &["--no-report"]);
    let mut cramped = Command::new("sh");
    cramped.args(["-c", "ulimit -v 3000000; exec \"$@\"", "sh", PROGRAM]).args(run.get_args());
    cramped.env("MALLOC_ARENA_MAX", "1").env("RAYON_NUM_THREADS", "2");
    Finished::of(cramped.output().unwrap(), out).ended(3, &["cannot start thread", "ulimit"]);
}

#[test]
fn size_verifies_its_answer_on_the_kernel() {
    let Some(bench) = Bench::new() else { return };
    let arguments = "size --p99 900ms --verify --json --set wait=20ms --set arrivals=fixed --set rate=20 --set compute=5ms \
                     --set duration=500ms --set repetitions=2 --out";
    let out = bench.dir.path().join("size");
    let output = Command::new(PROGRAM).args(arguments.split_whitespace()).arg(&out).output().unwrap();
    let answer: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(answer["verified"]["measured_ms"].as_f64().unwrap() >= 24.0, "{answer}");
    let measured = Run::open(out).unwrap().manifest.experiments[0].points[0].spec.limits.cores;
    assert_eq!(measured, answer["limit_cores"].as_f64());
}

#[test]
fn a_check_that_measured_nothing_does_not_pass() {
    let Some(bench) = Bench::new() else { return };
    let wide = "cgroup.cpus = 4000\nworkload.kind = 'spin'\nexpect = [{ at_least = 1 }]";
    bench.run(wide, &["--no-report", "--check"]).ended(4, &["nothing that --check could judge"]);
}
