//! The `[workload]` table as a typed description.

use throttlelab_workloads::time::{MICROSECOND, from_millis};
use throttlelab_workloads::{Arrivals, Barrier, Class, Executor, Kind, MAX_SPAWNED, Pool, Queue, Workload};

use super::keys::MAX_THREADS;
use super::setup::Fault;
use super::{Settings, Value};

fn require(holds: bool, key: &'static str, cause: impl Into<String>) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::of(key, cause)) }
}

pub fn check_threads(total: usize) -> Result<(), Fault> {
    let cause = format!("{total} threads over all processes; at most {MAX_THREADS} are allowed");
    require(total as u64 <= MAX_THREADS, "threads", cause).map_err(|fault| fault.or_at("processes"))
}

fn barrier(settings: &Settings) -> Barrier {
    match settings.text("barrier") {
        Some("spin") => Barrier::Spin,
        Some("yield") => Barrier::Yield,
        Some("spin-then-sleep") => Barrier::SpinThenSleep(settings.time("spin_time")),
        _ => Barrier::Sleep,
    }
}

fn queue(settings: &Settings) -> Result<Option<Queue>, Fault> {
    let (request_bytes, processes) = (settings.count("request_bytes"), settings.count("processes"));
    let when_full = settings.text("when_full").and_then(|word| word.parse().ok()).unwrap_or_default();
    let queue = match settings.get("queue") {
        None => return Ok(None),
        Some(Value::Number(capacity)) => Queue { capacity: *capacity as usize, when_full, request_bytes },
        Some(_) => Queue::unbounded(request_bytes, processes),
    };
    let cause = format!("full queues may hold at most {} MiB over all processes", Queue::MAX_BYTES >> 20);
    require(processes * queue.capacity * request_bytes <= Queue::MAX_BYTES, "request_bytes", cause)?;
    Ok(Some(queue))
}

fn pool(settings: &Settings) -> Result<Pool, Fault> {
    let class = |class: &super::value::ClassSetting| Class {
        share: class.share,
        compute: from_millis(class.compute_ms),
        wait: from_millis(class.wait_ms),
        threads: class.threads,
    };
    let pool = Pool {
        arrivals: match settings.number("rate") {
            None => Arrivals::Closed { clients: settings.count("clients") },
            Some(rate) => Arrivals::Open {
                rate,
                batch: settings.count("batch"),
                poisson: settings.text("arrivals") == Some("poisson"),
            },
        },
        executor: match settings.text("executor") {
            Some("thread-per-request") => Executor::ThreadPerRequest,
            Some("async") => Executor::Async { blocking: settings.flag("blocking") },
            Some("work-stealing") => Executor::WorkStealing,
            _ => Executor::Threads,
        },
        wait: settings.time("wait"),
        service: settings.text("service").and_then(|word| word.parse().ok()).unwrap_or_default(),
        queue: queue(settings)?,
        connections: settings.number("connections").map(|slots| slots as usize),
        critical: settings.time("critical"),
        released: settings.time("released"),
        fan_out: settings.count("fan_out").max(1),
        phases: settings.count("phases").max(1),
        barrier: barrier(settings),
        subtasks: settings.count("subtasks"),
        classes: match settings.get("classes") {
            Some(Value::Classes(classes)) => classes.iter().map(class).collect(),
            _ => Vec::new(),
        },
        separate_pools: settings.text("pools") == Some("separate"),
    };
    check_pool(&pool, settings)?;
    Ok(pool)
}

fn check_pool(pool: &Pool, settings: &Settings) -> Result<(), Fault> {
    let (plain, is_async) =
        (pool.executor == Executor::Threads, matches!(pool.executor, Executor::Async { .. }));
    let shares: f64 = pool.classes.iter().map(|class| class.share).sum();
    require(shares < 1.0, "classes", "their shares must leave some for the first class, [workload]'s own")?;
    let staffed = !pool.separate_pools || pool.classes.iter().all(|class| class.threads > 0);
    require(staffed, "classes", "with separate pools, each class needs `threads`")?;
    require(plain || !pool.separate_pools, "pools", "separate pools need executor = \"threads\"")?;
    require(plain || pool.subtasks == 0, "subtasks", "subtasks need executor = \"threads\"")?;
    require(
        !pool.executor.spawns() || pool.queue.is_none(),
        "queue",
        "this executor starts each request at once",
    )?;
    require(!is_async || !settings.flag("gil"), "gil", "async tasks run without the lock")?;
    require(!is_async || pool.fan_out == 1, "fan_out", "async tasks cannot wait at a barrier")?;
    let processes = settings.count("processes");
    let too_many =
        pool.executor.spawns() && settings.count("clients") > MAX_SPAWNED - MAX_SPAWNED % processes;
    require(!too_many, "clients", format!("this executor allows at most {MAX_SPAWNED} at once"))
}

pub fn of(settings: &Settings) -> Result<Workload, Fault> {
    let kind = match settings.text("kind") {
        None => {
            return Err(Fault::of(
                "kind",
                "[workload] needs one; allowed: spin, convoy, fork-join, pool, command",
            ));
        }
        Some("convoy") => Kind::Convoy,
        Some("fork-join") => Kind::ForkJoin(barrier(settings)),
        Some("pool") => Kind::Pool(pool(settings)?),
        _ => Kind::Spin {
            sleepers: settings.count("sleepers"),
            sleeper_interval: settings.time("sleeper_interval"),
        },
    };
    let workload = Workload {
        processes: settings.count("processes"),
        threads: settings.count("threads"),
        gil: settings.flag("gil").then(|| settings.time("switch_interval")),
        compute: settings.time("compute"),
        kind,
    };
    let may_be_idle = workload.pool().is_some() || settings.text("kind") == Some("command");
    require(may_be_idle || workload.compute >= MICROSECOND, "compute", "an operation must take 1us or more")?;
    require(
        workload.threads > 0 || workload.kind == Kind::Convoy,
        "threads",
        "only a convoy may have 0; allowed: 1 or more",
    )?;
    let others: usize = workload.classes().iter().skip(1).map(|class| class.threads).sum();
    let helpers = settings.count("fan_out").saturating_sub(1);
    check_threads(workload.processes * (workload.threads + others + helpers) + settings.count("sleepers"))?;
    Ok(workload)
}
