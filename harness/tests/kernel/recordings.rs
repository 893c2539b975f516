//! `record`, and the prediction of a program that runs to its end.

use std::process::Command;

use throttlelab::spec::Metric;
use throttlelab::store::recording::Recording;
use throttlelab_cgroup::Limits;

use crate::running::{Bench, PROGRAM, emulated, within};

#[test]
fn a_recording_has_the_groups_use_by_thread_and_nothing_of_its_text() {
    let Some(site) = crate::site() else { return };
    let limits = Limits::unlimited(site.cpus().clone());
    let group = site.create(&Limits { quota: Some(limits.period / 4), ..limits }).unwrap();
    // A thread that stays, beside processes that come and go.
    let script = "while :; do (:); done & while :; do :; done # PRIVATE";
    let mut busy = group.spawn(Command::new("sh").args(["-c", script])).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("recording");
    let record = || {
        Command::new(PROGRAM)
            .args(["record", &busy.id().to_string(), "--duration", "2s", "--out"])
            .arg(&file)
            .output()
            .unwrap()
    };
    let (first, second) = (record(), record());
    group.remove().unwrap();
    busy.wait().unwrap();

    assert!(first.status.success() && second.status.code() == Some(2), "{first:?} {second:?}");
    let text = std::fs::read_to_string(&file).unwrap();
    let recording = Recording::read(text.as_bytes()).unwrap();
    assert!(!text.contains("PRIVATE") && !recording.is_cut && recording.header.limit_cores == Some(0.25));
    within(recording.used() as f64 / recording.length as f64, 0.2, 0.3);
    within(recording.nr_throttled as f64, 15.0, 22.0);
    let known: u64 = recording.samples.iter().flat_map(|sample| &sample.threads).map(|&(_, used)| used).sum();
    within(known as f64 / recording.used() as f64, if emulated() { 0.01 } else { 0.25 }, 1.0);
}

#[test]
fn a_limit_stretches_a_programs_computing_and_not_its_sleep() {
    let Some(bench) = Bench::new() else { return };
    let experiment = "cgroup.limit = ['250m', 'max']\nworkload.kind = 'command'";
    let script = format!(
        "i=0; while [ $i -lt {} ]; do i=$((i+1)); done; sleep 0.5",
        if emulated() { 4000 } else { 150_000 }
    );
    let run = bench.run(experiment, &["--no-report", "--", "sh", "-c", &script]).ended(0, &[]);
    let points = &run.summary()[0];
    let predicted = |point: usize, metric| points[point].figures(metric).predicted.unwrap();
    let (work, free) = (predicted(1, Metric::CpuPerOperation) / 1000.0, predicted(1, Metric::Elapsed));
    // The first and the last period's quota may each be had at once.
    within(predicted(0, Metric::Elapsed) - free, 3.0 * work - 0.3, 3.0 * work + 0.1);
    assert!(
        points[0].figures(Metric::Elapsed).measured.is_some()
            && run.dir.join("recordings/test-0.jsonl").exists()
    );
}
