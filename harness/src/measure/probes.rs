//! The calibration's probes: for each of the host's costs, a workload that shows it.

use statrs::statistics::{Data, Median};
use throttlelab_model::{Costs, Machine, Observation, Scenario, simulate};
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos, Window};
use throttlelab_workloads::{Arrivals, Barrier, Executor, Kind, Plan, Pool, Workload};

pub const SHORT: Window = Window { start: 5 * MILLISECOND, bin: 25 * MILLISECOND, bins: 1 };
pub const CROWD: usize = 64;

pub fn idle(kind: Kind, threads: usize) -> Workload {
    Workload { threads, compute: 0, ..Workload::of(kind) }
}

fn closed(clients: usize, wait: Nanos, executor: Executor) -> Workload {
    let pool = Pool { arrivals: Arrivals::Closed { clients }, wait, executor, ..Pool::default() };
    idle(Kind::Pool(pool), clients)
}

pub fn sleepers(threads: usize, nap: Nanos) -> Workload {
    closed(threads, nap, Executor::Threads)
}

pub fn scenario(workload: Workload, cpus: &[usize], client_cpu: usize, window: Window) -> Scenario {
    let plan = Plan::of(workload, window, cpus.to_vec());
    Scenario { client_cpus: vec![client_cpu], ..Scenario::alone(plan, window.bin) }
}

fn operations(seen: &Observation) -> f64 {
    seen.record.operations().max(1) as f64
}

fn overhead(seen: &Observation) -> f64 {
    seen.accounts.usage.unwrap_or(0) as f64 - seen.record.work() as f64
}

/// What a probe is read by. Each grows with the cost that it is for.
#[derive(Clone, Copy)]
enum Figure {
    /// CPU time for each operation, beyond its work.
    Overhead,
    /// The same for each context switch, where chance decides how many an operation takes.
    OverheadOfSwitch,
    /// The median time that an operation takes.
    Latency,
}

impl Figure {
    fn of(self, runs: &[Observation]) -> f64 {
        let median =
            |figure: fn(&Observation) -> f64| Data::new(runs.iter().map(figure).collect::<Vec<_>>()).median();
        match self {
            Self::Overhead => median(|seen| overhead(seen) / operations(seen)),
            Self::OverheadOfSwitch => {
                median(|seen| overhead(seen) / seen.record.switches_in_window().max(1.0))
            }
            Self::Latency => median(|seen| {
                let medians = seen.record.latencies.iter().flat_map(|latencies| latencies.quantiles(&[0.5]));
                medians.map(|median| median.latency as f64).sum()
            }),
        }
    }
}

pub struct Probe {
    pub scenario: Scenario,
    figure: Figure,
    /// The least share of the figure that the cost can be. With no cost at all, a simulation would be long.
    least_share: f64,
    /// The bound of a cost that is no time.
    most: Option<f64>,
    set: fn(&mut Costs, f64),
}

impl Probe {
    /// Each depends mainly on its own cost and on those before it.
    #[rustfmt::skip]
    pub fn all(cpus: &[usize]) -> Vec<Self> {
        use Figure::{Latency, Overhead};
        let probe = |scenario, figure, set| Self { scenario, figure, least_share: 0.0, most: None, set };
        let on_one = |workload| scenario(workload, &cpus[..1], cpus[0], SHORT);
        let napper = scenario(sleepers(1, 2 * MILLISECOND), &cpus[..1], cpus[0], Window { bin: 60 * MILLISECOND, ..SHORT });
        // With work to do, since that too is slower for a while after a long idle.
        let hibernator = Workload { compute: MILLISECOND, ..sleepers(1, 10 * MILLISECOND) };
        let hibernator = scenario(hibernator, &cpus[..1], cpus[0], Window { bin: 110 * MILLISECOND, ..SHORT });
        let mut probes = vec![
            Self { least_share: 0.5, ..probe(on_one(sleepers(1, 0)), Overhead, |costs, time| costs.request = time as Nanos) },
            // With so many connections it hardly ever sleeps; with one, it sleeps once a request.
            probe(on_one(idle(Kind::EventLoop { connections: CROWD }, 1)), Overhead, |costs, time| costs.socket = time as Nanos),
            probe(on_one(idle(Kind::EventLoop { connections: 1 }, 1)), Overhead, |costs, time| costs.switch = time as Nanos),
            probe(on_one(idle(Kind::ForkJoin(Barrier::Sleep), 8)), Figure::OverheadOfSwitch, |costs, time| costs.futex = time as Nanos),
            probe(on_one(closed(1, 0, Executor::ThreadPerRequest)), Overhead, |costs, time| costs.spawn = time as Nanos),
            // So many sleepers that the CPU is never idle.
            probe(on_one(sleepers(CROWD, 20 * MICROSECOND)), Overhead, |costs, time| costs.timer = time as Nanos),
            probe(napper.clone(), Overhead, |costs, time| costs.idle_exit = time as Nanos),
            probe(napper, Latency, |costs, time| costs.wake_latency = time as Nanos),
            probe(hibernator, Overhead, |costs, time| costs.cold = time as Nanos),
        ];
        let [first, second, ..] = *cpus else { return probes };
        let on_two = |workload| scenario(workload, &cpus[..2], first, SHORT);
        // Two CPUs that wake each other are never idle for long.
        let apart = scenario(idle(Kind::EventLoop { connections: 1 }, 1), &[first], second, SHORT);
        probes.extend([
            probe(on_two(sleepers(2, 0)), Overhead, |costs, time| costs.contention = time as Nanos),
            probe(apart.clone(), Overhead, |costs, time| costs.wake = time as Nanos),
            Self { most: Some(1.0), ..probe(apart, Latency, |costs, share| costs.brief_idle = share) },
        ]);
        probes
    }

    /// Sets its cost to the least with which the simulator gets the figure of these runs. A much
    /// higher one may give it too, since a thread that is kept busy never sleeps.
    pub fn fit(&self, runs: &[Observation], machine: &mut Machine) {
        const STEPS: u32 = 12;
        let measured = self.figure.of(runs);
        // The simulator has little noise to average out, so a thousand operations are enough.
        let mut scenario = self.scenario.clone();
        scenario.plan.window.bin /= (operations(&runs[0]) as Nanos / 1000).clamp(1, 10);
        let mut shortfall = |cost: f64| {
            (self.set)(&mut machine.costs, cost);
            let simulated = simulate(&scenario, machine, 0, None).ok().map(|simulated| simulated.observation);
            measured - self.figure.of(simulated.as_slice())
        };
        let mut cost = self.least_share * measured;
        let mut left = shortfall(cost);
        let step = self.most.unwrap_or(2.0 * left) / f64::from(STEPS);
        for _ in 0..STEPS {
            let next = if left > 0.0 { shortfall(cost + step) } else { break };
            if next <= 0.0 {
                cost += step * left / (left - next);
                break;
            }
            (cost, left) = (cost + step, next);
        }
        (self.set)(&mut machine.costs, cost);
    }
}
