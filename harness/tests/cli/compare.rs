//! `compare` and `history`.

use rand::{RngExt, SeedableRng};
use serde_json::json;
use throttlelab::analyse::compare::{ChangeVerdict, Comparison, Options, thresholds};
use throttlelab::spec::Metric;
use throttlelab::store::{Manifest, Run, Status};

use crate::invented::{SPREAD, call, compare, interpreted, manifest, paired, run_with, saved, spin, steady};

#[test]
fn each_verdict_has_its_exit_code() {
    let base = spin(1000.0);
    compare(&base, &spin(995.0), &[]).says(0, &["Passed: 2 unchanged"]);
    compare(&base, &spin(1050.0), &[]).says(0, &["Passed: 2 improved", "+5.0%"]);
    compare(&base, &spin(950.0), &[]).says(1, &["Regression: 2 regressed", "-5.0%"]);
    compare(&base, &spin(972.0), &[]).says(4, &["Inconclusive: 2 inconclusive"]);
}

#[test]
fn thresholds_can_be_set_for_all_metrics_or_for_one() {
    let (base, new) = (spin(1000.0), spin(950.0));
    compare(&base, &new, &["--threshold", "10%"]).says(0, &["2 unchanged"]);
    compare(&base, &new, &["--threshold", "10%", "--threshold", "throughput=4%"]).says(1, &[]);
    compare(&base, &new, &["--threshold", "throughput=1%,100"]).says(0, &[]);
    compare(&base, &new, &["--threshold", "throughput=off"]).says(4, &["no gated metric"]);
    compare(&base, &new, &["--threshold", "5"]).says(2, &["percentage such as 5%"]);
    compare(&base, &new, &["--threshold", "speed=5%"]).says(2, &["no metric \"speed\""]);
}

#[test]
fn a_doubled_tail_is_found_among_random_arrivals_by_pairing_seeds() {
    let pool = |seed, factor: f64| {
        let manifest =
            Manifest { seed, ..manifest(json!({"kind": "pool", "arrivals": "poisson", "rate": 100})) };
        run_with(manifest, |slot| {
            let luck = SPREAD[slot.repetition];
            vec![(Metric::Throughput, 100.0 + 10.0 * luck), (Metric::LatencyP99, factor * 20.0 * luck.exp())]
        })
    };
    compare(&pool(1, 1.0), &pool(1, 1.1), &[]).says(0, &["4 unchanged"]);
    compare(&pool(1, 1.0), &pool(1, 2.0), &[]).says(1, &["2 regressed, 2 unchanged", "+100.0%"]);
    compare(&pool(1, 1.0), &pool(2, 2.0), &[]).says(4, &["cannot be paired"]);
}

#[test]
fn a_counter_near_zero_has_to_pass_its_floor() {
    let rejecting = |share: f64| run_with(manifest(json!({})), |_| vec![(Metric::Rejected, share)]);
    compare(&rejecting(0.0), &rejecting(0.002), &[]).says(0, &["2 unchanged"]);
    compare(&rejecting(0.0), &rejecting(0.05), &[]).says(1, &["+0.0500"]);
}

#[test]
fn a_recalibration_neither_hides_a_slower_interpreter_nor_invents_one() {
    let at = |settings, speed, mean| steady(interpreted(manifest(settings), speed), mean);
    // The host is slower, and so are its operations smaller.
    compare(&at(json!({}), 1.0, 1000.0), &at(json!({}), 0.9, 1000.0), &[])
        .says(1, &["-10.0%", "calibration of python3: 100.00 → 90.00"]);
    // The host is the same, and only the calibration read high.
    compare(&at(json!({}), 1.0, 1000.0), &at(json!({}), 1.1, 1000.0 / 1.1), &[]).says(0, &["2 unchanged"]);
    // A rate that clients set does not depend on it.
    let open = json!({"kind": "pool", "arrivals": "fixed", "rate": 1000});
    compare(&at(open.clone(), 1.0, 1000.0), &at(open, 0.9, 1000.0), &[]).says(0, &["2 unchanged"]);
    let waiting = json!({"kind": "pool", "arrivals": "closed", "wait": 9});
    compare(&at(waiting.clone(), 1.0, 100.0), &at(waiting, 0.9, 101.0), &[]).says(4, &["--calibration"]);
}

#[test]
fn a_slower_cpu_shows_in_its_own_metric() {
    let at = |speed: f64| {
        run_with(manifest(json!({})), |_| vec![(Metric::Throughput, 1000.0), (Metric::CpuSpeed, speed)])
    };
    compare(&at(50.0), &at(45.0), &[]).says(0, &["cpu_speed: 50.0 → 45.0"]);
    compare(&at(50.0), &at(35.0), &[]).says(1, &["-30.0%"]);
}

#[test]
fn a_program_is_not_blamed_or_excused_for_the_hosts_speed() {
    let at = |rate: f64, speed: f64| {
        let program = manifest(json!({"kind": "command", "command": ["app"]}));
        run_with(program, |_| vec![(Metric::Throughput, rate), (Metric::CpuSpeed, speed)])
    };
    compare(&at(1000.0, 50.0), &at(950.0, 50.5), &[]).says(1, &[]);
    compare(&at(1000.0, 50.0), &at(900.0, 45.0), &[]).says(4, &["CPU's own speed", "scaled half-way"]);
    compare(&at(1000.0, 50.0), &at(850.0, 45.0), &[]).says(1, &[]);
    compare(&at(1000.0, 50.0), &at(1040.0, 55.0), &[]).says(4, &[]);
}

#[test]
fn values_that_are_masked_are_not_known_to_agree() {
    let run = |file: &str| {
        let mut program = manifest(json!({"kind": "command", "command": ["app", "{file}"], "file": file}));
        program.experiments[0].variables = vec!["file".into()];
        steady(program, 100.0)
    };
    compare(&run("***"), &run("***"), &[]).says(0, &["file in service: masked"]);
    assert!(!compare(&run("a.txt"), &run("a.txt"), &[]).says(0, &[]).stdout.contains("masked"));
}

#[test]
fn a_gate_without_a_pair_that_counts_says_so() {
    let empty = Run::empty("".into(), paired(30.0, "1%", &[]));
    compare(&empty, &empty, &[]).says(4, &["no trial counts"]);
    let history = call("history", [saved(&empty).path(), saved(&empty).path()], &[]);
    assert!(!history.says(4, &["no trial counts"]).stdout.contains("No step"));
}

#[test]
fn noisy_failed_and_untaken_trials_neither_pass_nor_regress() {
    for mean in [1000.0, 500.0] {
        let mut noisy = spin(mean);
        noisy.trials.iter_mut().step_by(5).for_each(|trial| trial.status = Status::Noisy);
        compare(&spin(1000.0), &noisy, &[]).says(4, &["in the new run, 1 of 5 trials were noisy"]);
    }
    let mut failing = run_with(manifest(json!({})), |_| vec![]);
    failing
        .trials
        .iter_mut()
        .for_each(|trial| (trial.status, trial.note) = (Status::Failed, "exit code 7".into()));
    compare(&spin(1000.0), &failing, &[]).says(4, &["5 of 5 trials failed (exit code 7)"]);
    let mut unfinished = spin(1000.0);
    unfinished.trials.pop();
    unfinished.details.pop();
    compare(&spin(1000.0), &unfinished, &[]).says(4, &["--resume"]);
    let once = || steady(manifest(json!({"repetitions": 1})), 1000.0);
    compare(&once(), &once(), &[]).says(4, &["2 or more repetitions"]);
}

#[test]
fn a_disturbed_attempt_is_left_out() {
    let mut new = spin(1000.0);
    new.trials.push(throttlelab::store::Trial { attempt: 1, ..new.trials[0].clone() });
    (new.trials[0].status, new.trials[0].metrics) = (Status::Disturbed, [(Metric::Throughput, 1.0)].into());
    compare(&spin(1000.0), &new, &[]).says(0, &["2 unchanged"]);
}

#[test]
fn points_are_matched_by_their_settings() {
    let mut reordered = manifest(json!({"duration": 2000, "a_later_key": 1}));
    reordered.experiments[0].points.reverse();
    let by_threads = |manifest: Manifest| {
        let points = manifest.experiments[0].points.clone();
        run_with(manifest, |slot| {
            vec![(Metric::Throughput, 100.0 * points[slot.point].spec.workload().unwrap().threads as f64)]
        })
    };
    let base = by_threads(manifest(json!({})));
    compare(&base, &by_threads(reordered), &[]).says(0, &["2 unchanged"]);

    let mut fewer = manifest(json!({}));
    fewer.experiments[0].points.remove(0);
    let fewer = by_threads(fewer);
    compare(&base, &fewer, &[]).says(4, &["Only in the base run:\n  service threads=1"]);
    compare(&base, &fewer, &["--allow-missing"]).says(0, &["1 unchanged"]);
    compare(&fewer, &base, &[]).says(0, &["Only in the new run:\n  service threads=1"]);

    let heavier = steady(manifest(json!({"compute": 2})), 500.0);
    compare(&spin(1000.0), &heavier, &["--allow-missing"])
        .says(4, &["no point in common", "--ignore compute"]);
    compare(&spin(1000.0), &heavier, &["--ignore", "compute"]).says(1, &["1ms → 2ms"]);
}

#[test]
fn two_programs_on_two_kernels_are_compared_and_the_differences_listed() {
    let program = |name: &str, kernel: &str, mean| {
        let mut manifest = manifest(json!({"kind": "command", "command": [name]}));
        (manifest.experiments[0].name, manifest.host.kernel) = (name.into(), kernel.into());
        steady(manifest, mean)
    };
    compare(&program("old", "6.12", 1000.0), &program("new", "6.18", 900.0), &[])
        .says(1, &["kernel: 6.12 → 6.18", r#"["old"] → ["new"]"#]);
}

#[test]
fn a_prediction_is_refused() {
    let predicted = steady(Manifest { cgroup_version: None, ..manifest(json!({})) }, 0.0);
    compare(&spin(1000.0), &predicted, &[]).says(2, &["a prediction, not a measurement"]);
}

#[test]
fn false_alarms_are_controlled_over_a_large_table() {
    let mut manifest = manifest(json!({}));
    manifest.experiments[0].points = vec![manifest.experiments[0].points[0].clone(); 50];
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    // So scattered that a test of each row by itself would raise an alarm in most tables.
    let mut noise = || {
        run_with(manifest.clone(), |_| {
            vec![(Metric::Throughput, (0..10).map(|_| random.random_range(5.0..15.0)).sum())]
        })
    };
    let options = Options { rules: thresholds::rules(&[], false), drift: 0.005, ignored: vec![] };
    let alarms = (0..100)
        .filter(|_| Comparison::of(&noise(), &noise(), &options, false).verdict == ChangeVerdict::Regressed);
    let alarms = alarms.count();
    assert!(alarms <= 10, "{alarms} in 100 tables");
}

#[test]
fn history_names_the_run_of_a_step_and_skips_a_noisy_one() {
    let dated = |(day, mean): (u32, f64)| -> Run {
        let mut run =
            steady(Manifest { started: format!("2027-01-0{day}T00:00:00Z"), ..manifest(json!({})) }, mean);
        run.trials.iter_mut().filter(|_| mean < 600.0).for_each(|trial| trial.status = Status::Noisy);
        run
    };
    let dirs: Vec<_> =
        (1..).zip([1000.0, 500.0, 1004.0, 997.0, 940.0, 944.0]).map(|day| saved(&dated(day))).collect();
    let found =
        call("history", dirs.iter().rev().map(|dir| dir.path()), &["--json"]).says(0, &["noisy"]).json();
    let trend = &found["trends"][0];
    assert_eq!(trend["values"][1], json!(null));
    assert_eq!(trend["steps"].as_array().unwrap().len(), 1);
    assert_eq!((&trend["steps"][0]["run"], &trend["steps"][0]["verdict"]), (&json!(4), &json!("regressed")));
    let chart = std::fs::read_to_string(dirs[5].path().join("history/service-throughput.svg")).unwrap();
    assert!(chart.contains("regressed -5.8%"));
}
