//! Recording users' programs with no limit, before the trials and on other arrivals, to predict them.

use std::sync::Arc;

use anyhow::Result;
use throttlelab_workloads::native::clock;
use throttlelab_workloads::time::{Nanos, SECOND, Window};

use super::Lab;
use crate::parse::{Experiment, Point};
use crate::predict::recorded::Recorded;
use crate::predict::{self, Recordings};
use crate::spec::Program;
use crate::store::recording::Recording;
use crate::store::{Manifest, Run, folder};
use crate::terminal::note;

/// Apart from the trials' seeds, which have 32 bits.
const OWN_SEED: u64 = 1 << 41;
const TRIES: usize = 3;
/// A program that runs to its end is recorded again, for a median, until this has passed.
const BRIEF: Nanos = 3 * SECOND;

/// Twice a trial's window holds more of the rare bursts than a trial does.
fn usual_length(point: &Point) -> Nanos {
    (2 * point.spec.duration).clamp(2 * SECOND, 60 * SECOND).max(point.spec.duration / 2)
}

fn holds_back(experiment: &Experiment) -> bool {
    let is_held_back =
        |point: &Point| point.spec.limits.binding_cores().is_some() || point.spec.limits.neighbour.is_some();
    experiment.points.iter().any(is_held_back)
}

impl Lab {
    /// The inner error says why the program could not be recorded. `length` is for a server.
    fn record(&self, manifest: &Manifest, point: &Point, length: Nanos) -> Result<Result<Recording, String>> {
        let Some(program) = point.spec.program() else { return Ok(Err("it is no program".into())) };
        let mut scenario =
            point.spec.scenario(&manifest.host, manifest.seed.wrapping_add(OWN_SEED)).unhindered();
        scenario.plan.window = Window::covering(point.spec.warmup, length, scenario.bandwidth.period);
        let (began, mut taken) = (clock::now(), Vec::new());
        for _ in 0..TRIES {
            self.signals.take_stopped();
            let (measured, bytes) = self.run_program(&scenario, program, 0.0, true)?;
            let Some(bytes) = bytes else {
                return Ok(Err(folder::describe_failure(
                    point,
                    &measured.failure.unwrap_or_default(),
                    &measured.output,
                )
                .0));
            };
            let is_quiet = measured.disturbance.is_none() && !self.signals.take_stopped();
            taken.push((!is_quiet, Recording::read(&bytes[..]).map_err(anyhow::Error::msg)?));
            if (is_quiet && program.server.is_some())
                || (clock::now() > began + BRIEF && (is_quiet || taken.len() > 1))
            {
                break;
            }
        }
        // The quiet ones, if there are any; of two, the cheaper, since a first run finds the caches cold.
        taken.sort_by_key(|(disturbed, recording)| (*disturbed, recording.used()));
        let alike = taken.iter().filter(|(disturbed, _)| *disturbed == taken[0].0).count();
        Ok(Ok(taken.swap_remove((alike - 1) / 2).1))
    }

    /// For longer than before a run, since advice rests on it alone.
    pub fn record_for_sizing(&self, manifest: &Manifest, point: &Point) -> Result<Recording> {
        let (name, length) =
            (&manifest.experiments[0].name, (4 * point.spec.duration).clamp(5 * SECOND, 120 * SECOND));
        note(format_args!("Recording {name} with no limit, for {} s.", length / SECOND));
        self.record(manifest, point, length)?.map_err(anyhow::Error::msg)
    }

    /// One for each way to run a program: points that differ only in their limits share it.
    pub(super) fn record_programs(&self, run: &Run) -> Result<Recordings> {
        let (mut recordings, mut known) =
            (Recordings::new(), Vec::<(_, Result<Arc<Recorded>, String>)>::new());
        for (experiment, described) in run.manifest.experiments.iter().enumerate() {
            // With no limit and no neighbour anywhere, a program that runs to its end would only be measured twice.
            let is_held_back = holds_back(described);
            let is_predicted =
                |program: &&Program| program.server.is_some() || program.is_timed() && is_held_back;
            for (index, point) in
                described.points.iter().enumerate().filter(|(_, point)| point.predicted_only.is_none())
            {
                let Some(program) = point.spec.program().filter(is_predicted) else {
                    continue;
                };
                let way = (program, &point.spec.limits.cpus, point.spec.warmup);
                if !known.iter().any(|(other, _)| *other == way) {
                    note(format_args!("Recording {} with no limit, to predict it.", described.name));
                    let recording = self.record(&run.manifest, point, usual_length(point))?;
                    if let Ok(recording) = &recording {
                        run.keep_recording(experiment, index, recording.to_bytes()?)?;
                    }
                    let model = || {
                        recording.and_then(|recording| predict::model_of(&recording, point, &run.manifest))
                    };
                    known.push((way, self.signals.interruptible(true, model)?));
                }
                recordings.extend(
                    known
                        .iter()
                        .find(|(other, _)| *other == way)
                        .map(|(_, model)| ((experiment, index), model.clone())),
                );
            }
        }
        Ok(recordings)
    }
}
