//! One trial of a built-in workload:
//!
//! 1. Make fresh groups, with no quota yet, and start the workers in them behind their gates.
//! 2. Apply the quota and open the gates.
//! 3. Sleep through the warm-up and the window, reading the counters at the window's two ends.
//! 4. Lift the quota, since a starved worker would take long to answer, and collect the records.
//! 5. Kill the workers and remove the groups.

use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use throttlelab_model::{Observation, Scenario};
use throttlelab_workloads::Record;
use throttlelab_workloads::native::clock;
use throttlelab_workloads::time::{MICROSECOND, Nanos, millis};

use super::Lab;
use super::groups::Groups;
use super::snapshot::{Snapshot, WindowReadings};
use super::workers::{WorkLoop, Workers};
use crate::spec::all_cpus;
use crate::store::Reading;

/// Watches `nr_periods` for the instant of a refill. It stops before the window, which it would disturb.
fn find_refill(groups: &Groups, workers: &mut Workers, until: Nanos) -> Result<Option<Nanos>> {
    const STEP: Nanos = 200 * MICROSECOND;
    let before = groups.measured.counters()?.nr_periods;
    while clock::now() + STEP < until {
        let unchanged = clock::now();
        workers.watch_until(unchanged + STEP)?;
        // The look after a refill may be late, since the group's threads then have the CPUs again.
        if groups.measured.counters()?.nr_periods != before {
            return Ok(Some(unchanged + STEP / 2));
        }
    }
    Ok(None)
}

impl Lab {
    /// `speed` sizes the operations of native threads, in iterations a second.
    pub fn observe(
        &self,
        scenario: &Scenario,
        speed: f64,
        python: Option<WorkLoop>,
    ) -> Result<(Observation, WindowReadings)> {
        let began = clock::now();
        let (plan, bandwidth, cpus) = (&scenario.plan, scenario.bandwidth, all_cpus(scenario));
        let client_plan = scenario.client_plan();
        // Declared first and so dropped last: the groups kill all workers at once, without a quota.
        let mut workers = Workers::new(&self.signals);
        let groups = Groups::create(self, scenario, client_plan.is_some())?;

        let (mut server_ends, mut client_ends) = (Vec::new(), Vec::new());
        for connection in plan.connections() {
            let (server, client) = UnixStream::pair()?;
            server_ends.push((connection.server, server));
            client_ends.push((connection.client, client));
        }

        workers.spawn(&groups.measured, plan, python.unwrap_or(WorkLoop::native(speed)), server_ends)?;
        if let Some((group, plan)) = groups.client.as_ref().zip(client_plan.as_ref()) {
            workers.spawn(group, plan, WorkLoop::native(speed), client_ends)?;
        }
        if let Some((group, plan)) = groups.neighbour.as_ref().zip(scenario.neighbour_plan()) {
            workers.spawn(group, &plan, WorkLoop::native(speed), Vec::new())?;
        }
        workers.await_ready()?;

        groups.apply_limit(scenario)?;
        let origin = clock::now();
        let (start, end) = (origin + plan.window.start, origin + plan.window.end());
        workers.start(origin)?;
        let refill = if plan.traced && bandwidth.quota.is_some() {
            find_refill(&groups, &mut workers, start)?
        } else {
            None
        };
        workers.watch_until(start)?;
        let before = Snapshot::take(&groups, &cpus)?;
        if let Some((at, _)) = bandwidth.change {
            workers.watch_until(origin + at)?;
            groups.change_limit(scenario)?;
        }
        workers.watch_until(end)?;
        let after = Snapshot::take(&groups, &cpus)?;
        groups.lift_limit(scenario)?;

        let (record, resident, reserved) = collect(&mut workers, scenario)?;
        let mut readings = after.since(&before, cpus.len(), record.switches_in_window() as u64);
        readings.check_on_time(&before, start, end);

        groups.remove()?;
        drop(workers);
        readings.readings.insert(Reading::SetupMs, millis(clock::now() - began - plan.window.end()));
        let accounts = throttlelab_model::Accounts {
            resident: Some(resident),
            reserved: Some(reserved),
            ..readings.accounts
        };
        Ok((Observation { record, accounts, refill: refill.map(|refill| refill - origin) }, readings))
    }
}

/// The measured workers' and the clients' records as one, and the former's peak resident and reserved bytes.
fn collect(workers: &mut Workers, scenario: &Scenario) -> Result<(Record, u64, u64)> {
    let processes = scenario.plan.workload.processes;
    let clients = scenario.client_plan().map_or(0, |plan| plan.workload.processes);
    let (mut total, mut resident, mut reserved, mut seen) = (None::<Record>, 0, 0, 0);
    workers.collect(|record, pid| {
        if seen < processes {
            let status = procfs::process::Process::new(pid as i32)?.status()?;
            resident += status.vmhwm.unwrap_or(0) << 10;
            reserved += status.vmpeak.unwrap_or(0) << 10;
        }
        match &mut total {
            None => total = Some(record),
            Some(total) if seen < processes => total.absorb(&record),
            Some(total) if seen < processes + clients => total.absorb_client(record),
            Some(_) => {}
        }
        seen += 1;
        Ok(())
    })?;
    Ok((total.context("no worker ran")?, resident, reserved))
}
