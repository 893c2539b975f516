//! One trial of a user's own program: what its three forms share, and the one that runs to its end.

use std::io;
use std::os::fd::AsFd;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use throttlelab_model::Scenario;
use throttlelab_workloads::Plan;
use throttlelab_workloads::native::clock;
use throttlelab_workloads::time::{MILLISECOND, NEVER, Nanos, SECOND, Window, seconds};

use super::groups::Groups;
use super::running::Running;
use super::snapshot::{Snapshot, WindowReadings};
use super::workers::{WorkLoop, Workers};
use super::{Lab, Measurement, ports, printed};
use crate::spec::{Program, TrialFigures, all_cpus};
use crate::store::recording::RequestLog;
use crate::watch::{FINEST, Recorder};

const OUTPUT_CHECK: Nanos = SECOND;

/// The trial gives no numbers, and the run goes on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TrialFailure(pub String);

pub enum WaitEnd {
    /// The process that was started last has ended.
    Exited(ExitStatus),
    ClientSpoke,
    Deadline,
}

pub struct ProgramTrial<'a> {
    pub lab: &'a Lab,
    pub scenario: &'a Scenario,
    /// With its port.
    pub program: Program,
    /// Before the processes and so dropped first: it kills them all at once, without a quota.
    pub groups: Groups,
    /// The program, and then its outside load.
    pub running: Vec<Running>,
    pub client: Workers<'a>,
    neighbours: Workers<'a>,
    pub recorded: bool,
    pub recorder: Option<Recorder<Vec<u8>>>,
    pub request_log: Option<RequestLog>,
}

impl Measurement {
    pub(super) fn of(figures: TrialFigures, readings: WindowReadings) -> Self {
        Self { figures, readings: readings.readings, disturbance: readings.disturbance, ..Self::default() }
    }
}

fn recorder(groups: &Groups, wanted: bool) -> Result<Option<Recorder<Vec<u8>>>> {
    wanted.then(|| Recorder::start(groups.measured.observed()?, Vec::new(), FINEST)).transpose()
}

impl ProgramTrial<'_> {
    pub fn start_program(&mut self) -> Result<()> {
        let (group, words) = (&self.groups.measured, &self.program.command);
        self.running.push(
            Running::start(self.lab, group, words, self.program.stdin.as_deref(), &self.program, || Ok(()))?
                .0,
        );
        Ok(())
    }

    /// They spin until the trial ends.
    pub fn start_neighbours(&mut self) -> Result<()> {
        self.neighbours.start(clock::now())
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(&self.groups, &all_cpus(self.scenario))
    }

    pub fn readings_since(&self, before: &Snapshot) -> Result<WindowReadings> {
        Ok(self.snapshot()?.since(before, all_cpus(self.scenario).len(), 0))
    }

    pub fn start_recording(&mut self) -> Result<()> {
        self.recorder = recorder(&self.groups, self.recorded)?;
        Ok(())
    }

    /// Takes the recording's samples meanwhile. A server that ends fails the trial.
    pub fn wait(&mut self, deadline: Nanos) -> Result<WaitEnd> {
        let mut output_check = clock::now() + OUTPUT_CHECK;
        loop {
            let sample = self.recorder.as_ref().map_or(NEVER, Recorder::due);
            let watched = self.running.iter().map(|process| process.ended.as_fd()).chain(self.client.pipes());
            match self.lab.signals.wait(watched, deadline.min(sample).min(output_check))? {
                Some(0) if self.groups.client.is_some() => return Err(self.server_ended()?.into()),
                Some(index) if index < self.running.len() => {
                    return Ok(WaitEnd::Exited(self.running[index].child.0.wait()?));
                }
                _ if clock::now() >= deadline => return Ok(WaitEnd::Deadline),
                Some(_) => return Ok(WaitEnd::ClientSpoke),
                None => {}
            }
            if let Some(recorder) = self.recorder.as_mut().filter(|_| clock::now() >= sample) {
                recorder.sample()?;
            }
            if clock::now() >= output_check {
                output_check += OUTPUT_CHECK;
                for process in &self.running {
                    if process.has_run_away()? {
                        bail!(TrialFailure(format!("{} printed over 1 GiB", process.name)));
                    }
                }
            }
        }
    }

    fn server_ended(&mut self) -> Result<TrialFailure> {
        let (status, name) = (self.running[0].child.0.wait()?, &self.running[0].name);
        let went_into_background = status.success() && !self.groups.measured.pids()?.is_empty();
        let hint = if went_into_background { "; it must stay in the foreground" } else { "" };
        Ok(TrialFailure(format!("{name} ended before its load did ({status}){hint}")))
    }

    /// Waits for the last process to end well, and reads its figures.
    pub fn measure_to_end(&mut self, before: &Snapshot) -> Result<Measurement> {
        let ended = self.wait(clock::now() + self.program.timeout)?;
        let readings = self.readings_since(before)?;
        self.recorder.iter_mut().try_for_each(Recorder::sample)?;
        let last = self.running.len() - 1;
        let (process, timeout) = (&mut self.running[last], seconds(self.program.timeout));
        match ended {
            WaitEnd::Exited(status) if status.success() => {}
            WaitEnd::Exited(status) => bail!(TrialFailure(format!("{} failed ({status})", process.name))),
            _ => bail!(TrialFailure(format!(
                "{} was still running after `timeout`, {timeout} s",
                process.name
            ))),
        }
        let figures =
            printed::figures(&self.program, &process.tail()?, &readings.accounts).map_err(TrialFailure)?;
        Ok(Measurement::of(figures, readings))
    }

    /// Whether the group is empty, or is within the moment that helpers take to notice their parent's end.
    fn empties(&self) -> Result<bool> {
        for _ in 0..100 {
            if self.groups.measured.pids()?.is_empty() {
                return Ok(true);
            }
            self.lab.signals.wait([], clock::now() + 10 * MILLISECOND)?;
        }
        Ok(false)
    }

    fn run_alone(&mut self) -> Result<Measurement> {
        self.start_neighbours()?;
        let (groups, scenario, recorded) = (&self.groups, self.scenario, self.recorded);
        let timed = self.program.is_timed();
        let begin = || {
            if timed { groups.apply_limit_to_timed(scenario) } else { groups.apply_limit(scenario) }?;
            Ok((recorder(groups, recorded)?, Snapshot::take(groups, &all_cpus(scenario))?))
        };
        let (process, (recorder, before)) = Running::start(
            self.lab,
            &groups.measured,
            &self.program.command,
            self.program.stdin.as_deref(),
            &self.program,
            begin,
        )?;
        self.running.push(process);
        self.recorder = recorder;
        let measured = self.measure_to_end(&before)?;
        if timed && !self.empties()? {
            let name = &self.program.command[0];
            bail!(TrialFailure(format!(
                "{name} left processes running, so its time says nothing; keep it in the foreground"
            )));
        }
        Ok(measured)
    }
}

impl Lab {
    /// With `recorded`, a trial that went well also gives the bytes of a recording.
    pub(super) fn run_program(
        &self,
        scenario: &Scenario,
        program: &Program,
        speed: f64,
        recorded: bool,
    ) -> Result<(Measurement, Option<Vec<u8>>)> {
        let mut trial = ProgramTrial {
            lab: self,
            scenario,
            program: if program.wants_port() { program.on_port(ports::free()?) } else { program.clone() },
            groups: Groups::create(self, scenario, program.load.is_some() || program.server.is_some())?,
            running: Vec::new(),
            client: Workers::new(&self.signals),
            neighbours: Workers::new(&self.signals),
            recorded,
            recorder: None,
            request_log: None,
        };
        if let Some((group, plan)) = trial.groups.neighbour.as_ref().zip(scenario.neighbour_plan()) {
            let window = Window { start: 0, bin: plan.window.end() + program.timeout, bins: 1 };
            trial.neighbours.spawn(group, &Plan { window, ..plan }, WorkLoop::native(speed), Vec::new())?;
            trial.neighbours.await_ready()?;
        }
        let outcome = match (trial.program.server.clone(), trial.program.load.clone()) {
            (Some(server), _) => trial.run_server(server.request),
            (_, Some(load)) => trial.run_with_load(&load),
            _ => trial.run_alone(),
        };
        let measured = match outcome {
            Ok(measured) => measured,
            Err(error) => {
                Measurement { failure: Some(error.downcast::<TrialFailure>()?.0), ..Measurement::default() }
            }
        };
        let recorder = trial.recorder.filter(|_| measured.failure.is_none());
        let recording = recorder.map(|recorder| recorder.finish(trial.request_log.as_ref())).transpose()?;
        trial.groups.remove()?;
        let outputs = trial.running.iter_mut().map(Running::tail).collect::<io::Result<Vec<_>>>()?;
        Ok((Measurement { output: outputs.concat(), ..measured }, recording))
    }
}
