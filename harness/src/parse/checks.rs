//! The checks that involve more than one key, or the host.

use std::path::Path;

use throttlelab_model::Scenario;
use throttlelab_workloads::http::RequestFault;
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, millis};
use throttlelab_workloads::{Arrivals, Executor, Kind, MAX_SPAWNED, Pool, Queue, Workload, python};

use super::keys::MAX_THREADS;
use super::{Point, quantity};
use crate::spec::{CpuLimits, Cpus, Host, PORT, Program, Spec, Subject, all_cpus, host};

const MAX_REQUESTS: f64 = 1e8;
/// The supervisor holds both ends of each for a moment.
const MAX_CONNECTIONS: usize = 2000;

/// What is wrong with a point. The error points at the first of the keys that the user gave.
#[derive(Debug, thiserror::Error)]
#[error("`{}`: {cause}", keys[0])]
pub struct Fault {
    pub keys: Vec<&'static str>,
    pub cause: String,
}

impl Fault {
    pub fn is_about_length(&self) -> bool {
        self.keys.contains(&"rate")
    }

    pub(super) fn of(key: &'static str, cause: impl Into<String>) -> Self {
        Self { keys: vec![key], cause: cause.into() }
    }
}

pub(super) fn require(holds: bool, keys: &[&'static str], cause: impl ToString) -> Result<(), Fault> {
    holds.ok_or_else(|| Fault { keys: keys.into(), cause: cause.to_string() })
}

fn check_threads(total: usize) -> Result<(), Fault> {
    let cause = format_args!("{total} threads over all processes; at most {MAX_THREADS} are allowed");
    require(total as u64 <= MAX_THREADS, &["threads", "processes"], cause)
}

fn check_quota(
    limits: &CpuLimits,
    cores: Option<f64>,
    keys: &[&'static str],
    burst: &'static str,
) -> Result<(), Fault> {
    let Some(quota) = limits.quota(cores) else { return Ok(()) };
    let [quota_ms, period_ms, burst_ms] = [quota, limits.period, limits.burst].map(millis);
    let least = (1000.0 / period_ms).ceil();
    let cause = format_args!(
        "this is a quota of {quota_ms} ms in each {period_ms} ms period, and the kernel allows 1 ms or more; \
         raise it to {least}m or lengthen `period`"
    );
    require(quota >= MILLISECOND, keys, cause)?;
    let cause = format_args!("{burst_ms} ms is above the quota; allowed: 0ms to {quota_ms}ms");
    require(limits.burst <= quota, &[burst], cause)
}

fn check_pod(limits: &CpuLimits) -> Result<(), Fault> {
    let Some(pod) = limits.pod else { return Ok(()) };
    for cores in [limits.cores].into_iter().chain(limits.change.map(|change| change.cores)) {
        let holds = pod.cores.zip(cores).is_none_or(|(pod, own)| pod >= own);
        require(
            holds,
            &["pod_limit", "limit"],
            "a pod's limit is the sum of its containers', so it cannot be below `limit`",
        )?;
        let keys = ["pod_limit", "pod_burst"];
        check_quota(
            &CpuLimits { burst: pod.burst, ..limits.clone() },
            pod.cores.or(cores),
            &keys[..1],
            keys[1],
        )?;
    }
    Ok(())
}

/// For the measured group or its neighbour, by their keys for the request, the limit and the weight.
fn check_request(resources: [Option<f64>; 3], keys: [&'static str; 3]) -> Result<(), Fault> {
    let [Some(request), limit, weight] = resources else { return Ok(()) };
    require(
        limit.is_none_or(|limit| request <= limit),
        &keys[..2],
        "Kubernetes allows no request above the limit",
    )?;
    require(
        weight == Some(Scenario::DEFAULT_WEIGHT),
        &keys[..1],
        format_args!("give it or `{}`, not both", keys[2]),
    )
}

fn check_program(program: &Program, spec: &Spec) -> Result<(), Fault> {
    let cause = "name the program, as in command = [\"sleep\", \"1\"], or put it after `--`";
    require(!program.command.is_empty(), &["command", "kind"], cause)?;
    let Some(server) = program.on_port(1).server else { return Ok(()) };
    server.request.check().map_err(|fault| match fault {
        RequestFault::Url(cause) => Fault::of("url", cause),
        RequestFault::Method => Fault::of("method", "it is no HTTP method, such as GET or POST"),
        RequestFault::Header(name) => {
            Fault::of("headers", format!("{name:?} has a name or value that HTTP does not allow"))
        }
    })?;
    let asks_for_port = program.server.iter().any(|server| server.request.url.contains(PORT));
    let is_told = program.command.iter().chain(program.env.values()).any(|text| text.contains(PORT));
    require(
        is_told || !asks_for_port,
        &["url"],
        "{port} is nowhere in `command` or `env`, so the server cannot know it",
    )?;
    check_requests(&spec.own_workload(), spec)
}

fn check_requests(workload: &Workload, spec: &Spec) -> Result<(), Fault> {
    let holds = workload.requests_by(spec.window().end()) <= MAX_REQUESTS;
    require(holds, &["rate", "duration"], "a trial may have at most 100 million requests")
}

fn check_pool(pool: &Pool, Workload { processes, gil, working_set, .. }: &Workload) -> Result<(), Fault> {
    let queued = pool.queue.map_or(0, |queue| processes * queue.capacity * queue.request_bytes);
    let cause = format!("full queues may hold at most {} MiB over all processes", Queue::MAX_BYTES >> 20);
    require(queued <= Queue::MAX_BYTES, &["request_bytes"], cause)?;
    let (plain, is_async) =
        (pool.executor == Executor::Threads, matches!(pool.executor, Executor::Async { .. }));
    let shares: f64 = pool.classes.iter().map(|class| class.share).sum();
    require(
        shares < 1.0,
        &["classes"],
        "their shares must leave some for the first class, [workload]'s own",
    )?;
    let staffed = !pool.separate_pools || pool.classes.iter().all(|class| class.threads > 0);
    require(staffed, &["classes"], "with separate pools, each class needs `threads`")?;
    require(plain || !pool.separate_pools, &["pools"], "separate pools need executor = \"threads\"")?;
    require(plain || pool.subtasks == 0, &["subtasks"], "subtasks need executor = \"threads\"")?;
    require(
        !pool.executor.spawns() || pool.queue.is_none(),
        &["queue"],
        "this executor starts each request at once",
    )?;
    require(
        !pool.executor.spawns() || *working_set == 0,
        &["working_set"],
        "this executor has no threads that could keep one",
    )?;
    require(!is_async || gil.is_none(), &["gil"], "async tasks run without the lock")?;
    require(!is_async || pool.fan_out == 1, &["fan_out"], "async tasks cannot wait at a barrier")?;
    let most = MAX_SPAWNED - MAX_SPAWNED % processes;
    let too_many =
        pool.executor.spawns() && matches!(pool.arrivals, Arrivals::Closed { clients } if clients > most);
    require(!too_many, &["clients"], format!("this executor allows at most {MAX_SPAWNED} at once"))
}

fn check_workload(workload: &Workload, spec: &Spec) -> Result<(), Fault> {
    match workload.pool() {
        Some(pool) => check_pool(pool, workload)?,
        None => require(workload.compute >= MICROSECOND, &["compute"], "an operation must take 1us or more")?,
    }
    let has_threads = workload.threads > 0 || workload.kind == Kind::Convoy;
    require(has_threads, &["threads"], "only a convoy may have 0; allowed: 1 or more")?;
    check_threads(workload.all_threads())?;
    if let Kind::EventLoop { connections } = workload.kind {
        require(workload.threads == 1, &["threads"], "an event loop has one; add workers with `processes`")?;
        require(workload.gil.is_none(), &["gil"], "an event loop has no lock")?;
        require(
            connections <= MAX_CONNECTIONS,
            &["clients"],
            format!("an event loop may have at most {MAX_CONNECTIONS}"),
        )?;
    }
    if spec.limits.change.is_some_and(|change| change.followed) {
        let plain = workload.pool().is_none_or(|pool| pool.executor == Executor::Threads);
        let follows = plain
            && !matches!(workload.kind, Kind::ForkJoin(_) | Kind::EventLoop { .. })
            && spec.python().is_none();
        let cause = "it needs two finite limits, and native threads of kind spin, convoy or a plain pool";
        require(follows && spec.limits.thread_growth().is_some(), &["follow_limit"], cause)?;
        check_threads(spec.limits.threads_after_change(workload.threads).saturating_mul(workload.processes))?;
    }
    check_requests(workload, spec)?;
    if spec.python().is_some() {
        if let Some(key) = python::unsupported(workload) {
            return Err(Fault::of(key, "it works in native threads only, not with `python`"));
        }
        require(
            workload.requests_by(spec.window().end()) <= python::MAX_REQUESTS,
            &["rate"],
            "with `python`, a trial may have at most a million requests",
        )?;
    }
    Ok(())
}

fn check_memory(workload: &Workload, limits: &CpuLimits) -> Result<(), Fault> {
    let added = limits.threads_after_change(workload.threads).saturating_sub(workload.threads);
    // Each process also has the pattern that its threads copy.
    let sets = workload.all_threads() + workload.processes * (added + 1);
    let (total, free) = (
        (sets * workload.working_set) as u64,
        host::available_memory().map_err(|cause| Fault::of("working_set", cause.to_string()))?,
    );
    let [total_mi, free_mi] = [total, free].map(|bytes| quantity::spell_bytes(bytes >> 20 << 20));
    let cause = format_args!(
        "the threads need {total_mi} in all; allowed: three quarters of the {free_mi} that is free here"
    );
    require(total <= free / 4 * 3, &["working_set"], cause)
}

impl Point {
    pub fn check(&self) -> Result<(), Fault> {
        let (spec, limits) = (&self.spec, &self.spec.limits);
        if let Some(change) = limits.change {
            let cause = "it counts from the window's start, and must be below `duration`";
            require(change.after < spec.window().length(), &["resize_at"], cause)?;
            check_quota(limits, change.cores, &["resize_limit"], "burst")?;
        }
        check_quota(limits, limits.cores, &["limit"], "burst")?;
        check_pod(limits)?;
        check_request(self.settings.resources(""), ["request", "limit", "weight"])?;
        if let Some(neighbour) = &limits.neighbour {
            check_quota(
                &CpuLimits { burst: 0, ..limits.clone() },
                neighbour.cores,
                &["neighbour_limit"],
                "burst",
            )?;
            check_request(
                self.settings.resources("neighbour_"),
                ["neighbour_request", "neighbour_limit", "neighbour_weight"],
            )?;
        }
        match &spec.subject {
            Subject::BuiltIn(workload) | Subject::Python(_, workload) => check_workload(workload, spec),
            Subject::Program(program) => check_program(program, spec),
            Subject::Recorded(path) => {
                require(!path.is_empty(), &["recording", "kind"], "name a file from `throttlelab record`")
            }
        }
    }

    /// Why this host cannot measure the point, if a larger or another one could.
    pub(super) fn out_of_reach(&self, host: &Host) -> Result<Option<String>, Fault> {
        if self.spec.recording().is_some() {
            return Ok(Some("a recording is not run again".into()));
        }
        let (limits, usable) = (&self.spec.limits, host.usable());
        let neighbour = limits.neighbour.as_ref().map(|neighbour| &neighbour.cpus);
        for (key, cpus) in [("cpuset", Some(&limits.cpus)), ("neighbour_cpuset", neighbour)] {
            if let Some(Cpus::Listed(cpus)) = cpus
                && let Some(cpu) = cpus.iter().find(|&cpu| !usable.contains(cpu))
            {
                return Err(Fault::of(key, format!("there is no CPU {cpu} here; allowed: {usable}")));
            }
        }
        if let Some(workload) = self.spec.workload().filter(|workload| workload.working_set > 0) {
            check_memory(workload, limits)?;
        }
        if let Some(program) = self.spec.program() {
            for (key, words) in [("command", Some(&program.command)), ("load", program.load.as_ref())] {
                if let Some(name) = words.and_then(|words| words.first())
                    && !program.can_run(name)
                {
                    return Err(Fault::of(key, format!("there is no program {name:?} to run")));
                }
            }
            if let Some(path) = program.stdin.as_ref().filter(|path| !Path::new(path).is_file()) {
                return Err(Fault::of("stdin", format!("there is no file {path:?}")));
            }
        }
        let (here, needed) = (host.machine(), all_cpus(&self.spec.scenario(host, 0)));
        let wanted = self.settings.machine(here);
        Ok(if !needed.is_subset(&usable) {
            Some(format!("it needs {} CPUs, and this host has {}", needed.len(), usable.len()))
        } else if (wanted.kernel, wanted.tick, wanted.slice) != (here.kernel, here.tick, here.slice) {
            Some("its kernel, tick or slice is not this host's".into())
        } else {
            None
        })
    }
}
