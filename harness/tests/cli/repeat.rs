//! What `run --repeat` does before it needs a cgroup.

use std::path::Path;

use tempfile::TempDir;
use throttlelab::parse::{Experiment, Value};
use throttlelab::store::{Manifest, Run};

use crate::invented::{Outcome, call, paired, planned, saved};

fn repeat(manifest: Manifest, options: &[&str]) -> Outcome {
    call("run", [Path::new("--repeat"), saved(&Run::empty("".into(), manifest)).path()], options)
}

#[test]
fn folders_of_earlier_formats_give_their_own_points_and_seeds() {
    for format in ["format-1", "format-2"] {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(format);
        let plan = call("run", [Path::new("--repeat"), &dir], &["--dry-run", "--json"]).says(0, &[]).json();
        let again: Vec<Experiment> = serde_json::from_value(plan["experiments"].clone()).unwrap();
        let Run { manifest: stored, trials, .. } = Run::open(dir).unwrap();
        assert!(trials.iter().all(|trial| trial.seed == stored.seed_of(trial.repetition)));
        let settings = again.iter().flat_map(|experiment| &experiment.points).map(|point| &point.settings);
        assert!(settings.eq(stored.points().map(|point| &point.settings)));
    }
}

#[test]
fn without_a_terminal_the_command_is_shown_and_nothing_runs() {
    let dir = TempDir::new().unwrap();
    let (mark, out) = (dir.path().join("mark"), dir.path().join("out"));
    let plan = planned(&["--set", "env={N='1'}", "--", "touch", mark.to_str().unwrap(), "\r\u{1b}[2K"]);
    let outcome = repeat(plan, &["--out", out.to_str().unwrap()]);
    outcome.says(2, &["N=1 touch", r"\r\u{1b}[2K", "--yes"]);
    assert!(!mark.exists() && !out.exists() && !outcome.stderr.contains('\u{1b}'));
}

#[test]
fn secrets_are_asked_for_and_nothing_else_can_be_changed() {
    let plan = || planned(&["--", "true", "--token=S3CRET"]);
    repeat(plan(), &["--dry-run"]).says(2, &["had secrets"]);
    repeat(plan(), &["--dry-run", "--", "true", "--token=S3CRET"]).says(0, &[]);
    repeat(plan(), &["--dry-run", "--set", "limit=1"]).says(2, &["only values that were masked"]);
    let two = planned(&["--set", "env={A_TOKEN='x', B_TOKEN='y'}", "--", "true"]);
    repeat(two, &["--dry-run"]).says(2, &["A_TOKEN, B_TOKEN"]);
    repeat(Manifest { cgroup_version: None, ..plan() }, &[]).says(2, &["a prediction"]);
}

#[test]
fn an_interpreter_is_shown_even_if_its_point_is_only_predicted() {
    let mut plan = planned(&["spin", "--set", "cpus=1000", "--set", "limit=1", "--set", "threads=1"]);
    let point = &mut plan.experiments[0].points[0];
    point.settings.set("python", Value::Text("true".into()));
    repeat(plan, &[]).says(2, &["start true", "--yes"]);
}

#[test]
fn a_gate_keeps_its_base() {
    let plan = || planned(&["--against", "false", "--", "true"]);
    let gate = || Manifest { pairing: paired(30.0, "1%", &[]).pairing, ..plan() };
    repeat(gate(), &["--dry-run", "--against", "false"]).says(0, &[]);
    repeat(gate(), &["--dry-run", "--against", "true"]).says(2, &["the base stays"]);
}
