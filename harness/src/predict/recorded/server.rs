//! A recorded server on other arrivals: the nth request costs what some run of recorded ones did.

use std::f64::consts::GOLDEN_RATIO;
use std::sync::Arc;

use throttlelab_model::{Machine, Scenario};
use throttlelab_workloads::Arrivals;
use throttlelab_workloads::http::Answer;
use throttlelab_workloads::replay::{Capacity, Pace, Replay, Task, Track};
use throttlelab_workloads::time::{Nanos, SECOND, Window, millis};

use super::requests::{self, RequestCosts};
use super::usage::background_tracks;
use super::{median, replayed};
use crate::spec::{TrialFigures, observed};
use crate::store::recording::{Recording, RequestLog};

const FEWEST_REQUESTS: usize = 10;
const MOST_REQUESTS: usize = 5_000_000;
/// What the fit tries: how many requests are served at once, and how much of the work comes before the wait.
const SERVING: [usize; 8] = [12, 8, 6, 5, 4, 3, 2, 1];
const FIRST_PARTS: [f64; 3] = [0.5, 0.9, 0.1];

const CHECKED_REQUESTS: usize = 5000;
const CLEARLY_SLOWER: f64 = 1.4;
const WARMING_UP: f64 = 1.4;

pub struct ServerModel {
    /// If so, a trial meets its costs in their recorded order.
    warms_up: bool,
    requests: Vec<RequestCosts>,
    capacity: Capacity,
    /// The share of a request's CPU time that comes before its wait.
    first_part: f64,
}

impl RequestCosts {
    fn with_background(&self) -> Nanos {
        self.cpu + self.background.iter().map(|&(.., work)| work).sum::<Nanos>()
    }
}

/// Whether the first third of the requests cost clearly more than the last, as while a compiler is at work.
fn still_warms_up(requests: &[RequestCosts]) -> bool {
    let (third, cost) = (requests.len() / 3, |run: &[RequestCosts]| {
        run.iter().map(RequestCosts::with_background).sum::<Nanos>() as f64
    });
    third >= 100 && cost(&requests[..third]) > WARMING_UP * cost(&requests[requests.len() - third..])
}

impl ServerModel {
    pub fn of(
        recording: &Recording,
        log: &RequestLog,
        as_recorded: &Scenario,
        machine: &Machine,
    ) -> Result<Self, String> {
        let mut steady = log.requests.clone();
        steady.sort_unstable();
        if steady.len() < FEWEST_REQUESTS {
            return Err(format!(
                "the recording holds under {FEWEST_REQUESTS} requests; raise `rate` or `duration`"
            ));
        }
        let wait = requests::usual_wait(recording, &[steady.clone(), log.probes.concat()].concat());
        let requests = requests::costs(recording, &steady, log.until, wait);
        let batches: Vec<_> = log.probes.iter().filter(|batch| batch.len() > 1).collect();
        // By Little's law, with ample room for a backlog.
        let in_flight =
            steady.iter().map(|&(due, done)| done.saturating_sub(due)).sum::<Nanos>() / log.until.max(1);

        let capacity =
            Capacity { serving: (64 + 4 * in_flight as usize).min(2000), computing: recording.header.cpus };
        let mut model =
            Self { warms_up: still_warms_up(&requests), requests, capacity, first_part: FIRST_PARTS[0] };
        model.fit(&batches, wait, as_recorded, machine)?;
        if model.contradicts(&steady, as_recorded, machine)? {
            model.capacity = capacity;
        }
        Ok(model)
    }

    pub fn caveat(&self) -> Option<String> {
        self.warms_up
            .then(|| "the server was still getting faster while it was recorded; lengthen `warmup`".into())
    }

    /// Cores that it uses at this rate.
    pub fn cores_at(&self, rate: f64) -> f64 {
        let used: Nanos = self.requests.iter().map(RequestCosts::with_background).sum();
        rate * used as f64 / SECOND as f64 / self.requests.len() as f64
    }

    /// Takes the capacity under which a simulated batch ends most like the probes did.
    fn fit(
        &mut self,
        batches: &[&Vec<Answer>],
        wait: Nanos,
        as_recorded: &Scenario,
        machine: &Machine,
    ) -> Result<(), String> {
        let Some(size) = batches.iter().map(|batch| batch.len()).min() else { return Ok(()) };
        let at_rank = |rank: usize| {
            let latency = |batch: &&Vec<Answer>| {
                let mut latencies: Vec<Nanos> =
                    batch.iter().map(|&(due, done)| done.saturating_sub(due)).collect();
                *latencies.select_nth_unstable(rank).1
            };
            median(batches.iter().map(latency)).unwrap_or(0)
        };
        let seen: Vec<Nanos> = (0..size).map(at_rank).collect();
        let ranks: Vec<f64> = (0..size).map(|rank| (rank as f64 + 0.5) / size as f64).collect();
        let cpu = median(self.requests.iter().map(|request| request.cpu)).unwrap_or(0);
        let window = Window { start: 0, bin: SECOND + 2 * size as Nanos * (cpu + wait), bins: 1 };
        let (ample, mut least) = (self.capacity, f64::INFINITY);
        for serving in [ample.serving].into_iter().chain(SERVING) {
            for computing in [ample.computing.min(serving), 1, 2, 4, serving] {
                for first_part in FIRST_PARTS {
                    let capacity = Capacity { serving, computing };
                    let tasks = vec![task(0, cpu, wait, first_part); size];
                    let tracks = vec![Track { tasks, threads: size, pace: Pace::Served }];
                    let replay = Arc::new(Replay { tracks, capacity, arrivals: None });
                    let record = replayed(as_recorded, machine, replay, window, 0)?.1.observation.record;
                    let simulated = record.latencies.unwrap_or_default().quantiles(&ranks);
                    let gaps = simulated
                        .iter()
                        .zip(&seen)
                        .map(|(simulated, &seen)| (millis(simulated.latency) - millis(seen)).abs());
                    // The earlier candidate, which assumes fewer bounds, stays unless another is clearly better.
                    let gap: f64 = gaps.sum();
                    if gap < 0.9 * least {
                        (least, self.capacity, self.first_part) = (gap, capacity, first_part);
                    }
                }
            }
        }
        Ok(())
    }

    fn replay(&self, scenario: &Scenario, first: usize) -> Result<Replay, String> {
        let (plan, arrivals) = (&scenario.plan, scenario.plan.workload.arrivals());
        let recorded = self.requests.iter().cycle().skip(first);
        if let Some(Arrivals::Closed { clients }) = arrivals {
            let tasks = recorded
                .take(self.requests.len())
                .map(|costs| task(0, costs.with_background(), costs.wait, self.first_part));
            let tracks = vec![Track { tasks: tasks.collect(), threads: clients, pace: Pace::Closed }];
            return Ok(Replay { tracks, capacity: self.capacity, arrivals });
        }
        if plan.workload.requests_by(plan.window.end()) > MOST_REQUESTS as f64 {
            return Err("a trial has too many requests to simulate; shorten `duration`".into());
        }
        // Before that the limit is not yet set, and no backlog lasts.
        let limited = observed::limited_from(scenario)..plan.window.end();
        let dues =
            plan.arrival_times().skip_while(|due| *due < limited.start).take_while(|due| *due < limited.end);
        let requests: Vec<(Nanos, &RequestCosts)> = dues.zip(recorded).collect();
        Ok(Replay { arrivals, ..self.serving(&requests) })
    }

    /// These requests, each when it is due, and the background work that goes with them.
    fn serving(&self, requests: &[(Nanos, &RequestCosts)]) -> Replay {
        let beside = requests.iter().flat_map(|&(due, costs)| {
            costs.background.iter().map(move |&(track, delay, work)| (track, due + delay, work))
        });
        let mut tracks = background_tracks(beside);
        let tasks = requests.iter().map(|&(due, costs)| task(due, costs.cpu, costs.wait, self.first_part));
        tracks.push(Track { tasks: tasks.collect(), threads: self.capacity.serving, pace: Pace::Served });
        Replay { tracks, capacity: self.capacity, arrivals: None }
    }

    /// Whether its own steady load would be clearly slower than it was. A batch opens new connections,
    /// which some servers make wait, and the fit takes that for a small capacity.
    fn contradicts(
        &self,
        steady: &[Answer],
        as_recorded: &Scenario,
        machine: &Machine,
    ) -> Result<bool, String> {
        let steady = &steady[..steady.len().min(CHECKED_REQUESTS)];
        let requests = Vec::from_iter(steady.iter().map(|&(due, _)| due).zip(&self.requests));
        let window = Window { start: 0, bin: steady[steady.len() - 1].1 + SECOND, bins: 1 };
        let record = replayed(as_recorded, machine, Arc::new(self.serving(&requests)), window, 0)?
            .1
            .observation
            .record;
        let mut seen = Vec::from_iter(steady.iter().map(|&(due, done)| done.saturating_sub(due)));
        let seen_p90 = *seen.select_nth_unstable(steady.len() * 9 / 10).1;
        let simulated = record.latencies.unwrap_or_default().quantiles(&[0.9]);
        Ok(simulated.first().is_some_and(|p90| p90.latency as f64 > CLEARLY_SLOWER * seen_p90 as f64))
    }

    pub fn trial(
        &self,
        scenario: &Scenario,
        machine: &Machine,
        number: u64,
    ) -> Result<(TrialFigures, u64), String> {
        // Steps of the golden ratio spread any number of trials evenly over the recording.
        let (count, plan) = (self.requests.len(), &scenario.plan);
        let early = plan.workload.requests_by(plan.window.start - observed::limited_from(scenario)) as usize;
        let spread = ((number as f64 * GOLDEN_RATIO).fract() * count as f64) as usize;
        let first = if self.warms_up { count - early % count } else { spread };
        let replay = Arc::new(self.replay(scenario, first)?);
        let (scenario, simulated) = replayed(scenario, machine, replay, scenario.plan.window, number)?;
        let observation = &simulated.observation;
        Ok((
            observed::server_figures(&scenario, &observation.record, &observation.accounts),
            simulated.events,
        ))
    }
}

fn task(due: Nanos, cpu: Nanos, wait: Nanos, first_part: f64) -> Task {
    let before = (cpu as f64 * first_part) as Nanos;
    Task { due, before, wait, after: cpu - before, timed: true }
}

#[cfg(test)]
mod tests {
    use throttlelab_workloads::time::MILLISECOND;
    use throttlelab_workloads::{Kind, Plan, Workload};

    use super::*;
    use crate::spec::Host;
    use crate::store::recording::{Header, Sample, VERSION};

    /// Requests take 1 ms of CPU and wait for 9. The batch of the probe is served one after the other.
    /// Of the steady load, every second arrival is three at once, which end `apart` after each other.
    fn fitted_threads(apart: Nanos) -> usize {
        let ms = MILLISECOND;
        let batch = |due: Nanos, size: Nanos, apart: Nanos| {
            (0..size).map(move |rank| (due, due + 10 * ms + rank * apart))
        };
        let requests = Vec::from_iter((0..20).flat_map(|at| batch(at * 100 * ms, 1 + at % 2 * 2, apart)));
        let log =
            RequestLog { until: 2 * SECOND, requests, probes: vec![batch(3 * SECOND, 8, 10 * ms).collect()] };
        let sample = |&(_, done): &Answer| Sample { end: done, length: ms, used: ms, ..Sample::default() };
        let recording = Recording {
            header: Header {
                throttlelab_recording: VERSION,
                kernel: "6.12".into(),
                cpus: 2,
                interval_us: 1000,
                limit_cores: None,
            },
            samples: log.requests.iter().chain(&log.probes[0]).map(sample).collect(),
            length: 4 * SECOND,
            nr_throttled: 0,
            load: None,
            is_cut: false,
        };
        let plan = Plan::of(Workload::of(Kind::SPIN), Window::default(), vec![0, 1]);
        let (scenario, machine) = (Scenario::alone(plan, 100 * ms), Host::read().unwrap().machine());
        ServerModel::of(&recording, &log, &scenario, &machine).unwrap().capacity.serving
    }

    #[test]
    fn a_slow_batch_means_few_threads_only_if_the_steady_load_agrees() {
        assert_eq!(fitted_threads(10 * MILLISECOND), 1);
        assert!(fitted_threads(MILLISECOND) >= 64);
    }
}
