//! A trial of a user's server under the built-in load:
//!
//! 1. Start it without its limit, and wait until it answers.
//! 2. Warm it up under load, and apply the limit for the last of that.
//! 3. Read the counters at the window's two ends.
//! 4. Lift the limit, so that the client can tell late answers from lost ones.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use throttlelab_workloads::Record;
use throttlelab_workloads::http::{ClientOrders, ClientReport, HttpRequest};
use throttlelab_workloads::native::clock;
use throttlelab_workloads::native::worker::Reply;
use throttlelab_workloads::time::{Nanos, SECOND, millis, seconds};

use super::program::{ProgramTrial, TrialFailure, WaitEnd};
use super::workers::WorkLoop;
use super::{Measurement, ports};
use crate::spec::{Metric, TrialFigures, observed};
use crate::store::recording::RequestLog;
use crate::terminal::{figure, percent};

/// A starting server may answer with errors for this long, or for its `warmup`.
const PATIENCE: Nanos = 5 * SECOND;
const LAST_ANSWERS: Nanos = 60 * SECOND;
/// A request that got this much cheaper from one half of the window to the other is no chance.
const SPEEDING_UP: f64 = 1.2;
const ENOUGH_REQUESTS: u64 = 100;
/// The client's own lateness spoils the p99 once it passes both this many milliseconds and this share of it.
const MOST_LATENESS: (f64, f64) = (2.0, 0.2);

fn lateness(report: &ClientReport, figures: &TrialFigures) -> Option<String> {
    let late = millis(report.lateness.quantiles(&[0.99]).first()?.latency);
    (late > MOST_LATENESS.0 && late > MOST_LATENESS.1 * figures.metrics.get(&Metric::LatencyP99)?)
        .then(|| format!("the client could not keep up: it sent requests {} ms late", figure(late)))
}

/// From the CPU time of the window's two halves.
fn speeding_up(record: &Record, used: [Option<Nanos>; 2]) -> Option<String> {
    let (first, second) = record.bins.split_at(record.bins.len() / 2);
    let cost = |bins: &[throttlelab_workloads::Bin], used: Option<Nanos>| {
        let requests: u64 = bins.iter().map(|bin| bin.operations).sum();
        (requests >= ENOUGH_REQUESTS).then_some(millis(used?) / requests as f64)
    };
    let (first, second) = (cost(first, used[0])?, cost(second, used[1])?);
    (first > SPEEDING_UP * second).then(|| {
        format!(
            "the server was still getting faster: a request took {} ms of CPU in the window's first half, and {} in its second; lengthen `warmup`",
            figure(first),
            figure(second)
        )
    })
}

impl ProgramTrial<'_> {
    fn await_server(&mut self, request: HttpRequest, addresses: &[SocketAddr]) -> Result<()> {
        let (name, port) = (self.program.command[0].clone(), addresses[0].port());
        if !ports::listeners(addresses).is_empty() {
            bail!(TrialFailure(format!(
                "port {port} is taken: another process listens there already; end it, or use {{port}}"
            )));
        }
        self.start_program()?;
        let (plan, group) = (&self.scenario.plan, self.groups.client()?);
        let orders =
            ClientOrders { request, patience: PATIENCE.max(plan.window.start), recorded: self.recorded };
        self.client.spawn(
            group,
            plan,
            WorkLoop { client: Some(&orders), ..WorkLoop::native(0.0) },
            Vec::new(),
        )?;
        if let WaitEnd::Deadline = self.wait(clock::now() + self.program.timeout)? {
            let timeout = seconds(self.program.timeout);
            bail!(TrialFailure(format!(
                "{name} gave no good answer on port {port} within `timeout`, {timeout} s"
            )));
        }
        if let Reply::Failed(cause) = self.client.message()? {
            bail!(TrialFailure(format!("{name}: {cause}")));
        }
        if ports::any_is_foreign(&ports::listeners(addresses), &self.groups.measured)? {
            bail!(TrialFailure(format!(
                "what answers on port {port} is not {name}, nor a process that it started"
            )));
        }
        Ok(())
    }

    /// The client has nothing to say meanwhile, unless it fails.
    fn sleep_until(&mut self, instant: Nanos) -> Result<()> {
        match self.wait(instant)? {
            WaitEnd::Deadline => Ok(()),
            _ => bail!("the client failed: {:?}", self.client.message()?),
        }
    }

    fn collect(&mut self) -> Result<Record> {
        if let WaitEnd::Deadline = self.wait(clock::now() + LAST_ANSWERS)? {
            bail!("the client does not answer");
        }
        match self.client.message()? {
            Reply::Done(record) => Ok(*record),
            other => bail!("the client failed: {other:?}"),
        }
    }

    pub fn run_server(&mut self, request: HttpRequest) -> Result<Measurement> {
        let addresses = request.addresses().map_err(|fault| TrialFailure(format!("{fault:?}")))?;
        self.await_server(request, &addresses)?;
        let (scenario, window, origin) = (self.scenario, self.scenario.plan.window, clock::now());
        self.client.start(origin)?;
        self.sleep_until(origin + observed::limited_from(scenario))?;
        self.groups.apply_limit(scenario)?;
        self.start_neighbours()?;
        self.sleep_until(origin + window.start)?;
        let before = self.snapshot()?;
        self.start_recording()?;
        self.sleep_until(origin + window.start + window.bin * (window.bins / 2) as Nanos)?;
        let first_half = self.readings_since(&before)?.accounts.usage;
        self.sleep_until(origin + window.end())?;
        let mut readings = self.readings_since(&before)?;
        self.groups.lift_limit(scenario)?;
        let record = self.collect()?;

        let report = record.client.clone().unwrap_or_default();
        if report.failed >= report.answered {
            let share = percent(report.failed as f64 / (report.failed + report.answered).max(1) as f64);
            bail!(TrialFailure(match &report.first_failure {
                Some(first) => format!("{share} of the requests failed; the first: {first}"),
                None => "no request was due in the window; lengthen `duration`".into(),
            }));
        }
        self.log_requests(&report, origin);
        let figures = observed::server_figures(scenario, &record, &readings.accounts);
        readings.check_on_time(&before, origin + window.start, origin + window.end());
        readings.disturbance = readings.disturbance.or_else(|| lateness(&report, &figures));
        let second_half = readings.accounts.usage.zip(first_half).map(|(all, first)| all - first);
        let errors = report
            .first_failure
            .map(|first| format!("{} requests failed; the first: {first}", report.failed));
        let remark = errors.or_else(|| speeding_up(&record, [first_half, second_half]));
        Ok(Measurement { remark, ..Measurement::of(figures, readings) })
    }

    /// In the recording's time, and without the requests that came before it.
    fn log_requests(&mut self, report: &ClientReport, origin: Nanos) {
        let Some(began) = self.recorder.as_ref().map(|recorder| recorder.began - origin) else { return };
        let requests = report.log.iter().copied().filter(|&(due, _)| due >= began).collect();
        let log =
            RequestLog { until: self.scenario.plan.window.end(), requests, probes: report.probes.clone() };
        self.request_log = Some(log.map_times(|time| time.saturating_sub(began)));
    }
}
