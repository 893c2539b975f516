//! `size`: the smallest limit and the best workers for a latency target.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::run;
use super::selection::Selection;
use crate::analyse::verdicts::Verification;
use crate::exit::{BadInput, Exit, Interrupted};
use crate::measure::Lab;
use crate::parse::implied::SizingInput;
use crate::parse::{Point, quantity};
use crate::predict::sizing::{self, Advice, Candidates, LatencyTarget, SizingProblem};
use crate::spec::Metric;
use crate::store::recording::Recording;
use crate::store::{Manifest, Run, folder};
use crate::{predict, render};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true), after_help = "Examples:
  throttlelab size --p99 50ms --set rate=200 --set compute=2ms --set wait=10ms
  throttlelab size service.toml --p99 80ms --memory 1Gi --worker-memory 300Mi
  throttlelab size --recording peak.jsonl --p99 20ms   a limit that adds 20 ms
  throttlelab size server.toml --p99 50ms --verify     measures the real program")]
pub struct SizeArgs {
    /// A server with a url, or a pool, with fixed or poisson arrivals [default: a pool described with --set]
    #[arg(value_name = "EXPERIMENT")]
    experiment: Option<String>,
    /// A file from `record`; the target is then the delay that the limit may add
    #[arg(long, value_name = "FILE", conflicts_with_all = ["experiment", "verify", "p90", "memory"])]
    recording: Option<String>,
    /// Describe the service; values for processes, threads or fan_out are the only ones tried
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The latency that 99% of requests must stay under
    #[arg(long, group = "target", value_name = "TIME", value_parser = quantity::milliseconds)]
    p99: Option<f64>,
    /// The same for 90%
    #[arg(long, group = "target", value_name = "TIME", value_parser = quantity::milliseconds)]
    p90: Option<f64>,
    /// The node's CPU count [default: the experiment's, or this host's]
    #[arg(long, value_name = "N")]
    cpus: Option<String>,
    /// Allow cpu.max.burst
    #[arg(long)]
    allow_burst: bool,
    /// The container's memory limit, as in 1Gi
    #[arg(long, value_name = "BYTES", value_parser = quantity::bytes, requires = "worker_memory")]
    memory: Option<f64>,
    /// The size of one worker process, as in 250Mi
    #[arg(long, value_name = "BYTES", value_parser = quantity::bytes, requires = "memory")]
    worker_memory: Option<f64>,
    /// Measure the answer on this kernel; exit with 1 if it misses the target
    #[arg(long)]
    verify: bool,
    /// A new folder for the chart and the verifying run [default: results/<time>-size]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Decides the simulated and the verifying arrivals
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Use the calibration stored in this results folder
    #[arg(long, value_name = "DIR")]
    calibration: Option<PathBuf>,
    /// Where something is measured, make the groups below this prepared one
    #[arg(long, value_name = "CGROUP")]
    cgroup_parent: Option<PathBuf>,
}

impl SizeArgs {
    fn target(&self, point: &Point) -> Result<LatencyTarget, BadInput> {
        let metric = match (self.p99, point.spec.recording()) {
            (Some(_), Some(_)) => Metric::AddedDelayP99,
            (None, Some(_)) => {
                return Err(BadInput::at("--p90", "a recording gives only the added delay's p99"));
            }
            (Some(_), None) => Metric::LatencyP99,
            (None, None) => Metric::LatencyP90,
        };
        let ms = self.p99.or(self.p90).filter(|ms| (0.001..=60_000.0).contains(ms));
        Ok(LatencyTarget { metric, ms: ms.ok_or_else(|| BadInput::at("the target", "allowed: 1us to 60s"))? })
    }

    fn most_processes(&self) -> Result<Option<usize>, BadInput> {
        match self.memory.zip(self.worker_memory).map(|(all, each)| (all / each) as usize) {
            Some(0) => Err(BadInput::at("--worker-memory", "not one worker fits in --memory")),
            most => Ok(most),
        }
    }
}

/// Without a lab no signal is caught, so any of them ends the process at once anyway.
fn interruptible<T>(lab: Option<&Lab>, work: impl FnOnce() -> T) -> Result<T, Interrupted> {
    match lab {
        Some(lab) => lab.signals.interruptible(true, work),
        None => Ok(work()),
    }
}

/// The file that the point names, or its program as it runs here.
fn recording_of(point: &Point, manifest: &Manifest, lab: Option<&Lab>) -> Result<Option<Arc<Recording>>> {
    if let Some(path) = point.spec.recording() {
        return Ok(Some(Recording::open(path).map_err(BadInput)?));
    }
    let Some(lab) = lab.filter(|_| point.spec.server().is_some()) else { return Ok(None) };
    Ok(Some(Arc::new(lab.record_for_sizing(manifest, point)?)))
}

/// Measures the answer, in a run of its own.
fn verify(lab: &Lab, mut run: Run, point: Point, service: &SizingProblem) -> Result<Verification> {
    let experiment = &mut run.manifest.experiments[0];
    (experiment.points, experiment.axes) = (vec![point], Vec::new());
    experiment.mask_secrets();
    lab.admit(&mut run.manifest)?;
    let recordings = service.recorded.iter().map(|recorded| ((0, 0), Ok(recorded.clone()))).collect();
    run.predictions =
        lab.signals.interruptible(true, || predict::of_all_points(&run.manifest, &recordings))?;
    run.save()?;
    let summary = run::complete(lab, &mut run, true)?;
    render::outcome::warn(&run, &summary);
    Ok(Verification::of(&summary[0][0], service.target))
}

pub fn execute(args: SizeArgs, json: bool) -> Result<Exit> {
    let input = SizingInput::read(
        args.experiment.as_deref(),
        args.recording.as_deref(),
        &args.set,
        args.cpus.as_deref(),
    )?;
    let selection =
        Selection { seed: args.seed, calibration: args.calibration.clone(), ..Selection::default() };
    let measures = args.verify || input.is_program();
    let experiments =
        selection.experiments(std::slice::from_ref(&input.draft), &input.overrides, measures)?;
    // The search keeps the real values, and the manifest gets the masked ones.
    let real = SizingInput::service(&experiments[0], measures)?;
    let mut manifest = selection.manifest_of(experiments)?;
    let masked = SizingInput::service(&manifest.experiments[0], measures)?;
    let (target, assumed) =
        (args.target(&real)?, masked.settings.assumptions(manifest.experiments[0].keys()));
    let [processes, threads, fan_out] = input.counts(&real)?;
    let candidates = Candidates { processes, threads, fan_out, most_processes: args.most_processes()? };
    args.out.as_deref().map(folder::claim).transpose()?;
    let lab = measures.then(|| Lab::open(args.cgroup_parent.as_deref())).transpose()?;
    let lab = lab.as_ref();
    lab.map(|lab| lab.calibrate(&mut manifest)).transpose()?;

    let recording = recording_of(&masked, &manifest, lab)?;
    // A server's recording took long, and is kept whatever the answer.
    let mut kept_in = None;
    if let Some(recording) = recording.as_ref().filter(|_| masked.spec.server().is_some()) {
        let dir = kept_in.insert(folder::claim_or_name(args.out.as_deref(), "size")?);
        Run::empty(dir.clone(), manifest.clone()).keep_recording(0, 0, recording.to_bytes()?)?;
    }
    let recorded = interruptible(lab, || {
        recording.as_ref().map(|recording| predict::model_of(recording, &real, &manifest))
    })?;
    let recorded =
        recorded.transpose().map_err(|cause| BadInput::at(&manifest.experiments[0].name, cause))?;
    if let Some(caveat) =
        recorded.as_ref().filter(|recorded| recorded.hides_demand()).and_then(|recorded| recorded.caveat())
    {
        return Ok(render::sizing::print_unknown(&caveat, json).map(|()| Exit::Inconclusive)?);
    }
    let service = SizingProblem {
        workload: real.spec.own_workload(),
        point: real,
        recorded,
        host: manifest.host.clone(),
        machine: manifest.calibration.machine,
        target,
        with_burst: args.allow_burst,
        seed: args.seed,
    };
    let answer = interruptible(lab, || sizing::search(&service, &candidates))??;
    let alone = interruptible(lab, || sizing::without_neighbour(&service, &candidates, &answer))??;
    let (limit, workers) = match answer {
        Ok(answer) => answer,
        Err(why) => {
            return Ok(render::sizing::print_impossible(target, &why, &assumed, alone, json)
                .map(|()| Exit::GateFailed)?);
        }
    };
    let advice = interruptible(lab, || Advice::of(&service, limit, workers, assumed, alone))?;

    let dir = kept_in.map_or_else(|| folder::claim_or_name(args.out.as_deref(), "size"), Ok)?;
    let run = Run::empty(dir.clone(), manifest);
    advice.figure(&service.point.spec).files("size")?.write(&dir)?;

    let verifying = service.verifying_point(limit, workers, input.sets_duration());
    let verified =
        lab.filter(|_| args.verify).map(|lab| verify(lab, run, verifying, &service)).transpose()?;
    render::sizing::print(&advice, verified.as_ref(), &dir, json)?;
    Ok(verified.map_or(Exit::Done, |verified| verified.exit()))
}
