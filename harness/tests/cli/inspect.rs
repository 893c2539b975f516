//! `inspect` on saved copies of `cpu.stat`.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::invented::{Outcome, call};

fn inspect(snapshots: &[&str], options: &[&str]) -> Outcome {
    let dir = TempDir::new().unwrap();
    let paths: Vec<_> = (0..snapshots.len()).map(|index| dir.path().join(format!("{index}.txt"))).collect();
    paths.iter().zip(snapshots).for_each(|(path, text)| fs::write(path, text).unwrap());
    call("inspect", paths, options)
}

const BRIEF: &str = "usage_usec 10000000\nnr_periods 100\nnr_throttled 94\nthrottled_usec 200000\n";
const LATER: &str = "usage_usec 20000000\nnr_periods 200\nnr_throttled 194\nthrottled_usec 10200000\n";

#[test]
fn frequent_brief_throttling_is_harmless_in_either_versions_units() {
    let v1 = "\u{feff}nr_periods 100\r\nnr_throttled 94\r\nthrottled_time 200000000\r\n";
    for text in [BRIEF, v1] {
        let found = inspect(&[text], &["--json"]).json();
        assert_eq!((&found["cause"], &found["matters"]), (&json!("harmless"), &json!(false)));
        assert!((found["throttled_time"].as_f64().unwrap() - 0.02).abs() < 1e-9);
    }
}

#[test]
fn two_snapshots_give_their_difference_in_two_files_or_one() {
    for snapshots in [&[BRIEF, LATER][..], &[&format!("{BRIEF}\n{LATER}")]] {
        let found = inspect(snapshots, &["--json", "--limit", "1"]).json();
        assert_eq!([&found["time_lost"], &found["stall_ms"]], [0.5, 50.0]);
        assert_eq!((&found["cause"], &found["matters"]), (&json!("undetermined"), &json!(true)));
        assert_eq!(
            found["also_possible"],
            json!(["too_many_workers", "parallel_threads", "demand_above_limit"])
        );
    }
}

#[test]
fn more_stalls_than_one_cpu_has_show_several_units_under_a_sub_core_limit() {
    let text = "nr_periods 100\nnr_throttled 100\nthrottled_time 18000000000\n";
    inspect(&[text], &["--limit", "100m"]).says(0, &["Matters: yes", "Cause:   a sub-core limit"]);
}

#[test]
fn a_group_without_a_limit_is_not_throttled() {
    let text = "usage_usec 5\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n";
    inspect(&[text], &[]).says(0, &["Matters: no", "not throttled"]);
}

#[test]
fn bad_input_names_the_cause() {
    inspect(&[LATER, BRIEF], &[]).says(2, &["earlier snapshot first"]);
    inspect(&[BRIEF, BRIEF], &[]).says(2, &["no counter moved"]);
    inspect(&["nr_periods 100\nnr_throttled 94\n"], &[]).says(2, &["0.txt", "no throttled_usec"]);
    inspect(&["nr_periods 1,000\n"], &[]).says(2, &["0.txt", "line 1"]);
    inspect(&[BRIEF], &["--limit", "0"]).says(2, &["500m"]);
    call("inspect", ["4194305"], &[]).says(2, &["no process 4194305"]);
}
