//! Rounds, retakes and `--precision`, with invented trials in place of the kernel.

use std::cell::Cell;

use serde_json::json;
use throttlelab::measure::Measurement;
use throttlelab::measure::rounds::{TrialRunner, take_missing};
use throttlelab::spec::{Metric, TrialFigures};
use throttlelab::store::{Manifest, Precision, Reading, Run, Slot, Status};

use crate::invented::{manifest, saved};

/// Gets the number of the call, from 0.
pub struct Scripted<F>(pub Cell<usize>, pub F);

impl<F: Fn(usize, Slot) -> Measurement> TrialRunner for Scripted<F> {
    fn take(&self, _: &Manifest, slot: Slot) -> anyhow::Result<Measurement> {
        Ok(self.1(self.0.replace(self.0.get() + 1), slot))
    }
}

fn taken(manifest: Manifest, script: impl Fn(usize, Slot) -> Measurement) -> Run {
    let dir = saved(&Run::empty("".into(), manifest));
    take_missing(&Scripted(Cell::new(0), script), &mut Run::open(dir.path()).unwrap()).unwrap();
    Run::open(dir.path()).unwrap()
}

/// A trial of one second.
fn quiet(throughput: f64) -> Measurement {
    let (metrics, readings) =
        ([(Metric::Throughput, throughput)].into(), [(Reading::WindowUsec, 1e6)].into());
    Measurement {
        figures: TrialFigures { metrics, ..TrialFigures::default() },
        readings,
        ..Measurement::default()
    }
}

fn busy() -> Measurement {
    Measurement { disturbance: Some("busy".into()), ..quiet(1.0) }
}

fn statuses(run: &Run) -> String {
    run.trials.iter().map(|trial| trial.status.to_string().remove(0)).collect()
}

#[test]
fn each_round_takes_every_point_once_with_one_seed_and_in_its_own_order() {
    let run = taken(manifest(json!({"repetitions": 20})), |_, _| quiet(1.0));
    assert_eq!(run.trials.len(), 40);
    for (round, pair) in run.trials.chunks(2).enumerate() {
        assert!(pair.iter().all(|trial| trial.repetition == round && trial.seed == pair[0].seed));
        assert_ne!(pair[0].point, pair[1].point);
    }
    assert!((4..=16).contains(&run.trials.chunks(2).filter(|pair| pair[0].point == 0).count()));
}

#[test]
fn a_disturbed_trial_is_taken_again_until_the_host_is_busy_for_good() {
    let once = taken(manifest(json!({})), |call, _| if call == 1 { busy() } else { quiet(1.0) });
    assert_eq!(statuses(&once), "odooooooooo");
    assert_eq!((once.trials[2].slot(), once.trials[2].attempt), (once.trials[1].slot(), 1));
    assert_eq!(statuses(&taken(manifest(json!({})), |_, _| busy())), "ddnddnddnnnnnnnn");
}

#[test]
fn a_noisy_trial_keeps_its_remark() {
    let run = taken(manifest(json!({})), |_, _| Measurement { remark: Some("3 failed".into()), ..busy() });
    assert_eq!((run.trials[2].status, run.trials[2].note.as_str()), (Status::Noisy, "busy; 3 failed"));
}

/// `--repeat` rests on this, and a new release of `rand` may draw or shuffle differently.
#[test]
fn folders_of_earlier_releases_are_taken_again_in_their_own_order() {
    let order = |run: &Run| {
        let settled = run.trials.iter().filter(|trial| trial.status != Status::Disturbed);
        Vec::from_iter(settled.map(|trial| (trial.slot(), trial.seed)))
    };
    for format in ["format-1", "format-2"] {
        let stored = Run::open(format!("{}/tests/fixtures/{format}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(order(&taken(stored.manifest.clone(), |_, _| quiet(1.0))), order(&stored), "{format}");
    }
}

#[test]
fn a_trial_during_which_the_supervisor_was_stopped_never_counts() {
    let run = taken(manifest(json!({})), |call, _| Measurement { stopped: call < 4, ..quiet(1.0) });
    assert_eq!(statuses(&run), "ddddoooooooooo");
}

#[test]
fn a_point_that_keeps_failing_is_given_up_and_the_others_are_not() {
    let failed = || Measurement { failure: Some("it broke".into()), ..Measurement::default() };
    let run = taken(manifest(json!({})), |_, slot| if slot.point == 0 { failed() } else { quiet(1.0) });
    let count = |status| run.trials.iter().filter(|trial| trial.status == status).count();
    assert_eq!((count(Status::Failed), count(Status::Ok)), (2, 5));
}

#[test]
fn precision_stops_early_where_it_is_met_and_at_the_budget_where_it_is_not() {
    let precision = Some(Precision { relative: 0.01, budget_s: 12.0 });
    let run = taken(Manifest { precision, ..manifest(json!({})) }, |_, slot| {
        quiet(1.0 + (slot.point * slot.repetition) as f64)
    });
    let count = |point| run.trials.iter().filter(|trial| trial.point == point).count();
    assert_eq!([count(0), count(1)], [5, 12]);
}
