//! Carries out actors' steps on real threads. In the window it allocates, logs and writes nothing,
//! except where starting a thread or task is itself what is measured.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam_utils::CachePadded;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::barrier::TeamBarrier;
use super::futex::{self, Parker};
use super::sockets::Sockets;
use super::tasks::Tasks;
use super::work::CHUNK;
use super::worker::{Assignment, GRACE, fail};
use super::{Gil, clock, work};
use crate::lock::Protocol;
use crate::memory::WorkingSet;
use crate::process::locked;
use crate::time::{NEVER, Nanos};
use crate::{Actor, ActorStep, Kind, Process, Record};

/// What the thread-pool literature reckons with. Only touched pages become resident.
pub(super) const STACK: usize = 1 << 20;
pub(super) const FEWER_THREADS: &str =
    "use fewer threads, or raise `ulimit -u`, `ulimit -v` or the unit's TasksMax";

pub(super) struct NativeExecutor {
    pub process: Process,
    /// Fixed before the trial, so that whatever slows the CPU in it shows as less work done.
    iterations_per_ns: f64,
    gate: AtomicU32,
    origin: AtomicU64,
    stopped: AtomicBool,
    /// One for each CPU and a spare, so that threads neither share nor each own a record.
    records: Vec<CachePadded<Mutex<Record>>>,
    gil: Gil,
    no_lock: Protocol,
    barrier: TeamBarrier,
    parkers: Vec<Parker>,
    sockets: Sockets,
    payloads: Mutex<Vec<u8>>,
    pub tasks: Option<Tasks>,
}

impl NativeExecutor {
    /// Starts every thread, and returns once all of them wait at the gate.
    pub fn prepare(assignment: &Assignment, sockets: Vec<(usize, UnixStream)>) -> io::Result<&'static Self> {
        let Assignment { ref plan, process, iterations_per_s, .. } = *assignment;
        let (process, actors) = Process::new(plan, process);
        let queue = plan.workload.pool().and_then(|pool| pool.queue);
        let polls = matches!(plan.workload.kind, Kind::EventLoop { .. } | Kind::EventClient { .. });
        let stripes = plan.cpus.len().min(if polls { 1 } else { process.ids() }) + 1;
        let executor: &'static Self = Box::leak(Box::new(Self {
            iterations_per_ns: iterations_per_s / 1e9,
            gate: 0.into(),
            origin: 0.into(),
            stopped: false.into(),
            records: (0..stripes).map(|_| Mutex::new(Record::new(plan)).into()).collect(),
            gil: Gil::new(plan.workload.gil.unwrap_or(0), plan.window),
            no_lock: Protocol::default(),
            barrier: TeamBarrier::new(plan.workload.team()),
            parkers: (0..process.ids()).map(|_| Parker::default()).collect(),
            sockets: Sockets::new(sockets, polls)?,
            payloads: Mutex::new(vec![0; queue.map_or(0, |queue| queue.capacity * queue.request_bytes)]),
            tasks: Tasks::start(&process)?,
            process,
        }));
        let (ready, all_ready) = std::sync::mpsc::channel::<()>();
        let pattern = Arc::new(WorkingSet::new(plan.workload.working_set));
        for actor in actors {
            let (ready, pattern) = (ready.clone(), pattern.clone());
            start_thread(actor.id, move || {
                if let Some(cpu) = actor.pin() {
                    pin(cpu).unwrap_or_else(|error| {
                        fail(format_args!("cannot pin a thread to CPU {cpu}: {error}"))
                    });
                }
                let memory =
                    if actor.computes() { Arc::unwrap_or_clone(pattern) } else { WorkingSet::default() };
                drop(ready);
                futex::wait_while(&executor.gate, 0);
                executor.run(actor, memory);
            })?;
        }
        drop(ready);
        // Nothing is ever sent: this returns when the last thread has dropped its end.
        let _ = all_ready.recv();
        Ok(executor)
    }

    /// Lets the threads go; the trial's time counts from `origin`.
    pub fn open(&self, origin: Nanos) {
        self.origin.store(origin, SeqCst);
        self.gate.store(1, SeqCst);
        futex::wake_all(&self.gate);
    }

    /// Collects without any thread's help, since some may be starved or deadlocked.
    pub fn close(&self) -> Record {
        self.stopped.store(true, SeqCst);
        let mut record = Record::new(&self.process.plan);
        self.process.close(&mut record);
        self.records.iter().for_each(|part| record.absorb(&locked(part)));
        if self.process.plan.workload.gil.is_some() {
            record.add_lock_usage(self.gil.close());
        }
        record
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        clock::now().saturating_sub(self.origin.load(Relaxed))
    }

    fn sleep_until(&self, instant: Nanos) {
        clock::sleep_until(self.origin.load(Relaxed).saturating_add(instant));
    }

    /// Skips a record whose user was preempted, so that measuring adds no waiting of its own.
    fn record(&self, cpu: usize) -> MutexGuard<'_, Record> {
        let (before, from_own) = self.records.split_at(cpu % self.records.len());
        let free = from_own.iter().chain(before).find_map(|record| record.try_lock().ok());
        free.unwrap_or_else(|| locked(&from_own[0]))
    }

    /// After the window the threads clear the CPUs, so that the record is collected at once.
    fn rest_if_over(&self, now: Nanos) {
        if now > self.process.plan.window.end() + GRACE || self.stopped.load(Relaxed) {
            self.stopped.store(true, Relaxed);
            self.sleep_until(NEVER / 2);
        }
    }

    pub fn next(&self, actor: &mut Actor, now: Nanos) -> ActorStep {
        self.rest_if_over(now);
        actor.next(&self.process, now, &mut self.record(current_cpu()))
    }

    fn run(&'static self, mut actor: Actor, mut memory: WorkingSet) {
        let mut now = self.now();
        loop {
            match self.next(&mut actor, now) {
                ActorStep::Exit => return,
                step => now = self.perform(&mut actor, &mut memory, step, now),
            }
        }
    }

    /// Returns the time at which the step ended.
    pub fn perform(
        &'static self,
        actor: &mut Actor,
        memory: &mut WorkingSet,
        step: ActorStep,
        now: Nanos,
    ) -> Nanos {
        match step {
            ActorStep::Compute(work) => return self.compute(actor, memory, work, NEVER),
            ActorStep::SpinUntil(instant) => return self.compute(actor, memory, NEVER, instant),
            ActorStep::Wait(length) => self.sleep_until(now + length),
            ActorStep::SleepUntil(instant) => self.sleep_until(instant),
            ActorStep::TakeLock => self.gil.take(actor.id, || self.now()),
            ActorStep::DropLock => self.gil.release(actor.id, || self.now()),
            ActorStep::Barrier => self.barrier.wait(&self.stopped),
            ActorStep::Park => self.parkers[actor.id].park(),
            ActorStep::Unpark(id) => match &self.tasks {
                Some(tasks) if id >= self.process.initial_threads() => tasks.unpark(id),
                _ => self.parkers[id].unpark(),
            },
            ActorStep::Send(connection) => self.rest_if_gone(self.sockets.send(connection)),
            ActorStep::Receive(connection) => self.rest_if_gone(self.sockets.receive(connection)),
            ActorStep::Poll => self.rest_if_gone(self.sockets.poll(&mut actor.readable)),
            ActorStep::Store(depth) => self.store(depth),
            ActorStep::Spawn(id) => self.spawn(self.process.spawned(id, now)),
            ActorStep::Exit => {}
        }
        self.now()
    }

    fn compute(&self, actor: &mut Actor, memory: &mut WorkingSet, mut left: Nanos, until: Nanos) -> Nanos {
        let holds_lock = actor.holds_lock();
        let lock = if holds_lock { &self.gil.protocol } else { &self.no_lock };
        loop {
            let (chunk, cpu) = (left.min(CHUNK), current_cpu());
            let iterations = (chunk as f64 * self.iterations_per_ns + 0.5) as u64;
            let done = if memory.is_empty() {
                work::run(iterations, lock)
            } else {
                work::run_through(memory, iterations, lock)
            };
            // The lock goes first: even reading the clock would change who wins it.
            let interrupted = done < iterations;
            let mut now = if interrupted { self.yield_lock(actor.id) } else { self.now() };

            let work = if interrupted { (done as f64 / self.iterations_per_ns) as Nanos } else { chunk };
            left -= work.min(left);
            let waiters = if holds_lock { self.gil.waiting() } else { 0 };
            self.record(cpu).worked(&mut actor.progress, work, now, cpu, waiters);
            if interrupted {
                self.record(cpu).lost_lock(&mut actor.progress, now);
                self.gil.take(actor.id, || self.now());
                now = self.now();
                self.record(cpu).regained_lock(&mut actor.progress, now);
            }
            if left == 0 || now >= until {
                return now;
            }
            self.rest_if_over(now);
        }
    }

    /// Drops the lock, and returns when that was.
    fn yield_lock(&self, thread: usize) -> Nanos {
        let dropped = std::cell::Cell::new(0);
        self.gil.release(thread, || {
            dropped.set(self.now());
            dropped.get()
        });
        dropped.get()
    }

    /// If the other end is gone, the supervisor reports that; this end only has to stop.
    fn rest_if_gone(&self, transferred: io::Result<()>) {
        if transferred.is_err() {
            self.sleep_until(NEVER / 2);
        }
    }

    fn store(&self, depth: usize) {
        let bytes =
            self.process.plan.workload.pool().and_then(|pool| pool.queue).map_or(0, |q| q.request_bytes);
        locked(&self.payloads)[depth * bytes..][..bytes].fill(1);
    }

    fn spawn(&'static self, actor: Actor) {
        match &self.tasks {
            Some(tasks) => tasks.spawn(self, actor),
            None => start_thread(actor.id, move || self.run(actor, WorkingSet::default()))
                .unwrap_or_else(|error| fail(error)),
        }
    }
}

fn current_cpu() -> usize {
    sched_getcpu().unwrap_or(0)
}

fn pin(cpu: usize) -> nix::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &only)
}

fn start_thread(id: usize, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().stack_size(STACK).spawn(body).map(drop).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot start thread {}: {error}; {FEWER_THREADS}", id + 1))
    })
}
