//! What the workloads do by themselves, which is the same on either version of cgroups. Each bound
//! follows from the mechanism, and leaves room for a host that takes half the CPU away.

use throttlelab::spec::Metric::*;

use crate::running::{Bench, within, work_within};

#[test]
fn the_lock_lets_one_thread_of_each_process_compute() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure("cgroup.cpus = 2\nworkload = { kind = 'spin', threads = 4, gil = true }");
    // Without the lock it would be 2. Hand-overs take a little of the second CPU.
    within(at(0, CpuCores), 0.3, 1.2);
    work_within(at(0, UsefulCores), 0.3, 1.0);
    within(at(0, GilHeld), 0.5, 1.0);
    within(at(0, GilWait), 2.0, 4.0);
}

#[test]
fn a_cpu_bound_thread_makes_a_convoy_and_a_spinning_barrier_collapses() {
    let Some(bench) = Bench::new() else { return };
    let convoy = bench.measure(
        "cgroup.cpus = 2\nworkload = { kind = 'convoy', threads = [0, 1], switch_interval = '50ms' }",
    );
    assert!(convoy(0, Throughput) > 3.0 * convoy(1, Throughput));
    work_within(convoy(1, BackgroundThroughput), 300.0, 1000.0);
    let team = bench.measure(
        "cgroup.cpus = 1\nworkload = { kind = 'fork-join', threads = 16, barrier = ['spin', 'sleep'] }",
    );
    // Each spinner uses up a turn of 0.7 ms or more in every phase.
    within(team(0, Throughput), 0.0, 100.0);
    assert!(team(1, Throughput) > 2.0 * team(0, Throughput));
}

#[test]
fn pools_follow_littles_law_whatever_serves_them() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure(
        "workload = { kind = 'pool', compute = '0.1ms', wait = '100ms', threads = 8, clients = 8 }
         case = [{ name = 'free', executor = ['threads', 'work-stealing', 'thread-per-request', 'async'] },
                 { name = 'slots', connections = 2 },
                 { name = 'blocking', executor = 'async', blocking = true, threads = 2 }]",
    );
    (0..4).for_each(|point| within(at(point, Throughput), 60.0, 94.0));
    (4..6).for_each(|point| within(at(point, Throughput), 14.0, 24.0));
}

#[test]
fn under_overload_latency_counts_from_when_a_request_was_due() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure(
        "workload = { kind = 'pool', compute = '0ms', wait = '20ms', arrivals = 'fixed', rate = 200 }
         case = [{ name = 'backlog', queue = ['none', 'unbounded'] }, { name = 'bounded', queue = 2 },
                 { name = 'starved', wait = '5s', warmup = '0ms' }]",
    );
    for point in 0..2 {
        // Of the 164 requests due in 820 ms, one thread serves at most 41.
        within(at(point, Unfinished), 123.0, 150.0);
        within(at(point, LatencyP99), 580.0, 820.0);
    }
    within(at(2, Rejected), 0.7, 0.9);
    within(at(2, LatencyP50), 40.0, 120.0);
    assert_eq!((at(3, Throughput), at(3, Unfinished)), (0.0, 120.0));
}

#[test]
fn a_pool_that_waits_for_itself_is_reported_and_ends() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure("workload = { kind = 'pool', threads = 2, subtasks = 1, clients = [1, 8] }");
    assert!(at(0, Deadlocked) == 0.0 && at(0, Throughput) > 0.0);
    assert_eq!((at(1, Deadlocked), at(1, Throughput)), (1.0, 0.0));
}

#[test]
fn real_cpython_runs_the_same_workloads() {
    let Some(bench) = Bench::new() else { return };
    if crate::require(throttlelab::measure::interpreter::describe("python3", 0.0)).is_none() {
        return;
    }
    let at = bench.measure(
        "cgroup.cpus = 2
         workload = { python = 'python3', gil = true }
         case = [{ name = 'spin', kind = 'spin', threads = 4, limit = '300m' },
                 { name = 'convoy', kind = 'convoy', threads = [0, 1], switch_interval = '50ms' },
                 { name = 'pool', kind = 'pool', threads = 8, wait = '100ms' },
                 { name = 'overload', kind = 'pool', wait = '20ms', arrivals = 'fixed', rate = 200 }]",
    );
    within(at(0, CpuCores), 0.25, 0.35);
    assert!(at(1, Throughput) > 3.0 * at(2, Throughput));
    within(at(3, Throughput), 60.0, 94.0);
    within(at(4, Unfinished), 123.0, 150.0);
}

#[test]
fn a_window_holds_whole_batches_and_says_what_it_cut_off() {
    let Some(bench) = Bench::new() else { return };
    let experiment = "workload = { kind = 'pool', arrivals = 'fixed', compute = '1ms' }
        case = [{ name = 'batches', rate = 10, batch = 20 }, { name = 'overload', wait = '20ms', rate = 200 }]";
    let summary = &bench.run(experiment, &["--no-report"]).ended(0, &["≥"]).summary()[0];
    assert_eq!(summary[0].figures(Throughput).measured.unwrap().mean, 10.0);
    assert_eq!([0, 1].map(|point| summary[point].figures(LatencyP99).measured_is_bound), [false, true]);
}

#[test]
fn the_manifest_names_the_real_cpython_of_this_run_and_not_the_calibrations() {
    let Some(bench) = Bench::new() else { return };
    let Some(python) = crate::require(throttlelab::measure::interpreter::describe("python3", 0.0)) else {
        return;
    };
    let first = bench.run("workload = { kind = 'spin', python = 'python3' }", &["--no-report"]);
    let mut earlier = first.ended(0, &[]);
    earlier.manifest.calibration.interpreters.values_mut().for_each(|found| found.version = "3.0".into());
    earlier.save().unwrap();
    let out = bench.dir.path().join("later");
    let mut later = std::process::Command::new(crate::running::PROGRAM);
    later
        .arg("run")
        .arg(first.out.with_file_name("test.toml"))
        .arg("--no-report")
        .arg("--calibration")
        .arg(&first.out);
    let later =
        crate::running::Finished::of(later.arg("--out").arg(&out).output().unwrap(), out).ended(0, &[]);
    let [before, after] = [&earlier, &later].map(|run| &run.manifest.calibration.interpreters["python3"]);
    assert_eq!((&after.version, after.iterations_per_s), (&python.version, before.iterations_per_s));
}

#[test]
fn many_event_loops_wake_for_fewer_requests_each() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure("cgroup.cpus = 2\nworkload = { kind = 'event-loop', processes = [1, 32], clients = 32, compute = '1ms' }");
    // A request is 1 ms of the server's and 1 ms of the client's, on two CPUs.
    (0..2).for_each(|point| work_within(at(point, Throughput), 100.0, 1000.0));
    (0..2).for_each(|point| within(at(point, UsefulCores) / at(point, Throughput), 0.0009, 0.0011));
    within(at(1, ContextSwitches) / at(1, Throughput), 0.3, f64::INFINITY);
}

#[test]
fn a_working_set_beyond_the_caches_slows_the_work() {
    let Some(bench) = Bench::new() else { return };
    let run = bench
        .run(
            "cgroup.cpus = 1\nworkload = { kind = 'spin', working_set = ['16Ki', '128Mi'] }",
            &["--no-report"],
        )
        .ended(0, &[]);
    let cost = |point: usize| run.summary()[0][point].figures(CpuPerOperation);
    assert!(cost(1).measured.unwrap().mean > 1.5 * cost(0).measured.unwrap().mean);
    assert!(cost(1).predicted.unwrap() > 1.5 * cost(0).predicted.unwrap());
    assert!(run.manifest.calibration.machine.costs.misses.is_some());
}
