use std::time::Duration;

use throttlelab_cgroup::Counters;

use super::causes::Cause::*;
use super::*;
use crate::predict::recorded::LimitGain;
use crate::watch::{Runtime, Server, ThreadActivity};

/// Ten seconds on two mostly idle CPUs. Limit, cores used, throttled periods and time; busy processes and
/// threads; the widest process's peak, and the runnable threads.
fn watched([limit, used, periods, time]: [f64; 4], busy: [usize; 2], [peak, runnable]: [f64; 2]) -> Evidence {
    let over_ten = |rate: f64| Some(Duration::from_secs_f64(10.0 * rate));
    let grown = Counters {
        usage: over_ten(used),
        nr_periods: Some(100),
        nr_throttled: Some((100.0 * periods) as u64),
        throttled: over_ten(time),
        throttled_local: over_ten(time),
        ..Counters::default()
    };
    let units = ThreadActivity {
        busy_processes: busy[0],
        busy_threads: busy[1],
        cpu_cores: used,
        peak_cores: peak,
        peak_process_cores: peak,
        runnable_in_one_process: runnable / busy[0].max(1) as f64,
        runnable,
        asleep: busy[1] as f64 - runnable,
        ..ThreadActivity::default()
    };
    Evidence {
        limit_cores: Some(limit),
        cpus: Some(2),
        node_idle: Some(0.4),
        units: Some(units),
        ..Evidence::of(&grown, over_ten(1.0), Duration::from_millis(100))
    }
}

fn running(mut seen: Evidence, runtime: Option<Runtime>, server: Option<Server>) -> Diagnosis {
    let software = &mut seen.units.as_mut().unwrap().software;
    (software.runtime, software.server, software.collector_threads) = (runtime, server, 8);
    Diagnosis::of(seen)
}

fn cause(seen: Evidence) -> Option<Cause> {
    Diagnosis::of(seen).cause
}

fn setting(diagnosis: Diagnosis) -> (&'static str, usize) {
    match diagnosis.first_remedy {
        Some(Remedy::Set { setting, value, .. }) => (setting, value),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_time_lost_decides_and_not_the_share_of_periods() {
    assert_eq!(cause(watched([1.0, 1.0, 0.94, 0.02], [1, 40], [1.2, 1.1])), Some(Harmless));
    assert_eq!(cause(watched([1.0, 1.0, 0.97, 0.94], [1, 2], [2.0, 2.0])), Some(ParallelThreads));
    assert_eq!(cause(watched([1.0, 0.3, 0.0, 0.0], [1, 1], [1.0, 0.3])), Some(NotThrottled));
}

#[test]
fn waiters_for_a_lock_on_a_wide_host_are_no_loss() {
    assert_eq!(cause(watched([1.0, 1.0, 0.94, 0.2], [1, 40], [1.2, 1.2])), Some(Harmless));
}

#[test]
fn a_pool_is_named_where_its_bursts_are_too_short_to_see() {
    assert_eq!(cause(watched([1.0, 1.0, 1.0, 90.0], [1, 96], [1.0, 95.0])), Some(ParallelThreads));
}

#[test]
fn rare_long_stalls_matter_at_a_low_mean_usage() {
    let found = Diagnosis::of(watched([4.0, 2.0, 0.02, 0.05], [16, 16], [1.0, 2.1]));
    assert_eq!((found.cause, found.also_possible), (Some(DemandAboveLimit), vec![TooManyWorkers]));
}

#[test]
fn the_number_of_busy_units_tells_the_rest_apart() {
    assert_eq!(cause(watched([0.1, 0.1, 1.0, 1.8], [9, 9], [0.3, 9.0])), Some(SubCoreLimit));
    assert_eq!(cause(watched([0.5, 0.5, 1.0, 0.5], [1, 1], [1.0, 1.0])), Some(DemandAboveLimit));
    assert_eq!(cause(watched([1.5, 1.5, 1.0, 0.5], [2, 2], [1.0, 2.0])), Some(DemandAboveLimit));
    assert_eq!(cause(watched([1.0, 1.0, 1.0, 1.0], [0, 0], [0.0, 0.0])), Some(Undetermined));
}

#[test]
fn idle_periods_do_not_shorten_the_stall() {
    let seen = Evidence {
        nr_periods: Some(40),
        throttled_periods: Some(0.25),
        ..watched([0.2, 0.03, 0.1, 0.08], [1, 1], [1.0, 0.11])
    };
    assert!((Diagnosis::of(seen).stall_ms.unwrap() - 80.0).abs() < 1e-6);
}

#[test]
fn threads_that_sleep_are_kept_and_the_limit_is_raised() {
    for runtime in [None, Some(Runtime::Python), Some(Runtime::Openblas), Some(Runtime::Node)] {
        let found =
            running(watched([0.5, 0.485, 0.8, 0.6], [1, 40], [1.1, 6.0]), runtime, Some(Server::Uvicorn));
        assert_eq!(found.first_remedy, Some(Remedy::RaiseLimit { limit_cores: 1.3 }), "{runtime:?}");
    }
}

#[test]
fn workers_are_cut_only_as_far_as_their_waiting_allows() {
    let workers = |runnable| watched([1.0, 1.0, 1.0, 1.0], [32, 32], [1.0, runnable]);
    assert_eq!(setting(running(workers(32.0), None, Some(Server::Gunicorn))), ("--workers", 1));
    assert_eq!(setting(running(workers(26.0), None, Some(Server::PhpFpm))), ("pm.max_children", 8));
    assert_eq!(setting(running(workers(3.0), None, Some(Server::Nginx))), ("worker_processes", 1));
    assert_eq!(running(workers(3.0), None, Some(Server::Gunicorn)).cause, Some(DemandAboveLimit));
}

#[test]
fn each_runtime_gets_its_own_setting_and_enough_to_use_the_limit() {
    for (runtime, name) in [
        (Runtime::Go, "GOMAXPROCS"),
        (Runtime::Jvm, "-XX:ActiveProcessorCount"),
        (Runtime::Dotnet, "DOTNET_PROCESSOR_COUNT"),
        (Runtime::Node, "UV_THREADPOOL_SIZE"),
        (Runtime::Openblas, "OPENBLAS_NUM_THREADS"),
    ] {
        let seen = watched([1.5, 1.5, 1.0, 6.5], [1, 8], [8.0, 8.0]);
        assert_eq!(setting(running(seen, Some(runtime), None)), (name, 2));
    }
}

/// One thread that always wants a CPU, gets a tenth of one, and has no throttled time of its own.
fn waiting() -> Evidence {
    watched([1.0, 0.1, 0.0, 0.0], [1, 1], [1.0, 1.0])
}

#[test]
fn a_hidden_quota_shows_in_the_local_counter() {
    let seen = Evidence {
        throttled_seconds: Some(9.0),
        ancestor_throttled_seconds: Some(9.0),
        throttled_time: Some(0.9),
        ..waiting()
    };
    let found = Diagnosis::of(seen);
    assert_eq!(
        (found.cause, found.time_lost, found.evidence.throttled_periods),
        (Some(AncestorLimit), Some(0.9), None)
    );
}

#[test]
fn without_that_counter_a_group_that_waits_is_never_told_no() {
    let old = Evidence { ancestor_throttled_seconds: None, ..waiting() };
    let found = Diagnosis::of(old);
    assert_eq!((found.matters, found.time_lost), (Some(true), Some(0.9)));
    assert!(found.also_possible.contains(&AncestorLimit));
    let slight =
        Evidence { ancestor_throttled_seconds: None, ..watched([1.0, 0.3, 0.0, 0.0], [1, 4], [1.0, 0.33]) };
    assert_eq!(Diagnosis::of(slight).matters, None);
}

#[test]
fn waiting_on_a_busy_node_is_starvation() {
    let found = Diagnosis::of(Evidence { node_idle: Some(0.0), ..waiting() });
    assert_eq!(
        (found.cause, found.first_remedy),
        (Some(Starved), Some(Remedy::RaiseRequest { request_cores: 1.0 }))
    );
    let fills_the_node =
        Evidence { node_idle: Some(0.0), ..watched([4.0, 2.0, 0.0, 0.0], [8, 8], [1.0, 8.0]) };
    assert_eq!(cause(fills_the_node), Some(NotThrottled));
}

#[test]
fn a_watch_that_missed_the_stalls_gives_no_verdict() {
    let found =
        Diagnosis::of(Evidence { missed_stalls: true, ..watched([1.0, 0.3, 0.0, 0.0], [1, 1], [1.0, 0.3]) });
    assert_eq!((found.matters, found.cause), (None, None));
}

#[test]
fn advice_above_what_is_predicted_to_do_says_so() {
    let gain = |(limit_cores, delay)| LimitGain {
        limit_cores,
        added_delay_p99_ms: Some(delay),
        most_throughput: None,
    };
    let gains = [(0.1, 0.0), (0.15, 30.0), (0.2, 0.3), (0.4, 0.0)].map(gain);
    assert!(wording::lower_limit_may_do(0.4, &gains).unwrap().contains(" 200m "));
    assert_eq!(wording::lower_limit_may_do(0.2, &gains), None);
}
