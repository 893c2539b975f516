//! `doctor`: what this host can do, proved by a real throttle, and how to fix the rest.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, hint, thread};

use anyhow::{Context, bail};
use procfs::{CpuTime, CurrentSI, KernelStats};
use serde::Serialize;
use throttlelab_cgroup::{Limits, Site};

use crate::exit::{BadInput, Exit};
use crate::results::Host;
use crate::terminal::{self, figure};
use crate::{host, site};

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if this host can measure, and with 3 if it cannot.")]
pub struct Args {
    /// Make groups below this prepared cgroup
    #[arg(long, value_name = "DIR")]
    cgroup_parent: Option<PathBuf>,
    /// Be the process that is throttled
    #[arg(long, hide = true)]
    spin: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    can_measure: bool,
    cgroup_version: Option<u8>,
    confinement: Option<&'static str>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Status {
    Ok,
    /// Measuring works, with less.
    Limited,
    Noise,
    /// Measuring does not work.
    Failed,
}

pub fn execute(args: Args, json: bool) -> anyhow::Result<Exit> {
    if args.spin {
        loop {
            hint::black_box(());
        }
    }
    let (site, mut findings) = match site::try_open(args.cgroup_parent.as_deref()) {
        Ok(site) => {
            let findings = abilities(&site);
            (Some(site), findings)
        }
        Err(error) if error.is::<BadInput>() => return Err(error),
        Err(error) => (None, vec![Finding::failure("cgroups", &error)]),
    };
    findings.extend(noise()?);
    let diagnosis = Diagnosis {
        can_measure: findings.iter().all(|finding| finding.status != Status::Failed),
        cgroup_version: site.as_ref().map(Site::version),
        confinement: site.as_ref().map(Site::confinement),
        findings,
    };
    if json {
        terminal::print_json(&diagnosis)?;
    } else {
        terminal::print(&diagnosis)?;
    }
    Ok(if diagnosis.can_measure { Exit::Done } else { Exit::Broken })
}

fn abilities(site: &Site) -> Vec<Finding> {
    let mut findings = vec![
        Finding::new(
            Status::Ok,
            "cgroups",
            format!("cgroup v{}, below {}", site.version(), site.path().display()),
        ),
        match prove_throttling(site) {
            Ok(proof) => Finding::new(Status::Ok, "throttling", proof),
            Err(error) => Finding::failure("throttling", &error),
        },
        confinement(site),
        if site.has_burst() {
            Finding::new(Status::Ok, "burst", "groups can save unused quota")
        } else {
            Finding::new(
                Status::Limited,
                "burst",
                "the kernel has no burst file, so points with `burst` are only predicted",
            )
            .fix("Boot Linux 5.14 or later.")
        },
        if site.has_pressure() {
            Finding::new(Status::Ok, "pressure", "cpu.pressure can be read")
        } else {
            Finding::new(Status::Limited, "pressure", "no cpu.pressure, so the pressure cells stay empty")
                .fix("Boot with psi=1 on the kernel command line, and with cgroup v2 mounted.")
        },
    ];
    findings.extend(site.ancestor_limit().map(|outer| {
        let detail = format!(
            "{} allows {} cores; points that need more are only predicted",
            outer.group.display(),
            outer.cores()
        );
        Finding::new(Status::Limited, "outer limit", detail)
            .fix("Raise it with docker update --cpus, or systemctl set-property UNIT CPUQuota=")
    }));
    if site.cpus().len() == 1 {
        let detail = "only one CPU: what happens between CPUs can be predicted here, but not measured";
        findings.push(Finding::new(Status::Limited, "CPUs", detail));
    }
    findings
}

fn confinement(site: &Site) -> Finding {
    let detail = format!("CPUs {}, by {}", site.cpus(), site.confinement());
    if site.confinement() == "cpuset" {
        return Finding::new(Status::Ok, "confinement", detail);
    }
    Finding::new(Status::Limited, "confinement", format!("{detail}: cpuset is not delegated")).fix(format!(
        "This matters only for a program of yours that sets its own affinity. To get cpuset in a user session,\n\
         add this drop-in and log in again:\n{}",
        throttlelab_cgroup::user_delegation_commands()
    ))
}

/// Throttles a spinning process until the counters show that the limit holds.
fn prove_throttling(site: &Site) -> anyhow::Result<String> {
    const WINDOW: Duration = Duration::from_millis(500);
    const PATIENCE: Duration = Duration::from_secs(15);
    // The kernel enforces a quota only at ticks, so a short window can overshoot.
    const OVERSHOOT: f64 = 1.25;

    let cores = site.ancestor_limit().map_or(0.2, |outer| (outer.cores() / 2.0).clamp(0.01, 0.2));
    let limits = Limits::unlimited(site.cpus().iter().take(1).collect());
    let group = site.create(&limits)?;
    let program = env::current_exe().context("cannot find this program")?;
    let mut spinner = group.spawn(Command::new(program).args(["doctor", "--spin"]))?;
    group.set_quota(Some(limits.period.mul_f64(cores)), Duration::ZERO)?;
    thread::sleep(limits.period);

    let (start, before) = (Instant::now(), group.counters()?);
    let proof = loop {
        thread::sleep(WINDOW);
        let (elapsed, counted) = (start.elapsed(), group.counters()?.since(&before));
        let used = counted.usage.map(|usage| usage.div_duration_f64(elapsed));
        let throttled = counted.nr_throttled.unwrap_or(0);
        let seen = format!(
            "a spinner limited to {cores} cores{} was throttled in {throttled} of {} periods",
            used.map_or_else(String::new, |used| format!(" used {} and", figure(used))),
            counted.nr_periods.unwrap_or(0)
        );
        if throttled > 0 && used.is_none_or(|used| used <= cores * OVERSHOOT) {
            break seen;
        }
        if let Some(status) = spinner.try_wait()? {
            bail!("the test process ended with {status}");
        }
        if elapsed > PATIENCE {
            bail!(
                "the limit did not take effect: {seen}\n\
                 Quotas bind only the normal scheduling policy. Leave chrt out, and stop any sched_ext scheduler."
            );
        }
    };
    group.remove()?;
    spinner.wait()?;
    Ok(proof)
}

fn noise() -> anyhow::Result<Vec<Finding>> {
    const CPU: &str = "/sys/devices/system/cpu";
    const BOOST: &str = "a CPU's speed depends on how many others are busy";
    const SMT: &str = "two busy CPUs may share one core, and each gets slower";

    let host = Host::read()?;
    let mut findings = Vec::new();
    if let Some(governor) = host.governor.filter(|name| name != "performance") {
        let detail = format!("the {governor} governor may slow a CPU down while its group is throttled");
        let fix = format!("echo performance | sudo tee {CPU}/cpu*/cpufreq/scaling_governor");
        findings.push(Finding::new(Status::Noise, "governor", detail).fix(fix));
    }
    for (check, detail, (sign, noisy), (control, quiet)) in [
        ("boost", BOOST, ("intel_pstate/no_turbo", "0"), ("intel_pstate/no_turbo", "1")),
        ("boost", BOOST, ("cpufreq/boost", "1"), ("cpufreq/boost", "0")),
        ("SMT", SMT, ("smt/active", "1"), ("smt/control", "off")),
    ] {
        if host::setting(&format!("{CPU}/{sign}")).is_some_and(|value| value == noisy) {
            let fix = format!("echo {quiet} | sudo tee {CPU}/{control}");
            findings.push(Finding::new(Status::Noise, check, detail).fix(fix));
        }
    }
    findings.extend(host.virtualisation.map(|kind| {
        Finding::new(
            Status::Noise,
            "hypervisor",
            format!("{kind}: other guests can take CPU time, and wake-ups are slower"),
        )
    }));
    let others = cores_used_by_others()?;
    let detail = format!("other programs use {others:.2} cores");
    findings.push(if others < 0.1 * host.online_cpus as f64 {
        Finding::new(Status::Ok, "load", detail)
    } else {
        Finding::new(Status::Noise, "load", detail).fix("Find them: ps -eo pcpu,pid,comm --sort=-pcpu | head")
    });
    Ok(findings)
}

fn cores_used_by_others() -> anyhow::Result<f64> {
    let busy_ms =
        |time: CpuTime| time.user_ms() + time.nice_ms() + time.system_ms() + time.steal_ms().unwrap_or(0);
    let (start, before) = (Instant::now(), busy_ms(KernelStats::current()?.total));
    thread::sleep(Duration::from_millis(300));
    let busy = busy_ms(KernelStats::current()?.total).saturating_sub(before);
    Ok(Duration::from_millis(busy).div_duration_f64(start.elapsed()))
}

impl Finding {
    fn new(status: Status, check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, status, detail: detail.into(), fix: None }
    }

    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// The first line of an error is its cause, and the rest is the fix.
    fn failure(check: &'static str, error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match message.split_once('\n') {
            Some((cause, fix)) => Self::new(Status::Failed, check, cause).fix(fix),
            None => Self::new(Status::Failed, check, message),
        }
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { check, status, detail, fix } in &self.findings {
            writeln!(f, "{status:<8} {check:<12} {detail}")?;
            for line in fix.iter().flat_map(|fix| fix.lines()) {
                writeln!(f, "{:22}{line}", "")?;
            }
        }
        if self.can_measure {
            write!(f, "\nThis host can measure. Next: throttlelab run")
        } else {
            write!(f, "\nThis host cannot measure until that is fixed. {}", site::ALTERNATIVES)
        }
    }
}
