//! What a limit and a weight do to spinners. Each bound leaves room for a host that takes half the CPU away.

use throttlelab::spec::Metric::*;
use throttlelab::store::Reading;
use throttlelab::store::timeline::State;

use crate::running::{Bench, emulated, within, work_within};

#[test]
fn spinners_get_their_quota_and_stall_for_the_rest() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure(
        "cgroup = { limit = '200m', cpus = 2 }
         workload = { kind = 'spin', threads = [1, 16] }
         measure = { duration = '1s', repetitions = 2 }",
    );
    for point in 0..2 {
        // Each end of the window is uncertain by a tick of at most 10 ms on each CPU, and a late reading.
        within(at(point, CpuCores), 0.17, 0.23);
        // A guest is charged for the time that its virtual CPUs wait for real ones.
        work_within(at(point, Throughput), if emulated() { 40.0 } else { 100.0 }, 225.0);
        within(at(point, ThrottledPeriods), 0.85, 1.0);
    }
    within(at(0, ThrottledTime), 0.55, 0.9);
    within(at(1, ThrottledTime), 1.3, 1.95);
}

#[test]
fn a_weight_divides_a_cpu_and_a_new_limit_applies() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure(
        "cgroup.cpus = 1
         workload.kind = 'spin'
         case = [{ name = 'shared', weight = 300, neighbour_threads = 2 },
                 { name = 'resized', limit = '100m', resize_limit = '400m', resize_at = '300ms' }]",
    );
    within(at(0, CpuCores) / at(0, NeighbourCores), 2.3, 4.0);
    // The write itself refills the pool, which may add one quota.
    within(at(1, CpuCores), 0.19, 0.35);
}

#[test]
fn a_run_leaves_its_files_a_timeline_and_verdicts() {
    let Some(bench) = Bench::new() else { return };
    let experiment = "cgroup = { limit = '200m', cpus = [1, 4000] }
        workload.kind = 'spin'
        measure = { duration = '500ms', repetitions = 3 }
        expect = [{ metric = 'cpu_cores', at = { cpus = 1 }, at_least = 0.9 }]";
    let finished = bench.run(experiment, &["--check"]);
    // A noisy trial gives no verdict, and so cannot fail the gate either.
    let noisy = finished.said.contains("stayed noisy");
    let run = finished.ended(if noisy { 4 } else { 1 }, &["EXPECTED: holds", "Measuring on cgroup v"]);
    assert!(run.trials.iter().all(|trial| trial.point == 0) && run.predictions.len() == 2);
    for file in ["summary.csv", "report.html", "plots/test.png", "plots/test-timeline.svg"] {
        assert!(finished.out.join(file).is_file(), "{file}");
    }
    let track = run.timelines[0].measured.as_ref().unwrap();
    let running = track.lanes[0].spans.iter().filter(|span| matches!(span.state, State::Running(_)));
    within(running.map(|span| (span.to_us - span.from_us) as f64).sum::<f64>(), 30e3, 85e3);
    assert_eq!(track.period_boundaries_us.len(), 3);
    assert!(
        std::fs::read_to_string(finished.out.join("plots/test-timeline.svg")).unwrap().contains("refills")
    );
    assert!(
        run.trials
            .iter()
            .all(|trial| trial.metrics[&CpuSpeed] > 0.0 && trial.readings[&Reading::CpuSpeedAfter] > 0.0)
    );
    assert!(!emulated() || run.manifest.cgroup_version == Some(2));
}
