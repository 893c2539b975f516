//! A deterministic discrete-event simulation of the scheduler, bandwidth control and the workload.

mod agenda;
mod balance;
mod bandwidth;
mod gil;
mod pressure;
mod runqueue;
mod scheduler;
mod steps;
mod thread;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use throttlelab_workloads::time::{Nanos, Window};
use throttlelab_workloads::{Arrivals, Plan, Record};

use self::agenda::{Agenda, Event, Timer};
use self::bandwidth::Pool;
use self::pressure::Pressure;
use self::runqueue::Weights;
use self::scheduler::Cpu;
use self::thread::{Thread, Worker};
use crate::{Accounts, Machine, Observation, Scenario};

const GROUPS: usize = 3;
/// Events after which a workload that stays the same all through the window has shown what it does.
const ENOUGH_EVENTS: u64 = 300_000;
/// The same for any workload. At twice this the simulation gives up, which bounds its time.
const MOST_EVENTS: u64 = 30_000_000;
const STACK: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Group {
    Measured,
    Client,
    Neighbour,
}

struct GroupState {
    cpus: Vec<usize>,
    allows: Vec<bool>,
    weight: f64,
    record: Record,
    usage: Nanos,
    /// Its entities on all run queues.
    queued: u32,
}

struct World<'a> {
    scenario: &'a Scenario,
    machine: &'a Machine,
    window: Window,
    turn: f64,
    now: Nanos,
    agenda: Agenda,
    random: Pcg64Mcg,
    pool: Pool,
    cpus: Vec<Cpu>,
    /// CPUs that have changed since their next event was set.
    touched: Vec<usize>,
    /// Entities that are queued behind another, on all CPUs.
    backlog: usize,
    balancing: bool,
    busy_cpus: usize,
    groups: [GroupState; GROUPS],
    weights: Weights,
    /// Whether there is more than one group, so that weights matter.
    contested: bool,
    workers: Vec<Worker>,
    threads: Vec<Thread>,
    exited: Vec<usize>,
}

pub struct Simulated {
    pub observation: Observation,
    /// A measure of the effort that it took.
    pub events: u64,
}

/// Simulates one trial. `phase_seed` picks what the kernel leaves to chance, such as the period's
/// offset; `first_refill` fixes that offset instead. A very busy trial may get a shorter window,
/// or no answer.
pub fn simulate(
    scenario: &Scenario,
    machine: &Machine,
    phase_seed: u64,
    first_refill: Option<Nanos>,
) -> Option<Simulated> {
    let mut world = World::new(scenario, machine, phase_seed, first_refill);
    let open =
        scenario.plan.workload.pool().is_some_and(|pool| matches!(pool.arrivals, Arrivals::Open { .. }));
    let changes = open || scenario.bandwidth.change.is_some() || scenario.plan.traced;
    let events = world.run(if changes { MOST_EVENTS } else { ENOUGH_EVENTS })?;
    Some(Simulated { observation: world.close(), events })
}

impl<'a> World<'a> {
    fn new(
        scenario: &'a Scenario,
        machine: &'a Machine,
        phase_seed: u64,
        first_refill: Option<Nanos>,
    ) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(phase_seed);
        let plans = [Some(scenario.plan.clone()), scenario.client_plan(), scenario.neighbour_plan()];
        let cpus = plans.iter().flatten().flat_map(|plan| &plan.cpus).max().map_or(1, |last| last + 1);
        let weights =
            [scenario.weight, Scenario::DEFAULT_WEIGHT, scenario.neighbour.as_ref().map_or(1, |n| n.weight)];
        let absent = scenario.plan.beside(throttlelab_workloads::Kind::SPIN, 0, 0, Vec::new());
        let groups = std::array::from_fn(|group| {
            let plan: &Plan = plans[group].as_ref().unwrap_or(&absent);
            let mut allows = vec![false; cpus];
            plan.cpus.iter().for_each(|&cpu| allows[cpu] = true);
            let weight = f64::from(weights[group]) / f64::from(Scenario::DEFAULT_WEIGHT);
            GroupState {
                cpus: plan.cpus.clone(),
                allows,
                weight,
                record: Record::new(plan),
                usage: 0,
                queued: 0,
            }
        });
        let window = scenario.plan.window;
        let period = scenario.bandwidth.period;
        let first_refill = first_refill.map_or(random.random_range(0..period), |refill| refill % period);
        let first_tick = random.random_range(0..machine.tick);
        let mut world = Self {
            scenario,
            machine,
            window,
            turn: machine.turn() as f64,
            now: 0,
            agenda: Agenda::new(cpus),
            random,
            pool: Pool::new(scenario.bandwidth, machine.slice, cpus, window, first_refill),
            cpus: vec![Cpu::new(first_tick); cpus],
            touched: Vec::new(),
            backlog: 0,
            balancing: false,
            busy_cpus: 0,
            groups,
            weights: [1.0; GROUPS],
            contested: plans.iter().flatten().count() > 1,
            workers: Vec::new(),
            threads: Vec::new(),
            exited: Vec::new(),
        };
        world.pool.set_quota(scenario.bandwidth.quota, 0, &mut world.agenda);
        world.agenda.add(window.start + window.bin, Timer::Bin);
        if let Some((at, _)) = scenario.bandwidth.change {
            world.agenda.add(at, Timer::ChangeQuota);
        }
        for (group, plan) in [Group::Measured, Group::Client, Group::Neighbour].into_iter().zip(&plans) {
            for (plan, index) in
                plan.iter().flat_map(|plan| (0..plan.workload.processes).map(move |n| (plan, n)))
            {
                world.start_worker(group, plan, index);
            }
        }
        world
    }

    fn run(&mut self, enough: u64) -> Option<u64> {
        for events in 1..2 * MOST_EVENTS {
            self.settle();
            let (at, event) = self.agenda.next();
            self.now = at;
            match event {
                Event::Cpu(cpu) => self.cpu_event(cpu),
                Event::Timer(Timer::Bin) => {
                    let bins = ((at - self.window.start) / self.window.bin) as usize;
                    if bins == self.window.bins || events >= enough && bins >= 2 {
                        self.window.bins = bins;
                        return Some(events);
                    }
                    self.agenda.add(at + self.window.bin, Timer::Bin);
                }
                Event::Timer(Timer::Period) => {
                    self.pool.period_timer(at, &mut self.agenda);
                    self.distribute();
                }
                Event::Timer(Timer::Slack) => {
                    if self.pool.slack_timer(at) {
                        self.distribute();
                    }
                }
                Event::Timer(Timer::ChangeQuota) => self.change_quota(),
                Event::Timer(Timer::Balance) => self.balance(),
                Event::Timer(Timer::Sleep { thread, stamp }) => self.sleep_ended(thread as usize, stamp),
                Event::Timer(Timer::Task { process, id }) => {
                    self.task_ready(process as usize, id as usize, None)
                }
            }
        }
        None
    }

    fn distribute(&mut self) {
        while let Some(cpu) = self.pool.release_next(self.now) {
            self.resume_stopped(cpu);
        }
    }

    fn change_quota(&mut self) {
        (0..self.cpus.len()).for_each(|cpu| self.account(cpu));
        let quota = self.scenario.bandwidth.change.and_then(|(_, quota)| quota);
        for cpu in self.pool.set_quota(quota, self.now, &mut self.agenda) {
            self.resume_stopped(cpu);
        }
    }

    fn close(mut self) -> Observation {
        for cpu in 0..self.cpus.len() {
            self.progress(cpu);
            self.pool.unthrottle(cpu, self.now);
            self.cpus[cpu].pressure.update(0, false, self.now, &self.window);
        }
        for group in &mut self.groups {
            group.record.window = self.window;
            group.record.bins.truncate(self.window.bins);
        }
        for worker in &mut self.workers {
            let record = &mut self.groups[worker.group as usize].record;
            worker.process.close(record);
            if worker.process.plan.workload.gil.is_some() {
                record.add_lock_usage(worker.gil.tally.close(self.now));
            }
        }
        let [measured, client, neighbour] = self.groups;
        let mut record = measured.record;
        record.absorb_client(client.record);

        let (costs, workload) = (&self.machine.costs, &self.scenario.plan.workload);
        let threads = self.threads.iter().filter(|thread| thread.group == Group::Measured).count() as u64;
        let processes = workload.processes as u64;
        let queue = workload.pool().and_then(|pool| pool.queue);
        let payloads = |depth: usize| processes * queue.map_or(0, |queue| depth * queue.request_bytes) as u64;
        let deepest = record.bins.iter().map(|bin| bin.queue_depth).max().unwrap_or(0);
        let capacity = queue.map_or(0, |queue| queue.capacity);
        let (some, full) = Pressure::total(self.cpus.iter().map(|cpu| cpu.pressure));
        let accounts = Accounts {
            elapsed: self.window.length(),
            usage: Some(measured.usage),
            periods: Some(self.pool.periods),
            throttled_periods: Some(self.pool.throttled_periods),
            throttled: Some(self.pool.throttled),
            pressure_some: Some(some),
            pressure_full: Some(full),
            neighbour_usage: self.scenario.neighbour.as_ref().map(|_| neighbour.usage),
            resident: Some(
                processes * costs.process_memory + threads * costs.thread_memory + payloads(deepest),
            ),
            reserved: Some(processes * costs.process_reserved + threads * STACK + payloads(capacity)),
        };
        Observation { record, accounts, refill: self.pool.is_limited().then_some(self.pool.next_refill) }
    }
}
