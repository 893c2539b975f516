//! From an observation to metrics. Real and simulated trials both pass through here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use throttlelab_model::{Accounts, Observation, Scenario, formula};
use throttlelab_workloads::time::{Nanos, SECOND, millis, seconds};
use throttlelab_workloads::{Arrivals, Bin, Kind, Latencies, Record};

use crate::spec::{Metric, Metrics};

const MEGABYTE: f64 = 1e6;

/// The quantiles that [`Detail::latency_ms`] holds.
pub const QUANTILES: [f64; 16] =
    [0.01, 0.1, 0.25, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999];

/// The shapes behind the metrics. A list is empty where the workload has no such thing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// Requests behind `latency_ms`.
    pub samples: u64,
    pub latency_ms: Vec<f32>,
    /// Length of each bin of the series below, which start with the window.
    pub bin_ms: f32,
    pub throughput: Vec<f32>,
    /// The longest latency among requests that finished in the bin; 0 if none did.
    pub worst_latency_ms: Vec<f32>,
    pub queue_depth: Vec<f32>,
    /// Share of the window that each of the group's CPUs spent on useful work.
    pub cpu_load: Vec<f32>,
}

pub fn present(figures: impl IntoIterator<Item = (Metric, Option<f64>)>) -> Metrics {
    figures
        .into_iter()
        .filter_map(|(metric, value)| Some((metric, value.filter(|value| value.is_finite())?)))
        .collect()
}

/// The metrics that the kernel's counters give, whatever ran in the group.
pub fn kernel_metrics(accounts: &Accounts) -> Metrics {
    let rate = |time: Option<Nanos>| time.map(|time| time as f64 / accounts.elapsed as f64);
    let periods = accounts.throttled_periods.zip(accounts.periods);
    present([
        (Metric::CpuCores, rate(accounts.usage)),
        (Metric::ThrottledPeriods, periods.map(|(throttled, all)| throttled as f64 / all.max(1) as f64)),
        (Metric::ThrottledTime, rate(accounts.throttled)),
        (Metric::PressureSome, rate(accounts.pressure_some).map(|share| share.min(1.0))),
        (Metric::PressureFull, rate(accounts.pressure_full).map(|share| share.min(1.0))),
        (Metric::NeighbourCores, rate(accounts.neighbour_usage)),
        (Metric::PeakMemory, accounts.resident.map(|bytes| bytes as f64 / MEGABYTE)),
        (Metric::ReservedMemory, accounts.reserved.map(|bytes| bytes as f64 / MEGABYTE)),
    ])
}

/// Work in a bin, as the least-squares slope of the work done so far. At each period's end every
/// CPU is up to a tick in debt; a plain total keeps that error of the window's two ends in full.
fn steady_work(bins: &[Bin]) -> f64 {
    let weight = |bin: usize| ((bin + 1) * (bins.len() - bin)) as f64;
    let weighted: f64 = bins.iter().enumerate().map(|(index, bin)| weight(index) * bin.work as f64).sum();
    weighted / (0..bins.len()).map(weight).sum::<f64>()
}

/// What one trial, real or simulated, gave.
#[derive(Clone, Debug, Default)]
pub struct TrialFigures {
    pub metrics: Metrics,
    /// The percentiles that the window cut off.
    pub lower_bounds: BTreeSet<Metric>,
    pub detail: Detail,
}

/// Whether requests come faster than they are served, so that any latency grows with the window.
pub fn backlog_grows(scenario: &Scenario, record: &Record) -> bool {
    let Some(Arrivals::Open { rate, batch, .. }) = scenario.plan.workload.arrivals() else {
        return false;
    };
    let growth = record.unfinished as f64 - record.carried_over as f64;
    let by_chance = 2.0 * (rate * seconds(record.window.length()) * batch as f64).sqrt();
    let past_capacity = formula::evaluate(scenario).throughput.is_some_and(|most| most < 0.999 * rate);
    record.rejected == 0 && (past_capacity || growth > by_chance)
}

/// The percentiles, and what goes with them.
pub fn latency_figures(scenario: &Scenario, record: &Record) -> TrialFigures {
    let quantiles =
        |latencies: &Option<Latencies>| latencies.as_ref().map_or_default(|all| all.quantiles(&QUANTILES));
    let (all, first_class) = (quantiles(&record.latencies), quantiles(&record.first_class));
    let latency_ms = short(all.iter().map(|quantile| millis(quantile.latency)));
    let mut figures =
        TrialFigures { detail: Detail { latency_ms, ..series(scenario, record) }, ..TrialFigures::default() };
    let grows = backlog_grows(scenario, record);
    for (metric, values, quantile) in [
        (Metric::LatencyP50, &all, 0.5),
        (Metric::LatencyP90, &all, 0.9),
        (Metric::LatencyP99, &all, 0.99),
        (Metric::FirstClassP99, &first_class, 0.99),
    ] {
        let Some((found, _)) = values.iter().zip(QUANTILES).find(|&(_, known)| known == quantile) else {
            continue;
        };
        figures.metrics.insert(metric, millis(found.latency));
        // With a pool of its own, the first class may be fine while the others fall behind.
        if found.is_lower_bound || grows && metric != Metric::FirstClassP99 {
            figures.lower_bounds.insert(metric);
        }
    }
    figures
}

fn operations_per_second(record: &Record) -> f64 {
    record.operations() as f64 / seconds(record.window.length())
}

/// With the CPU time of one operation, where `metrics` has the usage.
pub fn add_throughput(metrics: &mut Metrics, throughput: f64) {
    let cost = metrics.get(&Metric::CpuCores).map(|cores| 1e3 * cores / throughput);
    metrics.extend(present([(Metric::Throughput, Some(throughput)), (Metric::CpuPerOperation, cost)]));
}

/// Of a user's program that was one operation.
pub fn timed_metrics(accounts: &Accounts) -> Metrics {
    let mut metrics = kernel_metrics(accounts);
    metrics.insert(Metric::Elapsed, seconds(accounts.elapsed));
    add_throughput(&mut metrics, 1.0 / seconds(accounts.elapsed));
    metrics
}

/// When a server gets its limit: for the last second of its warm-up, or the last half of a shorter one.
pub fn limited_from(scenario: &Scenario) -> Nanos {
    let start = scenario.plan.window.start;
    start - (start / 2).min(SECOND.max(2 * scenario.bandwidth.period))
}

/// Of a user's server, whose insides are not seen.
pub fn server_figures(scenario: &Scenario, record: &Record, accounts: &Accounts) -> TrialFigures {
    let mut figures = latency_figures(scenario, record);
    let is_open = matches!(scenario.plan.workload.arrivals(), Some(Arrivals::Open { .. }));
    let errors =
        record.client.as_ref().map(|client| client.failed as f64 / (client.failed + client.answered) as f64);
    figures.metrics.extend(kernel_metrics(accounts));
    figures.metrics.extend(present([
        (Metric::Unfinished, is_open.then_some(record.unfinished as f64)),
        (Metric::Errors, errors),
    ]));
    add_throughput(&mut figures.metrics, operations_per_second(record));
    figures
}

pub fn figures(scenario: &Scenario, Observation { record, accounts, .. }: &Observation) -> TrialFigures {
    let (workload, window) = (&scenario.plan.workload, record.window);
    let (pool, length) = (workload.pool(), window.length() as f64);
    let (spins, processes) = (matches!(workload.kind, Kind::Spin { .. }), workload.processes as f64);
    let useful = if spins && scenario.bandwidth.change.is_none() {
        steady_work(&record.bins) / window.bin as f64
    } else {
        record.work() as f64 / length
    };
    let units = useful / seconds(workload.compute);

    let load = |&cpu: &usize| record.cpu_work.get(cpu).map(|&work| (work as f64 / length).min(1.0));
    let loads: Vec<f64> = scenario.plan.cpus.iter().filter_map(load).collect();
    let open = pool.filter(|pool| matches!(pool.arrivals, Arrivals::Open { .. }));
    let deepest = record.bins.iter().map(|bin| bin.queue_depth).max();
    let TrialFigures { mut metrics, lower_bounds, detail } = latency_figures(scenario, record);
    metrics.extend(kernel_metrics(accounts));
    add_throughput(&mut metrics, if spins { units } else { operations_per_second(record) });
    metrics.extend(present([
        (Metric::BackgroundThroughput, (workload.kind == Kind::Convoy).then_some(units)),
        (Metric::Rejected, pool.map(|_| record.rejected as f64 / record.offered.max(1) as f64)),
        (
            Metric::Submitted,
            pool.and_then(|pool| pool.queue).map(|_| record.offered as f64 / seconds(window.length())),
        ),
        (Metric::Unfinished, open.map(|_| record.unfinished as f64)),
        (Metric::QueueDepth, pool.and_then(|pool| pool.queue).and(deepest).map(|depth| depth as f64)),
        (
            Metric::Deadlocked,
            pool.filter(|pool| pool.subtasks > 0).map(|_| record.deadlocked as f64 / processes),
        ),
        (Metric::GilHeld, record.lock.map(|lock| lock.held as f64 / length / processes)),
        (Metric::GilWait, record.lock.map(|lock| lock.waited as f64 / length)),
        (Metric::GilStalled, record.lock.map(|_| record.stalled_holder as f64 / length)),
        (Metric::RunLength, if spins { record.runs.typical().map(millis) } else { None }),
        (Metric::StallLength, if spins { record.stalls.typical().map(millis) } else { None }),
        (Metric::UsefulCores, Some(useful)),
        (Metric::OverheadCores, metrics.get(&Metric::CpuCores).map(|used| (used - useful).max(0.0))),
        (Metric::BusiestCpu, loads.iter().copied().reduce(f64::max)),
        (Metric::ContextSwitches, Some(record.context_switches as f64 / seconds(window.end()))),
    ]));
    TrialFigures { metrics, lower_bounds, detail: Detail { cpu_load: short(loads), ..detail } }
}

/// Four digits are plenty for a chart, and keep the file small.
pub fn short(values: impl IntoIterator<Item = f64>) -> Vec<f32> {
    let digits = |value: f64| 10_f64.powi(3 - value.abs().max(1e-6).log10().floor() as i32);
    values.into_iter().map(|value| ((value * digits(value)).round() / digits(value)) as f32).collect()
}

fn series(scenario: &Scenario, record: &Record) -> Detail {
    let (workload, bin_length) = (&scenario.plan.workload, record.window.bin);
    let each = |wanted: bool, value: &dyn Fn(&Bin) -> f64| {
        if wanted { short(record.bins.iter().map(value)) } else { Vec::new() }
    };
    let operations = |bin: &Bin| match workload.kind {
        Kind::Spin { .. } => bin.work as f64 / workload.compute as f64,
        _ => bin.operations as f64,
    };
    Detail {
        samples: record.latencies.as_ref().map_or(0, Latencies::count),
        bin_ms: millis(bin_length) as f32,
        throughput: each(true, &|bin| operations(bin) / seconds(bin_length)),
        worst_latency_ms: each(record.latencies.is_some(), &|bin| millis(bin.worst_latency)),
        queue_depth: each(workload.pool().is_some_and(|pool| pool.queue.is_some()), &|bin| {
            bin.queue_depth as f64
        }),
        ..Detail::default()
    }
}
