//! `run --against`, with invented trials in place of the kernel.

use std::cell::Cell;
use std::fs;

use tempfile::TempDir;
use throttlelab::analyse::compare::pairs;
use throttlelab::measure::Measurement;
use throttlelab::measure::pairs::take_missing;
use throttlelab::spec::{Metric, TrialFigures};
use throttlelab::store::{Manifest, Reading, Run, Shard, Slot, Status};

use crate::invented::{Outcome, SPREAD, call, paired, planned, saved};
use crate::rounds::Scripted;

const NEW: usize = 0;

/// A trial of half a second. The new side takes `change` more, with this much scatter.
fn timed(slot: Slot, change: f64, scatter: f64) -> Measurement {
    let more = if slot.experiment == NEW { change + scatter * SPREAD[slot.repetition % 5] } else { 0.0 };
    let metrics = [
        (Metric::Elapsed, 0.4 * (1.0 + more)),
        (Metric::Throughput, 2.5 / (1.0 + more)),
        (Metric::CpuPerOperation, 200.0),
    ]
    .into();
    Measurement {
        figures: TrialFigures { metrics, ..TrialFigures::default() },
        readings: [(Reading::TrialMs, 500.0)].into(),
        ..Measurement::default()
    }
}

fn go_on(dir: &TempDir, script: impl Fn(usize, Slot) -> Measurement) -> Run {
    let mut run = Run::reopen(dir.path()).unwrap();
    let rules = pairs::rules(&run, &[]).unwrap();
    take_missing(&Scripted(Cell::new(0), script), &mut run, &|run| pairs::undecided(run, &rules)).unwrap();
    Run::open(dir.path()).unwrap()
}

fn taken(manifest: Manifest, script: impl Fn(usize, Slot) -> Measurement) -> (TempDir, Run) {
    let dir = saved(&Run::empty("".into(), manifest));
    let run = go_on(&dir, script);
    (dir, run)
}

fn judged(dir: &TempDir, options: &[&str]) -> Outcome {
    call("compare", [dir.path()], options)
}

fn statuses(run: &Run) -> String {
    run.trials.iter().map(|trial| trial.status.to_string().remove(0)).collect()
}

#[test]
fn a_plain_verdict_stops_the_run_and_is_written_as_compare_writes_it() {
    let (dir, run) = taken(paired(30.0, "1%", &[]), |_, slot| timed(slot, 0.02, 0.001));
    assert_eq!(run.trials.len(), 10);
    let row = &judged(&dir, &["--json"]).says(1, &[]).json()["rows"][0];
    assert_eq!([&row["metric"], &row["verdict"]], ["elapsed", "regressed"]);
    assert!((row["change"].as_f64().unwrap() - 0.02).abs() < 1e-4);
    judged(&dir, &["--threshold", "5%"]).says(0, &["Passed"]);
    judged(&dir, &["--threshold", "5%", "--threshold", "latency_p99=1%"]).says(4, &["no point measures"]);
    judged(&dir, &["--drift", "50%"]).says(2, &["NEW"]);

    call("export", [dir.path()], &[]).says(0, &[]);
    let read = |name| fs::read_to_string(dir.path().join("exports").join(name)).unwrap();
    assert!(read("junit.xml").contains(r#"tests="2" failures="1""#));
    assert!(read("summary.md").starts_with("## Regression") && !read("bencher.json").contains("base"));
}

#[test]
fn the_report_has_the_verdicts_and_the_chart_of_the_pairs_also_for_a_paper() {
    let (dir, _) = taken(paired(30.0, "1%", &[]), |_, slot| timed(slot, 0.02, 0.001));
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    call("report", [dir.path()], &["--formats", "svg"]).says(0, &["Regression"]);
    let page = read("report.html");
    assert!(page.contains("Regression: 1 regressed") && page.contains("the new side against its base"));
    call("report", [dir.path()], &["--formats", "svg", "--paper"]).says(0, &[]);
    assert!(read("plots/true-pairs-1col.txt").contains("one pair of trials"));
}

#[test]
fn the_sides_share_a_seed_and_take_turns_to_go_first_until_the_budget_is_spent() {
    let (dir, run) = taken(paired(40.0, "1%", &[]), |_, slot| timed(slot, 0.0, 0.2));
    assert_eq!(run.trials.len(), 80);
    for pair in run.trials.chunks(2) {
        assert!(pair[0].seed == pair[1].seed && pair[0].experiment != pair[1].experiment);
    }
    assert!(
        run.trials.chunks(4).all(|two| two[0].experiment != two[2].experiment && two[0].seed != two[2].seed)
    );
    assert!((5..=15).contains(&run.trials.chunks(4).filter(|two| two[0].experiment == NEW).count()));

    judged(&dir, &[]).says(4, &["could have seen", "--budget"]);
    let found = judged(&dir, &["--json"]).json();
    let [seen, budget] =
        ["detectable", "budget_s"].map(|name| found["rows"][0]["shortfall"][name].as_f64().unwrap());
    // Ten times finer takes a hundred times as long.
    let times_finer = (1.0 + seen / 0.4).ln() / 1.01f64.ln();
    assert!((budget / (40.0 * times_finer.powi(2)) - 1.0).abs() < 1e-6, "{seen} {budget}");
}

fn slot_of(pair: usize) -> Slot {
    Slot { experiment: NEW, point: 0, repetition: pair }
}

#[test]
fn any_five_pairs_in_a_row_cover_the_period() {
    let plan = paired(30.0, "1%", &[]);
    for first in 0..50 {
        let mut phases =
            Vec::from_iter((first..first + 5).map(|pair| plan.phases_of(slot_of(pair)).unwrap()[0]));
        phases.sort_by(f64::total_cmp);
        phases.push(phases[0] + 1.0);
        assert!(phases.windows(2).all(|two| two[1] - two[0] < 0.25), "{phases:?}");
    }
    assert_eq!(Manifest { pairing: None, ..plan }.phases_of(slot_of(0)), None);
}

#[test]
fn a_kernel_that_keeps_a_pod_in_step_is_left_to_do_so() {
    let mut plan = paired(30.0, "1%", &["--set", "limit=500m", "--set", "pod_limit=same"]);
    for (kernel, is_spread) in [("6.4.0", false), ("6.5.0", true)] {
        plan.host.kernel = kernel.into();
        assert_eq!(plan.phases_of(slot_of(0)).is_some(), is_spread);
    }
}

#[test]
fn each_point_stops_on_its_own() {
    let plan = paired(20.0, "1%", &["--set", "limit=500m,1"]);
    let (_, run) = taken(plan, |_, slot| timed(slot, 0.0, [0.001, 0.2][slot.point]));
    assert_eq!([0, 1].map(|point| run.trials.iter().filter(|trial| trial.point == point).count()), [10, 40]);
}

#[test]
fn a_pair_with_a_disturbed_trial_is_taken_again_whole_and_never_counts() {
    let busy = |slot| Measurement { disturbance: Some("others used 1 core".into()), ..timed(slot, 5.0, 0.0) };
    let (dir, run) = taken(paired(30.0, "1%", &[]), |call, slot| {
        if [1, 4].contains(&call) { busy(slot) } else { timed(slot, 0.0, 0.001) }
    });
    assert_eq!(statuses(&run), "ddoodoooooooo");
    judged(&dir, &[]).says(0, &["5 pairs", "2 that did not count"]);

    let (dir, run) = taken(paired(5.0, "1%", &[]), |_, slot| busy(slot));
    assert_eq!(statuses(&run), "d".repeat(9));
    judged(&dir, &[]).says(4, &["the host was busy"]);
}

#[test]
fn a_side_that_fails_or_answers_with_errors_never_passes() {
    for side in [0, 1] {
        let is_hit = |slot: Slot| (slot.experiment, slot.repetition) == (side, 3);
        let failing = |_, slot| Measurement {
            failure: is_hit(slot).then(|| "it broke".into()),
            ..timed(slot, -0.5, 0.001)
        };
        judged(&taken(paired(30.0, "1%", &[]), failing).0, &[]).says(4, &["failed (it broke"]);
        let erring = |_, slot| {
            let mut measured = timed(slot, -0.5, 0.001);
            measured.figures.metrics.insert(Metric::Errors, if is_hit(slot) { 0.001 } else { 0.0 });
            measured
        };
        judged(&taken(paired(30.0, "1%", &[]), erring).0, &[]).says(4, &["answered with errors"]);
    }
}

#[test]
fn a_run_cut_between_a_pairs_rows_cannot_pass_and_resumes_to_the_same_pairs() {
    let script = |_, slot| timed(slot, 0.0, 0.001);
    let (_, whole) = taken(paired(30.0, "1%", &[]), script);
    let cut = Run { trials: whole.trials[..9].into(), details: whole.details[..9].into(), ..whole.clone() };
    let dir = saved(&cut);
    judged(&dir, &[]).says(4, &["--resume"]);
    let resumed = go_on(&dir, script);
    assert_eq!(statuses(&resumed), "oooooooodoo");
    assert_eq!(
        [resumed.trials[9].slot(), resumed.trials[10].slot()],
        [whole.trials[8].slot(), whole.trials[9].slot()]
    );
    assert_eq!(go_on(&dir, script).trials, resumed.trials);
}

#[test]
fn shards_share_the_budget_and_are_judged_once_they_are_merged() {
    let shard = |index| {
        let plan = Manifest { shard: Some(Shard { index, count: 2 }), ..paired(12.0, "1%", &[]) };
        taken(plan, |_, slot| timed(slot, 0.02, 0.001))
    };
    let ((first, _), (second, mut run), out) = (shard(1), shard(2), TempDir::new().unwrap());
    let merge = |second: &TempDir| {
        call("merge", [first.path(), second.path()], &["--out", out.path().to_str().unwrap()])
    };
    run.trials.truncate(6);
    run.details.truncate(6);
    merge(&saved(&run)).says(2, &["shard 2/2 has not spent"]);
    merge(&second).says(0, &["24 trials"]);
    let merged = Run::open(out.path()).unwrap();
    assert!(merged.trials.iter().take(12).map(|trial| trial.repetition).eq(0..12));
    assert!(
        merged.trials.iter().all(|trial| trial.status == Status::Ok)
            && out.path().join("plots/true-pairs.svg").exists()
    );
    judged(&out, &[]).says(1, &["12 pairs"]);
}

#[test]
fn history_follows_the_new_side() {
    let dirs =
        [0.0, 0.0, 0.2].map(|change| taken(paired(30.0, "1%", &[]), |_, slot| timed(slot, change, 0.001)).0);
    let history =
        call("history", dirs.iter().map(TempDir::path), &["--json", "--keep-order"]).says(0, &[]).json();
    assert_eq!(history["trends"].as_array().unwrap().len(), 1);
    assert_eq!(history["trends"][0]["steps"][0]["run"], 2);
}

#[test]
fn unlike_limits_do_not_pass_before_a_rare_stall_could_show() {
    let plan = paired(200.0, "1%", &["--set", "limit=390m", "--against", "limit=400m"]);
    let (dir, _) =
        taken(plan, |_, slot| timed(slot, if slot.repetition % 6 == 5 { 0.15 } else { 0.0 }, 0.001));
    judged(&dir, &[]).says(1, &["limit: 400m → 390m"]);
}

#[test]
fn the_base_is_each_point_with_one_thing_changed_and_the_same_window() {
    let plan =
        planned(&["spin", "--set", "limit=500m,1", "--set", "threads=2", "--against", "Period = 500ms"]);
    let [new, base] = &plan.experiments[..] else { panic!("{plan:?}") };
    assert!(base.expectations.is_empty() && new.points.len() == 2 && base.points.len() == 2);
    for (new, base) in new.points.iter().zip(&base.points) {
        let mut expected = new.spec.clone();
        expected.limits.period = 500_000_000;
        assert_eq!(
            (&base.spec, new.spec.limits.period, new.spec.warmup),
            (&expected, 100_000_000, 1_000_000_000)
        );
    }
    let commands = |arguments: &[&str]| {
        planned(arguments)
            .points()
            .map(|point| point.spec.program().unwrap().command.join(" "))
            .collect::<Vec<_>>()
    };
    assert_eq!(commands(&["--against", "false", "--", "true", "a"]), ["true a", "false a"]);
    assert_eq!(commands(&["--set", "n=1", "--against", "n=2", "--", "true", "{n}"]), ["true 1", "true 2"]);
}

#[test]
fn a_base_that_would_be_no_other_or_cannot_run_is_refused() {
    for (arguments, cause) in [
        ("spin~--against~./old", "no program for it"),
        ("spin~--against~rate=5", "no effect"),
        ("spin~--against~threads=1,2", "one value"),
        ("spin~--against~duration=2s", "both sides"),
        ("spin~--against~limit=500", "500m"),
        ("spin~--against~thread=2", "`threads`"),
        ("spin~--threshold~1%", "--against"),
        ("spin~--budget~5s", "--against"),
        ("spin~--junit~a.xml", "--against"),
        ("spin~--against~threads=2~--precision~1%", "cannot be used"),
        ("--against~./no-such-program~--~true", "--against ./no-such-program"),
        ("--against~true --flag~--~true", "command=["),
        ("--against~threads=2~--~true", "nowhere"),
        ("--against~n=2~--~true~{n}", "no value"),
    ] {
        call("run", ["--dry-run"], &arguments.split('~').collect::<Vec<_>>()).says(2, &[cause]);
    }
}

#[test]
fn a_servers_trial_is_short_unless_it_is_given() {
    let millis = |options: &str| {
        let arguments = format!(
            "--set url=http://127.0.0.1:{{port}} --set arrivals=poisson --set rate=25 {options} -- true {{port}}"
        );
        let plan = planned(&arguments.split_whitespace().collect::<Vec<_>>());
        plan.points()
            .map(|point| [point.spec.warmup, point.spec.duration].map(|time| time / 1_000_000))
            .collect::<Vec<_>>()
    };
    assert_eq!(millis(""), [[2000, 20_000]]);
    assert_eq!(millis("--against true"), [[500, 2000]; 2]);
    assert_eq!(millis("--against true --set warmup=3s --set duration=9s"), [[3000, 9000]; 2]);
}

#[test]
fn harm_in_a_few_pairs_is_not_trimmed_into_a_pass() {
    let plan = paired(60.0, "1%", &["--set", "repetitions=100"]);
    let (dir, _) =
        taken(plan, |_, slot| timed(slot, if slot.repetition % 6 == 5 { 1.0 } else { 0.0 }, 0.001));
    assert_eq!(
        judged(&dir, &["--json"]).says(4, &[]).json()["rows"][0]["reason"],
        "some pairs are far worse"
    );
}

#[test]
fn a_few_latencies_that_the_window_cut_off_do_not_bar_a_pass_and_many_do() {
    for (every, code) in [(10, 0), (3, 4)] {
        let (dir, _) = taken(paired(30.0, "1%", &[]), |_, slot| {
            let mut measured = timed(slot, 0.0, 0.001);
            measured.figures.metrics.insert(Metric::LatencyP99, 20.0);
            if slot.repetition % every == 0 && (slot.experiment == NEW || every == 3) {
                measured.figures.lower_bounds.insert(Metric::LatencyP99);
            }
            measured
        });
        judged(&dir, &[]).says(code, &[]);
    }
}
