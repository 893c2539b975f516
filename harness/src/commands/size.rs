//! `size`: the smallest limit and the best workers for a latency target.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::run;
use super::selection::Selection;
use crate::exit::{BadInput, Exit};
use crate::experiment::{Draft, Entry, Experiment, KEYS, Point, Settings, Setup, Value, quantity};
use crate::lab::Lab;
use crate::metric::Metric;
use crate::results::{Manifest, Run, store};
use crate::sizing::{self, Advice, Freedom, Service, Shape, Target};
use crate::terminal::{self, figure};

/// What the search chooses, so that a file's values for them do not count.
const SEARCHED: [&str; 5] = ["limit", "burst", "processes", "threads", "fan_out"];
/// Requests in each verifying trial, unless `duration` is given.
const VERIFYING_REQUESTS: f64 = 700.0;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true), after_help = "Examples:
  throttlelab size --p99 50ms --set rate=200 --set compute=2ms --set wait=10ms --cpus 96
  throttlelab size service.toml --p99 80ms --memory 1Gi --worker-memory 300Mi --verify")]
pub struct Args {
    /// A pool with fixed or poisson arrivals [default: poisson arrivals, described with --set]
    #[arg(value_name = "EXPERIMENT")]
    experiment: Option<String>,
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
    /// With --verify, make the groups below this prepared one
    #[arg(long, value_name = "CGROUP", requires = "verify")]
    cgroup_parent: Option<PathBuf>,
}

impl Args {
    fn draft(&self) -> Result<Draft, BadInput> {
        let mut draft =
            self.experiment.as_deref().map_or_else(|| Ok(Draft::of_kind("service", "pool")), Draft::load)?;
        if self.experiment.is_none() {
            draft.entries.push(Entry::fixed("arrivals", Value::Text("poisson".into()), "size"));
        }
        for entries in draft.cases.iter_mut().chain([&mut draft.entries]) {
            entries.retain(|entry| !SEARCHED.contains(&entry.key.name));
        }
        Ok(Draft { expectations: Vec::new(), published: Vec::new(), timeline: None, ..draft })
    }

    fn freedom(&self, pinned: &[Entry], service: &Service) -> Result<Freedom, BadInput> {
        if let Some(entry) = pinned.iter().find(|entry| matches!(entry.key.name, "limit" | "burst")) {
            return Err(entry.place().refuse("`size` chooses it; for a burst, pass --allow-burst"));
        }
        if let Some(entry) = pinned.iter().find(|entry| !(entry.key.scope.holds)(&service.settings)) {
            return Err(entry.without_effect());
        }
        let counts = |name: &str| {
            let entry = pinned.iter().rfind(|entry| entry.key.name == name)?;
            let count = |value: &Value| {
                quantity::count_on(value, service.cpus() as f64).map(|count| count.max(1.0) as usize)
            };
            Some(entry.values.iter().filter_map(|(value, _)| count(value.as_ref()?)).collect())
        };
        let most_processes = self.memory.zip(self.worker_memory).map(|(all, each)| (all / each) as usize);
        if most_processes == Some(0) {
            return Err(BadInput::at("--worker-memory", "not one worker fits in --memory"));
        }
        Ok(Freedom {
            processes: counts("processes"),
            threads: counts("threads"),
            fan_out: counts("fan_out"),
            most_processes,
        })
    }
}

/// The one service that the experiment describes. Of several node sizes it takes the widest.
fn described(experiment: &Experiment, verifying: bool) -> Result<Settings, BadInput> {
    let refused = |cause: &str| BadInput::at(&experiment.name, cause);
    let points = experiment.points.iter().filter(|point| point.predicted_only.is_none());
    let widest = points.max_by_key(|point| point.settings.count("cpus")).map(|point| &point.settings);
    let settings =
        widest.ok_or_else(|| refused("--verify needs a node that fits this host; lower --cpus"))?;
    let differs =
        |name: &str| experiment.points.iter().any(|point| point.settings.get(name) != settings.get(name));
    if let Some(key) = KEYS.iter().find(|key| !["case", "cpus"].contains(&key.name) && differs(key.name)) {
        return Err(refused(&format!("`{0}` has several values; choose one with --set {0}=VALUE", key.name)));
    }
    if settings.get("rate").is_none() {
        return Err(refused("`size` needs kind = \"pool\" with fixed or poisson `arrivals` and a `rate`"));
    }
    if settings.get("resize_limit").is_some() || settings.get("python").is_some() && !verifying {
        return Err(refused("`size` takes no `resize_limit`, and `python` only with --verify"));
    }
    Ok(settings.clone())
}

fn verify(
    lab: &Lab,
    mut run: Run,
    service: &Service,
    answer: (f64, Shape),
    own_length: bool,
) -> Result<(Exit, serde_json::Value)> {
    let mut settings = service.settings_at(answer.0, answer.1);
    if !own_length {
        settings.set(
            "duration",
            Value::Number(
                (VERIFYING_REQUESTS / service.rate()).min(10.0).max(service.shortest_trial()).ceil() * 1000.0,
            ),
        );
    }
    let experiment = &mut run.manifest.experiments[0];
    (experiment.points, experiment.axes) = (vec![Point { settings, predicted_only: None }], Vec::new());
    run::admit(lab, &mut run.manifest)?;
    let summary = run::complete(lab, &mut run, true)?;
    let (point, target) = (&summary[0][0], service.target);
    let measured = point.figures(target.metric).measured;
    let rejects = point.figures(Metric::Rejected).measured.is_some_and(|rejected| rejected.mean >= 0.001);
    let met = measured.is_some_and(|measured| measured.mean <= target.ms) && !rejects;
    let exit = [(point.noisy_trials > 0, Exit::Inconclusive), (!met, Exit::GateFailed)]
        .into_iter()
        .find(|exit| exit.0);
    let (mean, interval) =
        (measured.map(|measured| measured.mean), measured.and_then(|measured| measured.interval));
    let found =
        json!({"met": met, "measured_ms": mean, "interval_ms": interval, "noisy": point.noisy_trials > 0});
    Ok((exit.map_or(Exit::Done, |exit| exit.1), found))
}

pub fn execute(args: Args, json: bool) -> Result<Exit> {
    let set = args.set.iter().cloned().chain(args.cpus.iter().map(|cpus| format!("cpus={cpus}"))).collect();
    let selection =
        Selection { set, seed: args.seed, calibration: args.calibration.clone(), ..Selection::default() };
    let (pinned, overrides): (Vec<_>, Vec<_>) =
        selection.overrides()?.into_iter().partition(|entry| SEARCHED.contains(&entry.key.name));
    let draft = args.draft()?;
    let own_length = draft.entries.iter().chain(&overrides).any(|entry| entry.key.name == "duration");
    let mut manifest: Manifest = selection.manifest(&[draft], &overrides, args.verify)?;
    let settings = described(&manifest.experiments[0], args.verify)?;
    let target = args.p99.map(|ms| Target { metric: Metric::LatencyP99, ms });
    let mut service = Service {
        workload: Setup::of(&settings, &manifest.host, 0)?.scenario.plan.workload,
        settings,
        host: manifest.host.clone(),
        machine: manifest.calibration.machine,
        target: target.unwrap_or(Target { metric: Metric::LatencyP90, ms: args.p90.unwrap_or_default() }),
        with_burst: args.allow_burst,
        seed: args.seed,
    };
    if !(0.001..=60_000.0).contains(&service.target.ms) {
        return Err(BadInput::at("the target", "allowed: 1us to 60s").into());
    }
    let freedom = args.freedom(&pinned, &service)?;
    args.out.as_deref().map(store::claim).transpose()?;
    let lab = args.verify.then(|| Lab::open(args.cgroup_parent.as_deref())).transpose()?;
    if let Some(lab) = &lab {
        lab.calibrate(&mut manifest)?;
        service.machine = manifest.calibration.machine;
    }

    let answer = match sizing::search(&service, &freedom) {
        Ok(answer) => answer,
        Err(why) if json => {
            terminal::print_json(
                &json!({"limit_cores": null, "processes": null, "threads": null, "why": why}),
            )?;
            return Ok(Exit::GateFailed);
        }
        Err(why) => {
            terminal::print(format_args!("No limit meets {} ms: {why}.", service.target.ms))?;
            return Ok(Exit::GateFailed);
        }
    };
    let advice = Advice::of(&service, answer.0, answer.1);
    let dir = store::claim_or_name(args.out.as_deref(), "size")?;
    advice.figure().save(&dir.join("size"))?;
    let verifying = |lab| verify(lab, Run::empty(dir.clone(), manifest), &service, answer, own_length);
    let (exit, verified) =
        lab.as_ref().map(verifying).transpose()?.unwrap_or((Exit::Done, serde_json::Value::Null));
    if json {
        let mut all = json!(advice);
        (all["verified"], all["out"], all["settings"]) =
            (verified, json!(dir.to_string_lossy()), json!(advice.settings()));
        terminal::print_json(&all)?;
        return Ok(exit);
    }
    terminal::print(format_args!(
        "{}\n{}\n\n{}\n\n{}\n",
        advice.headline(),
        advice.basis(),
        advice.table(),
        advice.settings()
    ))?;
    if let Some(measured) = verified["measured_ms"].as_f64() {
        let verdict = match exit {
            Exit::Done => "the target is met",
            Exit::Inconclusive => "the host was too noisy to tell",
            _ => "the target is MISSED",
        };
        terminal::print(format_args!(
            "Measured {}: {} ms; {verdict}.",
            service.target.metric,
            figure(measured)
        ))?;
    }
    terminal::print(format_args!("The chart is {}", dir.join("size.png").display()))?;
    Ok(exit)
}
