//! A trial of a server under a load generator of the user's own.

use anyhow::{Result, bail};
use regex::Regex;
use throttlelab_workloads::native::clock;
use throttlelab_workloads::time::{MILLISECOND, seconds};

use super::program::{ProgramTrial, TrialFailure};
use super::running::Running;
use super::snapshot::Snapshot;
use super::{Measurement, ports};
use crate::spec::{Metric, all_cpus};

/// Cores that an idle server may use, and that one which is doing anything at all uses.
const IDLE: f64 = 0.01;
const ASLEEP: f64 = 0.0002;

/// The local ports that its arguments name, as in `localhost:8080` or `-p 8080`.
fn named_ports(load: &[String], command: &[String]) -> Vec<u16> {
    let with_host =
        Regex::new(r"(?:localhost|127\.[0-9.]+|\[::1\]):([0-9]+)").expect("the pattern is constant");
    let addressed =
        load.iter().flat_map(|word| with_host.captures_iter(word).filter_map(|found| found[1].parse().ok()));
    let is_port_option = |option: &str| ["-p", "--port"].contains(&option);
    let shared =
        |pair: &&[String]| is_port_option(&pair[0]) && command.iter().any(|word| word.contains(&pair[1]));
    let optioned = load.windows(2).filter(shared).filter_map(|pair| pair[1].parse().ok());
    addressed.chain(optioned.filter(|&port: &u16| port >= 1024)).collect()
}

impl ProgramTrial<'_> {
    /// Returns the counters at its start.
    fn start_load(&mut self, load: &[String]) -> Result<Snapshot> {
        let (groups, cpus) = (&self.groups, all_cpus(self.scenario));
        let (process, before) =
            Running::start(self.lab, groups.client()?, load, None, &self.program, || {
                Snapshot::take(groups, &cpus)
            })?;
        self.running.push(process);
        Ok(before)
    }

    fn await_port(&mut self, ports: &[u16]) -> Result<()> {
        let deadline = clock::now() + self.program.timeout;
        while !ports::any_is_bound(ports) {
            if clock::now() >= deadline {
                let (name, timeout) = (&self.program.command[0], seconds(self.program.timeout));
                bail!(TrialFailure(format!(
                    "{name} was not listening on port {} after `timeout`, {timeout} s",
                    ports[0]
                )));
            }
            self.wait(clock::now() + 50 * MILLISECOND)?;
        }
        Ok(())
    }

    /// The load runs once without the limit, for `warmup` at most. How that ends does not count.
    fn warm_up(&mut self, load: &[String]) -> Result<()> {
        self.start_load(load)?;
        self.wait(clock::now() + self.scenario.plan.window.start)?;
        self.groups.client()?.kill()?;
        self.running.pop();
        Ok(())
    }

    pub fn run_with_load(&mut self, load: &[String]) -> Result<Measurement> {
        let (ports, warmup) = (named_ports(load, &self.program.command), self.scenario.plan.window.start);
        let was_taken = !ports.is_empty() && ports::any_is_bound(&ports);
        self.start_program()?;
        if ports.is_empty() || was_taken {
            self.wait(clock::now() + warmup)?;
        } else {
            self.await_port(&ports)?;
        }
        if warmup > 0 {
            self.warm_up(load)?;
        }
        self.start_neighbours()?;
        self.groups.apply_limit(self.scenario)?;
        let before = self.start_load(load)?;
        let measured = self.measure_to_end(&before)?;

        let used = measured.figures.metrics.get(&Metric::CpuCores).copied().unwrap_or(f64::INFINITY);
        let idle = format!("{} used next to no CPU, so the load did not reach it", self.program.command[0]);
        match ports.first() {
            Some(port) if was_taken && used < IDLE => {
                bail!(TrialFailure(format!("{idle}: port {port} was taken before it started")))
            }
            Some(_) if used < ASLEEP => bail!(TrialFailure(idle)),
            _ => Ok(Measurement { remark: (used < ASLEEP).then_some(idle), ..measured }),
        }
    }
}
