//! The answer, beside other limits and the rules of thumb, and as settings to paste.

use serde::Serialize;

use super::service::{Service, Shape};
use crate::chart::{Axis, Figure, Modelled, Panel, Rule, Series};
use crate::terminal::{self, figure};

const MULTIPLES: [f64; 6] = [0.75, 0.9, 1.0, 1.25, 1.5, 2.0];

/// The predicted latency of one way to choose workers, at each limit. `None` does not keep up.
#[derive(Serialize)]
pub struct TradeOff {
    pub rule: &'static str,
    /// At the advised limit.
    pub shape: Shape,
    pub predicted_ms: Vec<Option<f64>>,
}

#[derive(Serialize)]
pub struct Advice {
    pub limit_cores: f64,
    pub processes: usize,
    /// All threads of one process: those that take requests, and the team's others.
    pub threads: usize,
    pub request_threads: usize,
    pub fan_out: usize,
    pub burst_ms: f64,
    pub cpus: usize,
    pub target: super::Target,
    pub predicted_ms: Option<f64>,
    pub extrapolated: bool,
    pub limits: Vec<f64>,
    pub trade_off: Vec<TradeOff>,
}

impl Advice {
    pub fn of(service: &Service, limit: f64, shape: Shape) -> Self {
        let (cpus, (locked, released, wait)) = (service.cpus(), service.request());
        let limits = MULTIPLES.iter().map(|multiple| (limit * multiple * 1000.0).round() / 1000.0);
        let limits: Vec<f64> =
            limits.filter(|other| (service.least_limit()..=cpus as f64).contains(other)).collect();
        let threaded = |count: f64| match (service.is_parallel(), (count.ceil() as usize).max(1)) {
            (true, fan_out) => Shape { processes: 1, threads: shape.threads, fan_out },
            (false, threads) => Shape { processes: 1, threads, fan_out: 1 },
        };
        let rules: [(_, &dyn Fn(f64) -> Shape); 4] = [
            ("advised", &|_| shape),
            ("2 × cores + 1 workers", &|_| Shape { processes: 2 * cpus + 1, threads: 1, fan_out: 1 }),
            ("threads = limit", &threaded),
            ("limit × (1 + wait / compute) threads", &|limit| {
                threaded(limit * (1.0 + wait / (locked + released)))
            }),
        ];
        let predicted = |limit, shape| service.latency(limit, shape).map(|latency| latency.typical);
        let trade_off = rules.map(|(rule, shape_at)| TradeOff {
            rule,
            shape: shape_at(limit),
            predicted_ms: limits.iter().map(|&limit| predicted(limit, shape_at(limit))).collect(),
        });
        Self {
            limit_cores: limit,
            processes: shape.processes,
            threads: shape.threads + shape.fan_out - 1,
            request_threads: shape.threads,
            fan_out: shape.fan_out,
            burst_ms: service.settings_at(limit, shape).number("burst").unwrap_or(0.0),
            cpus,
            target: service.target,
            predicted_ms: predicted(limit, shape),
            extrapolated: cpus > crate::prediction::VALIDATED_CPUS,
            limits,
            trade_off: trade_off.into(),
        }
    }

    fn millicores(&self) -> String {
        format!("{:.0}m", self.limit_cores * 1000.0)
    }

    pub fn headline(&self) -> String {
        let team = if self.fan_out > 1 {
            format!(", each request split over {} threads", self.fan_out)
        } else {
            String::new()
        };
        let (limit, processes, threads) = (self.millicores(), self.processes, self.request_threads);
        format!("Limit {limit}, processes × threads = {processes} × {threads}{team}")
    }

    pub fn basis(&self) -> String {
        format!(
            "Predicted {}: {} ms against a target of {} ms, on {} CPUs{}.",
            self.target.metric,
            self.predicted_ms.map(figure).unwrap_or_default(),
            self.target.ms,
            self.cpus,
            if self.extrapolated { ", by extrapolation" } else { "" }
        )
    }

    pub fn table(&self) -> comfy_table::Table {
        let heading = format!("predicted {} (ms) at limit", self.target.metric);
        let mut table = terminal::table([heading].into_iter().chain(self.limits.iter().map(f64::to_string)));
        for TradeOff { rule, predicted_ms, .. } in &self.trade_off {
            let cells = predicted_ms.iter().map(|latency| latency.map_or("overload".into(), figure));
            table.add_row([rule.to_string()].into_iter().chain(cells));
        }
        table
    }

    pub fn figure(&self) -> Figure {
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
            x_rules: vec![Rule { at: self.limit_cores, label: self.millicores() }],
            y_rules: vec![Rule { at: self.target.ms, label: "target".into() }],
            ..Panel::default()
        };
        let (title, subtitle) = (self.headline(), self.basis());
        Figure { title, subtitle, panels: vec![panel], notes: left_out.collect(), ..Figure::default() }
    }

    /// For a Kubernetes container.
    pub fn settings(&self) -> String {
        let (limit, team) = (self.millicores(), self.fan_out);
        let cpu_count = (self.limit_cores.ceil() as usize).max(team);
        let variables = [("WEB_CONCURRENCY", self.processes), ("WORKER_THREADS", self.request_threads)]
            .into_iter()
            .chain(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"].map(|name| (name, team)))
            .chain([("PYTHON_CPU_COUNT", cpu_count)]);
        let variables: String =
            variables.map(|(name, value)| format!("\n  - {{name: {name}, value: \"{value}\"}}")).collect();
        let burst = match self.burst_ms * 1000.0 {
            0.0 => String::new(),
            micros => format!(
                "\n# Kubernetes has no field for this: write {micros:.0} to the container's cpu.max.burst."
            ),
        };
        format!(
            "resources:
  requests: {{cpu: {limit}}}
  limits: {{cpu: {limit}}}
env:
  - name: CPU_LIMIT_MILLI
    valueFrom:
      resourceFieldRef: {{resource: limits.cpu, divisor: 1m}}{variables}
# Pass WORKER_THREADS to your server, as in: gunicorn --threads $(WORKER_THREADS){burst}"
        )
    }
}
