//! A deterministic discrete-event simulation of the scheduler, bandwidth control and the workload.

mod caches;
mod clock;
mod cpus;
mod gil;
mod process;
mod pthread;
mod quota;
mod quotas;
mod scheduler;
mod sockets;
mod steps;
mod threads;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use throttlelab_workloads::time::{Nanos, seconds};
use throttlelab_workloads::{Arrivals, Kind, Record};

use self::caches::Caches;
use self::clock::{EventClock, SimEvent};
use self::cpus::RunQueues;
use self::process::SimProcess;
use self::quotas::Quotas;
use self::sockets::Sockets;
use self::threads::Threads;
use crate::{Accounts, Machine, Observation, Scenario};

const GROUPS: usize = 3;
/// Events after which a workload that stays the same all through the window has shown what it does.
const ENOUGH_EVENTS: u64 = 300_000;
/// The same for an open load, whose backlog may build up slowly.
const ENOUGH_OPEN_EVENTS: u64 = 30_000_000;
/// Here the simulation gives up, which bounds its time.
pub const MOST_EVENTS: u64 = 60_000_000;
const STACK: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum GroupId {
    Measured,
    Client,
    Neighbour,
}

impl GroupId {
    const ALL: [Self; GROUPS] = [Self::Measured, Self::Client, Self::Neighbour];
}

struct GroupTotals {
    record: Record,
    usage: Nanos,
}

/// The parts keep their own state; `scheduler`, `steps` and `gil` say how one acts on another.
struct World<'a> {
    scenario: &'a Scenario,
    machine: &'a Machine,
    /// What the kernel leaves to chance. The workload has streams of its own.
    random: Pcg64Mcg,
    clock: EventClock,
    quotas: Quotas,
    cpus: RunQueues,
    threads: Threads,
    /// Only where the measured group has working sets.
    caches: Option<Caches>,
    sockets: Sockets,
    /// Of all groups, the measured one's first.
    processes: Vec<SimProcess>,
    /// What each group has done in the window.
    groups: [GroupTotals; GROUPS],
}

pub struct Simulated {
    pub observation: Observation,
    /// A measure of the effort that it took.
    pub events: u64,
}

/// The simulation ran out of events at this instant, before it had shown what the window holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GaveUp(pub Nanos);

/// Simulates one trial. `phase_seed` picks what the kernel leaves to chance, such as the period's
/// offset; `first_refill` fixes that offset instead. A busy trial that stays the same throughout may
/// get a shorter window.
pub fn simulate(
    scenario: &Scenario,
    machine: &Machine,
    phase_seed: u64,
    first_refill: Option<Nanos>,
) -> Result<Simulated, GaveUp> {
    let mut world = World::new(scenario, machine, phase_seed, first_refill);
    let events = world.run()?;
    Ok(Simulated { observation: world.close(), events })
}

impl<'a> World<'a> {
    fn new(scenario: &'a Scenario, machine: &'a Machine, seed: u64, first_refill: Option<Nanos>) -> Self {
        let (window, bandwidth) = (scenario.plan.window, scenario.bandwidth);
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let first_refill =
            first_refill.unwrap_or(random.random_range(0..bandwidth.period)) % bandwidth.period;
        let first_tick = random.random_range(0..machine.tick);
        let plans = [Some(scenario.plan.clone()), scenario.client_plan(), scenario.neighbour_plan()]
            .map(|plan| plan.unwrap_or_else(|| scenario.plan.beside(Kind::SPIN, 0, 0, Vec::new())));
        let weights = [
            scenario.weight,
            Scenario::DEFAULT_WEIGHT,
            scenario.neighbour.as_ref().map_or(1.0, |n| n.weight),
        ];
        let shares = std::array::from_fn(|group| (&plans[group].cpus[..], weights[group]));
        let cpus = RunQueues::new(machine, shares, first_tick);
        let mut clock = EventClock::new(cpus.count(), window);
        let quotas = Quotas::new(scenario, machine, first_refill, &mut random, &mut clock, cpus.count());
        let mut world = Self {
            scenario,
            machine,
            random,
            clock,
            quotas,
            caches: Caches::of(
                &scenario.plan.workload,
                machine.costs.misses.unwrap_or_default(),
                scenario.plan.cpus.len(),
                cpus.count(),
            ),
            sockets: Sockets::new(&scenario.plan.connections(), scenario.plan.workload.processes),
            cpus,
            threads: Threads::default(),
            processes: Vec::new(),
            groups: plans.each_ref().map(|plan| GroupTotals { record: Record::new(plan), usage: 0 }),
        };

        world.clock.add(window.start + window.bin, SimEvent::Bin);
        if let Some((at, _)) = bandwidth.change {
            world.clock.add(at, SimEvent::ChangeQuota);
        }
        for (group, plan) in GroupId::ALL.into_iter().zip(&plans) {
            (0..plan.workload.processes).for_each(|index| world.start_process(group, plan, index));
        }
        world
    }

    /// Whether the window so far can stand for all of it.
    fn has_shown_enough(&self, events: u64) -> bool {
        let Scenario { plan, bandwidth, .. } = self.scenario;
        let shown = self.clock.now() - plan.window.start;
        let enough = match plan.workload.arrivals() {
            _ if bandwidth.change.is_some() || plan.traced || plan.workload.replay().is_some() => {
                return false;
            }
            Some(Arrivals::Open { rate, batch, .. }) if seconds(shown) * rate < 200.0 * batch as f64 => {
                return false;
            }
            Some(Arrivals::Open { .. }) => ENOUGH_OPEN_EVENTS,
            _ => ENOUGH_EVENTS,
        };
        // Each CPU ends up to a tick in debt, which must be small beside what the limit gave.
        let debt = (plan.cpus.len() as Nanos * self.machine.tick) as f64;
        events >= enough
            && shown >= 2 * plan.window.bin
            && self.scenario.cores() * shown as f64 >= 20.0 * debt
    }

    fn run(&mut self) -> Result<u64, GaveUp> {
        for events in 1..MOST_EVENTS {
            self.settle();
            match self.clock.advance() {
                SimEvent::Cpu(cpu) => self.cpu_event(cpu as usize),
                SimEvent::Bin => {
                    let (now, window) = (self.clock.now(), *self.clock.window());
                    let bins = ((now - window.start) / window.bin) as usize;
                    if bins == window.bins || self.has_shown_enough(events) {
                        self.clock.end_window(bins);
                        return Ok(events);
                    }
                    self.clock.add(now + window.bin, SimEvent::Bin);
                }
                SimEvent::Period(pool) => {
                    self.quotas.pool(pool).period_timer(&mut self.clock);
                    self.distribute(pool);
                }
                SimEvent::Slack(pool) => {
                    if self.quotas.pool(pool).slack_timer(self.clock.now()) {
                        self.distribute(pool);
                    }
                }
                SimEvent::ChangeQuota => self.change_quota(),
                SimEvent::Balance => self.balance(),
                SimEvent::Sleep { thread, stamp } => self.timer_fired(thread as usize, stamp),
                SimEvent::Task { process, id } => self.task_ready(process as usize, id as usize, None),
            }
        }
        Err(GaveUp(self.clock.now()))
    }

    fn distribute(&mut self, pool: u32) {
        while let Some(cpu) = self.quotas.pool(pool).release_next() {
            self.resume_stopped(self.quotas.group_of(pool), cpu);
        }
    }

    fn change_quota(&mut self) {
        (0..self.cpus.count()).for_each(|cpu| self.account(cpu));
        for cpu in self.quotas.change(&mut self.clock) {
            self.resume_stopped(GroupId::Measured, cpu);
        }
    }

    fn close(mut self) -> Observation {
        (0..self.cpus.count()).for_each(|cpu| self.progress(cpu));
        let window = *self.clock.window();
        for group in &mut self.groups {
            group.record.window = window;
            group.record.bins.truncate(window.bins);
        }
        for process in &mut self.processes {
            let record = &mut self.groups[process.group as usize].record;
            process.shared.close(record);
            if process.shared.plan.workload.gil.is_some() {
                process.gil.close(self.clock.now(), record);
            }
        }
        let [measured, client, neighbour] = self.groups;
        let mut record = measured.record;
        record.absorb_client(client.record);

        let (costs, workload) = (&self.machine.costs, &self.scenario.plan.workload);
        let threads = self.threads.peak(GroupId::Measured) as u64;
        let processes = workload.processes as u64;
        let queue = workload.pool().and_then(|pool| pool.queue);
        let payloads = |depth: usize| processes * queue.map_or(0, |queue| depth * queue.request_bytes) as u64;
        let deepest = record.bins.iter().map(|bin| bin.queue_depth).max().unwrap_or(0);
        let capacity = queue.map_or(0, |queue| queue.capacity);
        let (some, full) = self.cpus.close(&self.clock);
        let (throttling, refill) = self.quotas.close(&self.clock);
        let accounts = Accounts {
            elapsed: window.length(),
            usage: Some(measured.usage),
            pressure_some: Some(some),
            pressure_full: Some(full),
            neighbour_usage: self.scenario.neighbour.as_ref().map(|_| neighbour.usage),
            resident: Some(
                processes * costs.process_memory + threads * costs.thread_memory + payloads(deepest),
            ),
            reserved: Some(processes * costs.process_reserved + threads * STACK + payloads(capacity)),
            ..throttling
        };
        Observation { record, accounts, refill }
    }
}
