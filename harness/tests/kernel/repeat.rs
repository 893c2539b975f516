//! `run --repeat` on real groups.

use std::fs;
use std::path::Path;
use std::process::Command;

use throttlelab::store::{Run, Status};

use crate::running::{Bench, Finished, PROGRAM};

fn repeat(bench: &Bench, dir: &Path, phrases: &[&str]) -> Run {
    let mut command = Command::new(PROGRAM);
    command
        .current_dir(&bench.dir)
        .args(["run", "--yes", "--no-report", "--out", "again", "--repeat"])
        .arg(dir);
    let output = command.arg("--calibration").arg(dir).output().unwrap();
    Finished::of(output, bench.dir.path().join("again")).ended(0, phrases)
}

/// The settings and the seed of each trial, in their order.
fn taken(run: &Run) -> Vec<(String, u64)> {
    let settings = |experiment: usize, point: usize| {
        format!("{:?}", run.manifest.experiments[experiment].points[point].settings)
    };
    let counted = run.trials.iter().filter(|trial| trial.status != Status::Disturbed);
    counted.map(|trial| (settings(trial.experiment, trial.point), trial.seed)).collect()
}

#[test]
fn a_run_is_taken_again_in_the_same_order_without_its_file() {
    let Some(bench) = Bench::new() else { return };
    let experiment = "workload = { kind = 'command', command = ['true', '{n}'] }\nvars.n = [1, 2, 3]\nmeasure.repetitions = 2";
    let first = bench.run(experiment, &["--no-report", "--seed", "7"]).ended(0, &[]);
    fs::remove_file(first.manifest.experiments[0].file.as_ref().unwrap()).unwrap();
    let again = repeat(&bench, &first.dir, &["start true 3", "This host is like"]);
    assert_eq!((taken(&again).len(), taken(&again)), (6, taken(&first)));
}

#[test]
fn a_run_that_recorded_nothing_is_repeated_so() {
    let Some(bench) = Bench::new() else { return };
    let experiment = "workload = { kind = 'command', command = ['true'] }\ncgroup.limit = '500m'";
    let is_recorded = |run: &Run| run.dir.join("recordings").exists();
    assert!(is_recorded(&bench.run(experiment, &["--no-report"]).ended(0, &[])));
    let first = bench.run(experiment, &["--no-report", "--no-recording"]).ended(0, &[]);
    assert!(!is_recorded(&first) && !is_recorded(&repeat(&bench, &first.dir, &[])));
}
