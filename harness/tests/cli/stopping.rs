//! How often the rule that stops `--against` is wrong, on simulated hosts.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use throttlelab::analyse::compare::{ChangeVerdict, Comparison, pairs};
use throttlelab::measure::Measurement;
use throttlelab::spec::{Metric, TrialFigures};
use throttlelab::store::{Manifest, Reading, Run, Status};

use crate::invented::paired;

/// Draws the logarithm of a trial's slowdown. It may keep the host's state in its second argument.
type Noise = fn(&mut Pcg64Mcg, &mut f64) -> f64;

fn normal(random: &mut Pcg64Mcg) -> f64 {
    (-2.0 * random.random_range(1e-12..1.0f64).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

const CALM: Noise = |random, _| 0.007 * normal(random);
/// One trial in 20 is up to half as slow again.
const SPIKY: Noise = |random, state| {
    CALM(random, state) + if random.random_bool(0.05) { random.random_range(0.05..0.4) } else { 0.0 }
};
/// The speed wanders, and now and then jumps by tens of percent.
const DRIFTING: Noise = |random, speed| {
    *speed += 0.003 * normal(random);
    if random.random_bool(0.04) {
        *speed = random.random_range(0.0..0.4);
    }
    *speed + CALM(random, speed)
};
const SKEWED: Noise = |random, _| 0.005 * normal(random).exp();
const HOSTS: [(&str, Noise); 4] =
    [("calm", CALM), ("spiky", SPIKY), ("drifting", DRIFTING), ("skewed", SKEWED)];

/// A whole gate on a program of 0.2 s, whose two gated figures have separate noise.
fn gate(manifest: &Manifest, seed: u64, noise: Noise, change: f64) -> Comparison {
    let (mut run, mut random) = (Run::empty("".into(), manifest.clone()), Pcg64Mcg::seed_from_u64(seed));
    let (rules, mut states) = (pairs::rules(&run, &[]).unwrap(), [0.0; 2]);
    let (at, mut tally) = run.tallies().remove(0);
    while manifest.look(at, &tally).is_none() || !pairs::undecided(&run, &rules).is_empty() {
        let mut slots = at.slots(tally.pairs());
        slots.rotate_left(tally.pairs() % 2);
        for slot in slots {
            let work = if slot.experiment == at.new { 1.0 + change } else { 1.0 };
            let [elapsed, cost] = states.each_mut().map(|state| work * noise(&mut random, state).exp());
            let metrics = [(Metric::Elapsed, 0.2 * elapsed), (Metric::CpuPerOperation, 200.0 * cost)].into();
            let measured = Measurement {
                figures: TrialFigures { metrics, ..TrialFigures::default() },
                readings: [(Reading::TrialMs, 220.0)].into(),
                ..Measurement::default()
            };
            let (trial, _) = measured.into_trial(manifest, slot, 0, Status::Ok, String::new());
            tally.add(&trial);
            run.trials.push(trial);
        }
    }
    Comparison::of_pairs(&run, &rules)
}

/// The share of so many gates for which `counts` holds, on each kind of host.
fn shares(
    threshold: &str,
    change: f64,
    gates: u64,
    counts: fn(&Comparison) -> bool,
) -> [(&'static str, f64); 4] {
    let manifest = paired(30.0, threshold, &[]);
    HOSTS.map(|(host, noise)| {
        let found = (0..gates).into_par_iter().filter(|&seed| counts(&gate(&manifest, seed, noise, change)));
        (host, found.count() as f64 / gates as f64)
    })
}

#[test]
fn false_alarms_stay_under_the_stated_rate_even_with_no_threshold() {
    let alarms = shares("0%", 0.0, 500, |found| found.verdict == ChangeVerdict::Regressed);
    assert!(alarms.iter().all(|&(_, share)| share <= 0.05), "{alarms:?}");
}

#[test]
fn a_change_as_large_as_the_threshold_is_called_unchanged_as_rarely() {
    let passes = shares("1%", 0.01, 300, |found| found.rows[0].verdict == ChangeVerdict::Unchanged);
    assert!(passes.iter().all(|&(_, share)| share <= 0.05), "{passes:?}");
}

#[test]
fn the_interval_holds_the_truth_wherever_the_gate_stops() {
    let holds = shares("1%", 0.02, 500, |found| {
        let (base, (low, high)) = found.rows[0].base.zip(found.rows[0].interval).unwrap();
        (low..=high).contains(&(0.02 * base))
    });
    assert!(holds.iter().all(|&(_, share)| share >= 0.95), "{holds:?}");
}

#[test]
fn twice_the_threshold_fails_and_no_change_passes() {
    let caught = shares("1%", 0.02, 200, |found| found.verdict == ChangeVerdict::Regressed);
    let passed = shares("1%", 0.0, 200, |found| found.verdict < ChangeVerdict::Inconclusive);
    assert!(caught.iter().chain(&passed).all(|&(_, share)| share >= 0.95), "{caught:?} {passed:?}");
}

#[test]
fn a_large_change_takes_few_pairs() {
    let quick = shares("1%", 0.2, 200, |found| {
        found.verdict == ChangeVerdict::Regressed && found.pairs.as_ref().unwrap()[0].pairs <= 8
    });
    assert!(quick.iter().all(|&(_, share)| share >= 0.95), "{quick:?}");
}
