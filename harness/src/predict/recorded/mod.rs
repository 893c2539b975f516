//! From a recording to trials of the simulator.

mod gains;
mod job;
mod requests;
mod server;
mod unthrottle;
mod usage;

use std::sync::Arc;

use throttlelab_model::{Costs, Machine, Scenario, Simulated, simulate};
use throttlelab_workloads::replay::Replay;
use throttlelab_workloads::time::Window;
use throttlelab_workloads::{Kind, Workload};

pub use self::gains::{LimitGain, gains};
use self::job::JobModel;
use self::server::ServerModel;
use self::usage::UsageModel;
use crate::spec::{Host, Spec, TrialFigures};
use crate::store::recording::Recording;

/// What a recording says about a program.
pub enum Recorded {
    /// Only how its threads used CPU.
    Usage(UsageModel),
    /// What each request costs, so that other arrivals can be tried.
    Server(ServerModel),
    /// Work that is done as fast as it may.
    Job(JobModel),
}

impl Recorded {
    /// An error says why nothing can be predicted.
    pub fn of(recording: &Recording, spec: &Spec, host: &Host, machine: &Machine) -> Result<Self, String> {
        let mut as_recorded = spec.scenario(host, 0).unhindered();
        as_recorded.plan.cpus = (0..recording.header.cpus).collect();
        as_recorded.client_cpus.clear();
        Ok(match (spec.program(), &recording.load) {
            (None, _) => Self::Usage(UsageModel::of(recording, &as_recorded, machine)?),
            (Some(_), Some(log)) => Self::Server(ServerModel::of(recording, log, &as_recorded, machine)?),
            (Some(_), None) => Self::Job(JobModel::of(recording)),
        })
    }

    /// One simulated trial, and its effort. The number picks what is left to chance.
    pub fn trial(
        &self,
        scenario: &Scenario,
        machine: &Machine,
        number: u64,
    ) -> Result<(TrialFigures, u64), String> {
        match self {
            Self::Usage(usage) => usage.trial(scenario, machine, number),
            Self::Server(server) => server.trial(scenario, machine, number),
            Self::Job(job) => job.trial(scenario, machine, number),
        }
    }

    /// What a reader must know about its predictions.
    pub fn caveat(&self) -> Option<String> {
        match self {
            Self::Usage(usage) => usage.caveat(),
            Self::Server(server) => server.caveat(),
            Self::Job(_) => None,
        }
    }

    /// Whether the recording cannot show how much CPU the program wants.
    pub fn hides_demand(&self) -> bool {
        matches!(self, Self::Usage(usage) if usage.hides_demand())
    }
}

/// The scenario with the replay as its workload, and what became of it.
fn replayed(
    scenario: &Scenario,
    machine: &Machine,
    replay: Arc<Replay>,
    window: Window,
    phase: u64,
) -> Result<(Scenario, Simulated), String> {
    let mut scenario = scenario.clone();
    (scenario.plan.workload, scenario.plan.window) = (Workload::of(Kind::Replay(replay)), window);
    // The recorded times hold what switching and waking cost.
    let costs = Costs { switch: 0, idle_exit: 0, cold: 0, wake: 0, timer: 0, request: 0, ..machine.costs };
    let simulated = simulate(&scenario, &Machine { costs, ..*machine }, phase, None);
    Ok((
        scenario,
        simulated.map_err(|_| "the simulation ran out of events; use a shorter recording or `duration`")?,
    ))
}

/// The upper one of an even number.
fn median<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = Vec::from_iter(values);
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values.get(values.len() / 2).copied()
}
