//! What `size` prints and draws.

use std::path::Path;

use serde_json::json;

use crate::analyse::verdicts::Verification;
use crate::exit::Exit;
use crate::predict::sizing::{Advice, AdvisedWorkers, Basis, LatencyTarget, TradeOff};
use crate::render::chart::{Axis, Figure, Modelled, Panel, Rule, Series};
use crate::spec::Spec;
use crate::terminal::{self, bound_sign, figure};

/// How far the same kind of advice was off on real servers; docs/figures.md has the run.
const DESCRIPTIONS_MISS: &str = "Real programs use CPU in bursts that no description holds: on real servers, a p99 predicted this way \
    was too low in 23 cases of 32, typically by 23% and at worst 16 times. For advice from the program itself, use `size --recording` or `size FILE.toml`.";

fn millicores(cores: f64) -> String {
    format!("{:.0}m", cores * 1000.0)
}

fn neighbour_blame(alone: f64) -> String {
    format!(
        "The neighbour is the cause: without it, {} would do. A limit reserves nothing, so raise the request, or limit the neighbour.",
        millicores(alone)
    )
}

impl Advice {
    pub fn headline(&self) -> String {
        let resources =
            format!("Limit {}, request {}", millicores(self.limit_cores), millicores(self.request_cores));
        let Some(AdvisedWorkers { processes, request_threads, fan_out, .. }) = self.workers else {
            return resources;
        };
        let team =
            if fan_out > 1 { format!(", each request split over {fan_out} threads") } else { String::new() };
        format!("{resources}, processes × threads = {processes} × {request_threads}{team}")
    }

    /// What it rests on, a sentence to a line.
    fn grounds(&self) -> String {
        let used = millicores(self.mean_cores);
        let source = match self.basis {
            Basis::Description => format!("From a description, and nothing measured. {DESCRIPTIONS_MISS}"),
            Basis::Recording => format!(
                "From a recording of the program, which used {used} on average. It holds for that load."
            ),
            Basis::Program => {
                format!("From the program itself, recorded here with no limit; it uses {used} on average.")
            }
        };
        let pod = match self.in_pod {
            true => "a pod, which has a quota of its own as well (--set pod_limit=max for a bare container)",
            false => "no pod's quota",
        };
        let assumed = format!("Assumed: {}; {pod}.", self.assumed.join(", "));
        let caveat = self.caveat.iter().map(|caveat| format!("Mind that {caveat}."));
        let lines = [assumed, source]
            .into_iter()
            .chain(caveat)
            .chain(self.limit_without_neighbour.map(neighbour_blame));
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn basis(&self) -> String {
        format!(
            "Predicted {}: {} ms against a target of {} ms, on {} CPUs{}.",
            self.target.metric,
            self.predicted_ms.map_or_default(figure),
            self.target.ms,
            self.cpus,
            if self.extrapolated {
                format!(", by extrapolation: latency was checked on {}", self.target.metric.checked_cpus())
            } else {
                String::new()
            }
        )
    }

    pub fn table(&self) -> terminal::Table {
        let heading = format!("predicted {} (ms) at limit", self.target.metric);
        let mut table =
            terminal::table([heading].into_iter().chain(self.limits.iter().copied().map(millicores)));
        for TradeOff { rule, predicted_ms, .. } in &self.trade_off {
            let cells = predicted_ms.iter().map(|latency| latency.map_or("overload".into(), figure));
            table.add_row([rule.to_string()].into_iter().chain(cells));
        }
        table
    }

    pub fn figure(&self, spec: &Spec) -> Figure {
        let series = |trade: &TradeOff| {
            let points = self.limits.iter().zip(&trade.predicted_ms);
            let model =
                points.filter_map(|(&limit, latency)| latency.map(|latency| Modelled::plain(limit, latency)));
            Series { name: trade.rule.into(), measured: Vec::new(), model: model.collect() }
        };
        let (drawn, hopeless): (Vec<_>, Vec<_>) =
            self.trade_off.iter().map(series).partition(|s| !s.model.is_empty());
        let left_out =
            hopeless.iter().map(|series| format!("\"{}\" is overloaded at all these limits.", series.name));
        let panel = Panel {
            x: Axis::linear("CPU limit (cores)"),
            y: Axis::numeric(format!("Predicted {} (ms)", self.target.metric.label().to_lowercase())),
            series: drawn,
            x_rules: vec![Rule { at: self.limit_cores, label: millicores(self.limit_cores) }],
            y_rules: vec![Rule { at: self.target.ms, label: "target".into() }],
            ..Panel::default()
        };
        let (title, subtitle) = (self.headline(), self.basis());
        Figure {
            title,
            subtitle,
            panels: vec![panel],
            notes: left_out.collect(),
            remarks: Vec::from_iter(crate::spec::lock::wording([spec], false)),
            ..Figure::default()
        }
    }

    /// For a Kubernetes container.
    pub fn settings(&self) -> String {
        let (request, limit) = (millicores(self.request_cores), millicores(self.limit_cores));
        let mut settings = format!("resources:\n  requests: {{cpu: {request}}}\n  limits: {{cpu: {limit}}}");
        if let Some(workers) = &self.workers {
            settings += "\nenv:\n  - name: CPU_LIMIT_MILLI\n    valueFrom:\n      resourceFieldRef: {resource: limits.cpu, divisor: 1m}";
            let variables =
                [("WEB_CONCURRENCY", workers.processes), ("WORKER_THREADS", workers.request_threads)]
                    .into_iter()
                    .chain(
                        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
                            .map(|name| (name, workers.fan_out)),
                    )
                    .chain([("PYTHON_CPU_COUNT", (self.limit_cores.ceil() as usize).max(workers.fan_out))]);
            settings
                .extend(variables.map(|(name, value)| format!("\n  - {{name: {name}, value: \"{value}\"}}")));
            settings += "\n# Pass WORKER_THREADS to your server, as in: gunicorn --threads $(WORKER_THREADS)";
        }
        if self.burst_ms > 0.0 {
            let groups = if self.in_pod {
                "both the container's group and the pod's above it"
            } else {
                "the container's group"
            };
            settings += &format!(
                "\n# Kubernetes has no field for a burst. On the node, write {:.0} to cpu.max.burst of {groups}.",
                self.burst_ms * 1000.0
            );
        }
        settings
    }
}

pub fn print(
    advice: &Advice,
    verified: Option<&Verification>,
    dir: &Path,
    json: bool,
) -> std::io::Result<()> {
    if json {
        let mut all = json!(advice);
        (all["verified"], all["out"], all["settings"]) =
            (json!(verified), json!(dir.to_string_lossy()), json!(advice.settings()));
        all["measured"] =
            json!(verified.map(|_| if advice.basis == Basis::Program { "program" } else { "stand-in" }));
        return terminal::print_json(&all);
    }
    terminal::print(format_args!(
        "{}\n{}\n{}\n\n{}\n\n{}\n",
        advice.headline(),
        advice.basis(),
        advice.grounds(),
        advice.table(),
        advice.settings()
    ))?;
    if let Some(verified) = verified
        && let Some(measured) = verified.measured_ms
    {
        let subject = if advice.basis == Basis::Program {
            "of the program itself"
        } else {
            "of a stand-in that follows the description, not of your program"
        };
        let verdict = match verified.exit() {
            Exit::Done => "the target is met",
            Exit::Inconclusive => {
                if verified.noisy {
                    "the host was too noisy to tell"
                } else {
                    "the trials were too short to tell"
                }
            }
            _ => "the target is MISSED",
        };
        terminal::print(format_args!(
            "Measured {} {subject}: {}{} ms; {verdict}.",
            advice.target.metric,
            bound_sign(verified.lower_bound),
            figure(measured)
        ))?;
    }
    terminal::print(format_args!("The chart is {}", dir.join("size.png").display()))
}

pub fn print_impossible(
    target: LatencyTarget,
    why: &str,
    assumed: &[String],
    alone: Option<f64>,
    json: bool,
) -> std::io::Result<()> {
    let blame = alone.map_or_default(|alone| format!(" {}", neighbour_blame(alone)));
    if json {
        terminal::print_json(
            &json!({"limit_cores": null, "processes": null, "threads": null, "why": why, "assumed": assumed, "limit_without_neighbour": alone}),
        )
    } else {
        terminal::print(format_args!(
            "No limit meets {} ms: {why}.{blame}\nAssumed: {}.",
            target.ms,
            assumed.join(", ")
        ))
    }
}

pub fn print_unknown(why: &str, json: bool) -> std::io::Result<()> {
    if json {
        terminal::print_json(&json!({"limit_cores": null, "why": why}))
    } else {
        terminal::print(format_args!("This recording cannot say: {why}."))
    }
}
