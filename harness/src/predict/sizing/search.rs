//! The search over limits and shapes.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use throttlelab_workloads::RequestCost;

use super::service::{SizingProblem, WorkerCounts};
use crate::exit::BadInput;
use crate::predict::recorded::Recorded;
use crate::terminal::{self, figure};

/// Headroom for the model's own error, on the latency and on the limit.
const OF_TARGET: f64 = 0.95;
const ON_LIMIT: f64 = 1.03;
/// On a shared host a real program's CPU time moves by a fifth from run to run, and a recording holds only one run of arrivals too.
const ON_SERVERS_LIMIT: f64 = 1.15;
const ON_RECORDINGS_LIMIT: f64 = 1.3;
/// Limits closer than this are the same answer, and the smaller shape wins.
const RESOLUTION: f64 = 1.03;

/// What the search may vary. A list that the user gave replaces the usual candidates.
#[derive(Default)]
pub struct Candidates {
    pub processes: Option<Vec<usize>>,
    pub threads: Option<Vec<usize>>,
    pub fan_out: Option<Vec<usize>>,
    /// How many workers fit in memory.
    pub most_processes: Option<usize>,
}

/// From just enough for a mean load of `load`, to ample.
fn ladder(load: f64) -> BTreeSet<usize> {
    let rungs =
        [1.1 * load, load + 2.0 * load.sqrt(), 1.5 * load + 3.0 * load.sqrt() + 1.0, 3.0 * load + 8.0];
    rungs.into_iter().map(|count| (count.ceil() as usize).max(1)).collect()
}

/// Smallest first. Without a lock one process is best, since its threads share one backlog.
fn worker_counts(service: &SizingProblem, candidates: &Candidates) -> Vec<WorkerCounts> {
    let (cpus, most) = (service.cpus(), candidates.most_processes.unwrap_or(usize::MAX));
    let chosen =
        |given: &Option<Vec<usize>>, usual: BTreeSet<usize>| given.clone().map_or(usual, BTreeSet::from_iter);
    let processes = match service.workload.gil {
        Some(_) => ladder(service.rate() * service.workload.request_cost().locked)
            .into_iter()
            .map(|count| count.min(2 * cpus + 1))
            .collect(),
        None => BTreeSet::from([1]),
    };
    let doubling = (0..).map(|power| 1 << power).take_while(|&size| size < cpus).chain([cpus]);
    let teams =
        chosen(&candidates.fan_out, if service.is_parallel() { doubling.collect() } else { [1].into() });
    let mut worker_counts = BTreeSet::new();
    for processes in chosen(&candidates.processes, processes).into_iter().map(|count| count.min(most)) {
        let mut usual = ladder(service.concurrency() / processes as f64);
        usual.insert(1);
        for threads in chosen(&candidates.threads, usual) {
            worker_counts.extend(teams.iter().map(|&fan_out| WorkerCounts { processes, threads, fan_out }));
        }
    }
    let mut worker_counts = Vec::from_iter(worker_counts);
    worker_counts.sort_by_key(|workers| workers.processes * (workers.threads + workers.fan_out));
    worker_counts
}

/// Up to whole millicores with two significant digits, or three from one core on.
fn rounded_up(limit: f64) -> f64 {
    let millis = limit * 1000.0;
    let step = 10_f64.powf((millis.log10().floor() - if limit < 1.0 { 1.0 } else { 2.0 }).max(0.0));
    (millis / step - 1e-9).ceil() * step / 1000.0
}

/// The smallest limit with its workers, or why there is none.
pub type Answer = Result<(f64, WorkerCounts), String>;

pub fn search(service: &SizingProblem, candidates: &Candidates) -> Result<Answer, BadInput> {
    let (cpus, demand, target) = (service.cpus() as f64, service.demand(), service.target.ms);
    if demand >= cpus {
        return Ok(Err(format!("the work alone needs {} cores, and the node has {cpus}", figure(demand))));
    }
    let (choices, headroom) = match service.recorded.as_deref() {
        None => (worker_counts(service, candidates), ON_LIMIT),
        Some(Recorded::Server(_)) => (vec![WorkerCounts::default()], ON_SERVERS_LIMIT),
        Some(_) => (vec![WorkerCounts::default()], ON_RECORDINGS_LIMIT),
    };
    // If the target is only just within reach, there is no room for headroom on the latency.
    let mut least_latency = None::<f64>;
    for bound in [OF_TARGET * target, target] {
        let mut best = None::<(f64, WorkerCounts)>;
        terminal::with_progress("Searching", choices.len(), |done| {
            for &workers in &choices {
                let meets = |limit: f64| {
                    let high = service.latency(limit, workers)?.map(|latency| latency.high);
                    least_latency = least_latency.into_iter().chain(high).reduce(f64::min);
                    Ok(high.is_some_and(|high| high <= bound))
                };
                let most = best.map_or(cpus, |(limit, _)| limit / RESOLUTION);
                if let Some(limit) = least_limit(demand.max(service.least_limit()), most, meets)? {
                    best = Some((limit, workers));
                }
                done.fetch_add(1, Relaxed);
            }
            Ok::<_, BadInput>(())
        })?;
        if let Some((limit, workers)) = best {
            return Ok(Ok((rounded_up(limit * headroom).min(cpus), workers)));
        }
        if least_latency.is_none_or(|least| least > target) {
            break;
        }
    }
    Ok(Err(why_none(service, candidates, least_latency)))
}

/// Whether a neighbour is why there is no answer, or why it is clearly higher: the limit that would do without one.
pub fn without_neighbour(
    service: &SizingProblem,
    candidates: &Candidates,
    answer: &Answer,
) -> Result<Option<f64>, BadInput> {
    if service.point.spec.limits.neighbour.is_none() {
        return Ok(None);
    }
    let alone = search(&service.without_neighbour(), candidates)?.ok().map(|(limit, _)| limit);
    Ok(alone.filter(|&alone| answer.as_ref().map_or(true, |&(limit, _)| limit > 1.1 * alone)))
}

/// By bisection; `None` if not even `high` meets the target.
pub(super) fn least_limit(
    mut low: f64,
    mut high: f64,
    mut meets: impl FnMut(f64) -> Result<bool, BadInput>,
) -> Result<Option<f64>, BadInput> {
    if high < low || !meets(high)? {
        return Ok(None);
    }
    while high / low > RESOLUTION.sqrt() {
        let middle = (low * high).sqrt();
        if meets(middle)? { high = middle } else { low = middle }
    }
    Ok(Some(high))
}

fn why_none(service: &SizingProblem, candidates: &Candidates, least_latency: Option<f64>) -> String {
    let cpus = service.cpus() as f64;
    let capped = candidates.most_processes.map_or_default(|most| format!("; memory allows {most} workers"));
    let RequestCost { locked, released, wait } = service.workload.request_cost();
    let alone = figure((locked + released / cpus + wait) * 1000.0);
    match least_latency {
        Some(least) if service.recorded.is_some() => {
            format!("with all {cpus} CPUs it still reaches {} ms", figure(least))
        }
        None if service.recorded.is_some() => format!("it falls behind even with all {cpus} CPUs"),
        Some(least) => format!(
            "with all {cpus} CPUs it still reaches {} ms; a mean request takes {alone} ms with no queue at all{capped}",
            figure(least)
        ),
        None => format!(
            "it cannot keep up with {} requests a second under any limit: the lock, a critical section, \
             the connections, the queue or the given thread count binds first{capped}",
            service.rate()
        ),
    }
}
