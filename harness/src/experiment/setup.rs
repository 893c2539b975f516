//! One point's settings as typed values, with the checks that involve more than one key.

use throttlelab_cgroup::CpuSet;
use throttlelab_model::{Bandwidth, Kernel, Machine, Neighbour, Scenario};
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos, Window, from_millis, millis};
use throttlelab_workloads::{Plan, Resize, python};

use super::{Program, Settings, program, workload};
use crate::results::Host;

const MAX_REQUESTS: f64 = 1e8;

/// What is wrong with a point. The error points at the first of the keys that the user gave.
#[derive(Debug, thiserror::Error)]
#[error("`{}`: {cause}", keys[0])]
pub struct Fault {
    pub keys: Vec<&'static str>,
    pub cause: String,
}

impl Fault {
    pub fn of(key: &'static str, cause: impl Into<String>) -> Self {
        Self { keys: vec![key], cause: cause.into() }
    }

    pub fn or_at(mut self, key: &'static str) -> Self {
        self.keys.push(key);
        self
    }
}

impl Settings {
    pub fn time(&self, key: &str) -> Nanos {
        from_millis(self.number(key).unwrap_or(0.0))
    }

    pub fn count(&self, key: &str) -> usize {
        self.number(key).unwrap_or(0.0) as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Runtime {
    Native,
    Python(String),
    /// It takes only the limits and times from the scenario, and has no prediction.
    Program(Program),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub scenario: Scenario,
    pub runtime: Runtime,
}

fn quota(settings: &Settings, key: &'static str) -> Result<Option<Nanos>, Fault> {
    let Some(cores) = settings.number(key) else { return Ok(None) };
    let (period, burst) = (settings.time("period"), settings.time("burst"));
    // Kubernetes rounds down to microseconds; the nudge undoes binary rounding of values like 0.29.
    let quota = (cores * (period / MICROSECOND) as f64 + 1e-6) as Nanos * MICROSECOND;
    let (quota_ms, period_ms) = (millis(quota), millis(period));
    if quota < MILLISECOND {
        let cause = format!(
            "this is a quota of {quota_ms} ms in each {period_ms} ms period, and the kernel allows 1 ms or more; \
             raise it to {}m or lengthen `period`",
            (1000.0 / period_ms).ceil()
        );
        return Err(Fault::of(key, cause));
    }
    if burst > quota {
        let cause = format!("{} ms is above the quota; allowed: 0ms to {quota_ms}ms", millis(burst));
        return Err(Fault::of("burst", cause));
    }
    Ok(Some(quota))
}

fn listed(text: &str) -> Vec<usize> {
    text.parse::<CpuSet>().map(|cpus| cpus.iter().collect()).unwrap_or_default()
}

/// The host's CPUs, and then those of a wider one.
fn endless(usable: &[usize]) -> impl Iterator<Item = usize> {
    usable.iter().copied().chain(usable.last().map_or(0, |last| last + 1)..)
}

/// Where a companion runs, given the group's own CPUs.
fn beside(place: Option<&str>, own: &[usize], usable: &[usize]) -> Vec<usize> {
    match place {
        None | Some("same-cpus") => own.to_vec(),
        Some("other-cpus") => {
            let spare = usable.iter().filter(|cpu| !own.contains(cpu)).count();
            endless(usable).filter(|cpu| !own.contains(cpu)).take(spare.max(1)).collect()
        }
        Some(list) => listed(list),
    }
}

fn resize(settings: &Settings, at: Nanos) -> Result<Option<Resize>, Fault> {
    if !settings.flag("follow_limit") {
        return Ok(None);
    }
    let follows = match settings.text("kind") {
        Some("pool") => settings.text("executor") == Some("threads"),
        kind => kind != Some("fork-join"),
    };
    let limits = settings.number("limit").zip(settings.number("resize_limit"));
    let Some((before, after)) = limits.filter(|_| follows && settings.get("python").is_none()) else {
        let cause = "it needs two finite limits, and native threads of kind spin, convoy or a plain pool";
        return Err(Fault::of("follow_limit", cause));
    };
    let threads = (settings.count("threads") as f64 * after / before - 1e-9).ceil() as usize;
    workload::check_threads(threads.saturating_mul(settings.count("processes")))?;
    Ok(Some(Resize { at, threads }))
}

impl Setup {
    pub fn of(settings: &Settings, host: &Host, seed: u64) -> Result<Self, Fault> {
        let usable = listed(&host.usable_cpus);
        let cpus = settings
            .text("cpuset")
            .map_or_else(|| endless(&usable).take(settings.count("cpus")).collect(), listed);
        let period = settings.time("period") / MICROSECOND * MICROSECOND;
        let window = Window::covering(settings.time("warmup"), settings.time("duration"), period);
        let resize_at = window.start + settings.time("resize_at");
        if resize_at >= window.end() {
            return Err(Fault::of(
                "resize_at",
                "it counts from the window's start, and must be below `duration`",
            ));
        }
        let change = settings.get("resize_limit").map(|_| quota(settings, "resize_limit")).transpose()?;
        let bandwidth = Bandwidth {
            quota: quota(settings, "limit")?,
            period,
            burst: settings.time("burst") / MICROSECOND * MICROSECOND,
            change: change.map(|quota| (resize_at, quota)),
        };
        let neighbour = (settings.count("neighbour_threads") > 0).then(|| Neighbour {
            threads: settings.count("neighbour_threads"),
            weight: settings.count("neighbour_weight") as u32,
            cpus: beside(settings.text("neighbour_cpuset"), &cpus, &usable),
        });
        let client_cpus = beside(settings.text("client"), &cpus, &usable);
        let (workload, resize) = (workload::of(settings)?, resize(settings, resize_at)?);
        if workload.requests_by(window.end()) > MAX_REQUESTS {
            return Err(Fault::of("rate", "a trial may have at most 100 million requests").or_at("duration"));
        }
        let runtime = match (settings.text("kind"), settings.text("python")) {
            (Some("command"), _) => Runtime::Program(program::of(settings)?),
            (_, None) => Runtime::Native,
            (_, Some(interpreter)) => {
                if let Some(key) = python::unsupported(&workload) {
                    return Err(Fault::of(key, "it works in native threads only, not with `python`"));
                }
                if workload.requests_by(window.end()) > python::MAX_REQUESTS {
                    return Err(Fault::of(
                        "rate",
                        "with `python`, a trial may have at most a million requests",
                    ));
                }
                Runtime::Python(interpreter.into())
            }
        };
        let plan = Plan { workload, seed, window, cpus, resize, traced: false };
        let weight = settings.count("weight") as u32;
        Ok(Self { scenario: Scenario { plan, bandwidth, weight, client_cpus, neighbour }, runtime })
    }

    /// Every CPU that the trial uses.
    pub fn all_cpus(&self) -> CpuSet {
        let Scenario { plan, client_cpus, neighbour, .. } = &self.scenario;
        plan.cpus.iter().chain(client_cpus).chain(neighbour.iter().flat_map(|n| &n.cpus)).copied().collect()
    }

    /// Why this host cannot measure the point, if a larger or another one could.
    pub fn out_of_reach(&self, settings: &Settings, host: &Host) -> Result<Option<String>, Fault> {
        let usable = listed(&host.usable_cpus);
        for key in ["cpuset", "neighbour_cpuset"] {
            if let Some(cpu) =
                listed(settings.text(key).unwrap_or("")).into_iter().find(|cpu| !usable.contains(cpu))
            {
                return Err(Fault::of(
                    key,
                    format!("there is no CPU {cpu} here; allowed: {}", host.usable_cpus),
                ));
            }
        }
        if let Runtime::Program(program) = &self.runtime {
            program.check_installed()?;
        }
        let here = host.machine();
        let wanted = self.machine(settings, &here);
        Ok(if self.all_cpus().iter().any(|cpu| !usable.contains(&cpu)) {
            Some(format!("it needs {} CPUs, and this host has {}", self.all_cpus().len(), usable.len()))
        } else if (wanted.kernel, wanted.tick, wanted.slice) != (here.kernel, here.tick, here.slice) {
            Some("its kernel, tick or slice is not this host's".into())
        } else {
            None
        })
    }

    /// The calibrated machine, with what the `[model]` table sets and as wide as the point needs.
    pub fn machine(&self, settings: &Settings, calibrated: &Machine) -> Machine {
        let mut machine = *calibrated;
        let costs = &mut machine.costs;
        for (key, parameter) in [
            ("tick", &mut machine.tick),
            ("slice", &mut machine.slice),
            ("switch_cost", &mut costs.switch),
            ("cold_cost", &mut costs.cold),
            ("idle_exit_cost", &mut costs.idle_exit),
            ("wake_latency", &mut costs.wake_latency),
            ("wake_cost", &mut costs.wake),
            ("timer_cost", &mut costs.timer),
            ("socket_cost", &mut costs.socket),
            ("spawn_cost", &mut costs.spawn),
            ("request_cost", &mut costs.request),
            ("contention_cost", &mut costs.contention),
        ] {
            *parameter = settings.number(key).map_or(*parameter, from_millis);
        }
        costs.brief_idle = settings.number("brief_idle").unwrap_or(costs.brief_idle);
        costs.requester_wins = settings.number("requester_wins").unwrap_or(costs.requester_wins);
        let kernel = settings.text("kernel").and_then(|release| release.parse::<Kernel>().ok());
        machine.kernel = kernel.unwrap_or(machine.kernel);
        let usual = kernel.map_or(machine.hrtick, Kernel::has_hrtick);
        machine.hrtick = settings.get("hrtick").map_or(usual, |_| settings.flag("hrtick"));
        machine.online_cpus = machine.online_cpus.max(self.all_cpus().len());
        machine
    }
}
