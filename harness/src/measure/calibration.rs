//! Timing the work loop and the host's costs, outside any quota and apart from the trials.
//!
//! Each cost comes from a probe: a short workload with next to no work, so that its CPU time is
//! almost all the operation in question. The cost is the one with which the simulator, running the
//! same probe, gets what was measured, so that no cost is counted twice.

use anyhow::{Result, anyhow};
use statrs::statistics::{Data, Median};
use throttlelab_model::{Costs, Machine, Misses, Observation, Scenario};
use throttlelab_workloads::memory::LINES_PER_ITERATION;
use throttlelab_workloads::time::{MILLISECOND, Window};
use throttlelab_workloads::{Kind, Workload};

use super::probes::{self, CROWD, Probe, SHORT, idle};
use super::{Lab, interpreter, speed};
use crate::parse::Experiment;
use crate::store::{Calibration, Interpreter, Manifest};

/// All probes run in turn this often, so that a slow moment of the host spoils one run of each at most.
const ROUNDS: usize = 3;
/// Bounds the memory that timing the caches takes.
const MOST_WALKERS: usize = 4;

struct Bench<'a> {
    lab: &'a Lab,
    machine: Machine,
    cpus: Vec<usize>,
}

impl<'a> Bench<'a> {
    fn new(lab: &'a Lab, machine: Machine) -> Self {
        Self { lab, machine, cpus: lab.site.cpus().iter().collect() }
    }

    fn run(&self, scenario: &Scenario, speed: f64) -> Result<Observation> {
        Ok(self.lab.observe(scenario, speed, None)?.0)
    }

    /// Runs on the first `width` CPUs.
    fn run_workload(&self, workload: Workload, width: usize, window: Window) -> Result<Observation> {
        self.run(
            &probes::scenario(workload, &self.cpus[..width], self.cpus[0], window),
            speed::probe(&self.cpus[..width])?,
        )
    }

    /// Two spinners on one CPU switch at each turn's end, or else at the first tick after it.
    fn has_hrtick(&self) -> Result<bool> {
        let (machine, window) = (&self.machine, Window { bins: 6, ..SHORT });
        let switches = self.run_workload(idle(Kind::SPIN, 2), 1, window)?.record.context_switches;
        // The worker's main thread adds a few of its own.
        let turn = window.end() / switches.saturating_sub(3).max(1);
        Ok(turn < machine.turn().midpoint(machine.turn().next_multiple_of(machine.tick)))
    }

    /// One thread on each CPU walks ever larger sets, so that a shared cache counts with each CPU's part of it.
    fn misses(&self, width: usize) -> Result<Misses> {
        let work_per_line = 1e9 / speed::probe(&self.cpus)? / LINES_PER_ITERATION as f64;
        let mut rounds = [[0.0; Misses::SIZES.len()]; ROUNDS];
        for round in &mut rounds {
            for (extra, working_set) in round.iter_mut().zip(Misses::SIZES) {
                let walkers = Workload { working_set, ..idle(Kind::SPIN, width) };
                let seen =
                    self.run_workload(walkers, width, Window { start: 60 * MILLISECOND, bins: 3, ..SHORT })?;
                let work = seen.record.work();
                *extra = work_per_line * (seen.accounts.usage.unwrap_or(0) as f64 / work.max(1) as f64 - 1.0);
            }
        }
        // Other tenants take more or less of a shared cache from one second to the next.
        let extra: [f32; _] =
            std::array::from_fn(|size| Data::new(rounds.map(|round| round[size])).median() as f32);
        // Every cache holds the smallest set, so what that costs is no miss.
        Ok(Misses {
            work_per_line: work_per_line as f32,
            extra: extra.map(|time| (time - extra[0]).max(0.0)),
        })
    }

    /// How often the thread that asked for the lock kept the holder's signal from a sleeping one.
    fn requester_wins(&self) -> Result<f64> {
        // The race is seldom lost, and a convoy's rate follows those few losses. The default counts as so
        // many hand-overs, which keeps two calibrations of a host close.
        const PRIOR: f64 = 100.0;
        const RUNS: usize = 5;
        let usual = Costs::default().requester_wins;
        if self.cpus.len() < 2 {
            return Ok(usual);
        }
        let rivals = Workload { gil: Some(5 * MILLISECOND), ..idle(Kind::SPIN, 3) };
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            runs.push(
                self.run_workload(rivals.clone(), 2, Window { bins: 12, ..SHORT })?
                    .record
                    .lock
                    .unwrap_or_default(),
            );
        }
        // Losses also come in bursts, while two waiters' timers are in step. The simulator has those by itself.
        runs.sort_by_key(|lock| lock.lost_to_sleepers);
        let (lost, requests) = (runs[RUNS / 2].lost_to_sleepers as f64, runs[RUNS / 2].requests as f64);
        Ok(1.0 - (RUNS as f64 * lost + PRIOR * (1.0 - usual)) / (RUNS as f64 * requests + PRIOR))
    }

    fn costs(&self) -> Result<Costs> {
        let probes = Probe::all(&self.cpus);
        let mut seen = vec![Vec::new(); probes.len()];
        for _ in 0..ROUNDS {
            let speed = speed::probe(&self.cpus[..1])?;
            for (probe, seen) in probes.iter().zip(&mut seen) {
                seen.push(self.run(&probe.scenario, speed)?);
            }
        }
        let mut machine = self.machine;
        // Twice, since a later cost can change what an earlier probe does.
        for (probe, seen) in probes.iter().zip(&seen).cycle().take(2 * probes.len()) {
            probe.fit(seen, &mut machine);
        }
        let [one, many] =
            [1, CROWD].map(|threads| self.run_workload(probes::sleepers(threads, MILLISECOND), 1, SHORT));
        let (one, many) = (one?.accounts, many?.accounts);
        Ok(Costs {
            requester_wins: self.requester_wins()?,
            process_memory: one.resident.unwrap_or(0),
            thread_memory: many.resident.unwrap_or(0).saturating_sub(one.resident.unwrap_or(0))
                / (CROWD as u64 - 1),
            process_reserved: one.reserved.unwrap_or(0).saturating_sub(1 << 20),
            ..machine.costs
        })
    }
}

impl Lab {
    /// Times what the manifest's experiments need and its calibration does not have yet.
    pub fn calibrate(&self, manifest: &mut Manifest) -> Result<()> {
        let interpreters = manifest.interpreters();
        let specs = || manifest.experiments.iter().flat_map(Experiment::specs);
        let calibration = &mut manifest.calibration;
        // Trials here are predicted with this host's kernel, whichever one the costs were timed on.
        let Machine { costs, hrtick, .. } = calibration.machine;
        calibration.machine = Machine { costs, hrtick, ..manifest.host.machine() };
        let native = specs().any(|spec| spec.workload().is_some() || spec.limits.neighbour.is_some());
        if native && calibration.iterations_per_s.is_none() {
            self.time_host(calibration)?;
        }
        let walkers = specs().filter(|spec| spec.workload().is_some_and(|workload| workload.working_set > 0));
        if let Some(width) = walkers.map(|spec| spec.limits.cpus.count()).max()
            && calibration.machine.costs.misses.is_none()
        {
            let bench = Bench::new(self, calibration.machine);
            calibration.machine.costs.misses =
                Some(bench.misses(width.min(bench.cpus.len()).min(MOST_WALKERS))?);
        }
        for python in interpreters {
            // A stored speed keeps the work the same, but the interpreter may have been upgraded since.
            let stored = calibration.interpreters.get(&python).map(|stored| stored.iterations_per_s);
            let found = interpreter::describe(&python, if stored.is_some() { 0.0 } else { 0.3 })
                .map_err(|cause| anyhow!(cause))?;
            let found = Interpreter {
                version: found.version,
                iterations_per_s: stored.unwrap_or(found.iterations_per_s),
            };
            calibration.interpreters.insert(python, found);
        }
        Ok(())
    }

    fn time_host(&self, calibration: &mut Calibration) -> Result<()> {
        let mut bench = Bench::new(self, calibration.machine);
        bench.machine.hrtick = bench.has_hrtick()?;
        calibration.machine = Machine { costs: bench.costs()?, ..bench.machine };
        calibration.iterations_per_s = Some(speed::probe(&bench.cpus)?);
        Ok(())
    }
}
