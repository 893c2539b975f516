//! One thread's program: a state machine that works through its script and yields steps.

use crossbeam_deque::Worker;
use rand_pcg::Pcg64Mcg;

use crate::desk::Desk;
use crate::plan::{Arrivals, Queue, WhenFull};
use crate::process::{Part, Process, locked};
use crate::record::{Meter, Record};
use crate::requests::{Job, stream};
use crate::script::{Op, Role, Step};
use crate::time::Nanos;

/// The most jobs that a stealing thread moves from the shared queue to its own at once.
const BATCH: usize = 32;

pub struct Actor {
    pub id: usize,
    pub meter: Meter,
    part: Part,
    position: usize,
    job: Job,
    deque: Option<Worker<Job>>,
    random: Pcg64Mcg,
    wants_lock: bool,
    holds_lock: bool,
    /// The step that the lock is being dropped for.
    deferred: Option<Step>,
}

impl Actor {
    pub(crate) fn new(
        process: &Process,
        id: usize,
        part: Part,
        deque: Option<Worker<Job>>,
        now: Nanos,
    ) -> Self {
        let job = locked(&process.in_hand[id]).unwrap_or_default();
        // Ids are reused, so a spawned actor's stream also depends on when it starts.
        let seed = process.plan.seed.wrapping_add(now);
        Self {
            id,
            meter: Meter::new(process.index, id),
            part,
            position: 0,
            job,
            deque,
            random: stream(seed, process.index, Some(id)),
            wants_lock: process.plan.workload.gil.is_some()
                && !matches!(part.role, Role::Member | Role::Sleeper),
            holds_lock: false,
            deferred: None,
        }
    }

    /// The one CPU that it must run on, if any.
    pub fn pin(&self) -> Option<usize> {
        self.part.pin
    }

    pub fn holds_lock(&self) -> bool {
        self.holds_lock
    }

    /// As in CPython, the lock is held throughout and dropped around whatever may block.
    pub fn next(&mut self, process: &Process, now: Nanos, record: &mut Record) -> Step {
        let step = loop {
            if let Some(step) = self.deferred.take() {
                break step;
            }
            if self.wants_lock != self.holds_lock {
                self.holds_lock = self.wants_lock;
                break if self.holds_lock { Step::TakeLock } else { Step::DropLock };
            }
            let script = &process.scripts[self.part.role as usize];
            if self.position == script.len() {
                self.position = 0;
            }
            self.position += 1;
            match self.perform(script[self.position - 1], process, now, record) {
                Some(step) if self.holds_lock && step.may_block() => {
                    self.deferred = Some(step);
                    self.holds_lock = false;
                    break Step::DropLock;
                }
                Some(step) => break step,
                None => {}
            }
        };
        record.begin(&mut self.meter, step, now);
        step
    }

    fn perform(&mut self, op: Op, process: &Process, now: Nanos, record: &mut Record) -> Option<Step> {
        let class = || &process.mix.classes[usize::from(self.job.class)];
        match op {
            Op::Do(step) => Some(step),
            Op::Shift if now < self.part.shift.0 => Some(Step::SleepUntil(self.part.shift.0)),
            Op::Shift => (now >= self.part.shift.1).then_some(Step::Exit),
            Op::Spin => Some(Step::SpinUntil(self.part.shift.1)),
            Op::Accept => {
                let mut desk = locked(&process.desk);
                self.hold(process, desk.arrivals.next()?)
            }
            Op::Take => self.take(process),
            Op::AwaitDue => (self.job.due > now).then_some(Step::SleepUntil(self.job.due)),
            Op::Submit => self.submit(process, now, record),
            Op::Spawn => self.spawn(process, now, record),
            // Even an empty request passes through the executor, which keeps the clock.
            Op::Compute => Some(Step::Compute(self.job.scaled(class().compute))),
            Op::Wait => (class().wait > 0).then(|| Step::Wait(self.job.scaled(class().wait))),
            Op::Fork | Op::Join if self.job.parent.is_some() => None,
            Op::Fork => {
                let mut desk = locked(&process.desk);
                desk.subtasks[self.id].open += 1;
                hand_over(process, &mut desk, Job { due: now, parent: Some(self.id as u32), ..self.job })
            }
            Op::Join => {
                let desk = &mut *locked(&process.desk);
                let subtasks = &mut desk.subtasks[self.id];
                subtasks.awaited = subtasks.open > 0;
                desk.lines[self.part.line].joining +=
                    usize::from(subtasks.awaited && self.part.role == Role::Worker);
                subtasks.awaited.then_some(Step::Park)
            }
            Op::Acquire(slots) => {
                (!locked(&process.desk).semaphores[slots as usize].acquire(self.id)).then_some(Step::Park)
            }
            Op::Release(slots) => {
                locked(&process.desk).semaphores[slots as usize].release().map(Step::Unpark)
            }
            Op::Locked(wanted) => {
                self.wants_lock = wanted && process.plan.workload.gil.is_some();
                None
            }
            Op::Begin => self.hold(process, Job { due: now, ..Job::default() }),
            Op::Finish => self.finish(process, now, record),
            Op::Count => {
                record.count(now);
                None
            }
        }
    }

    fn hold(&mut self, process: &Process, job: Job) -> Option<Step> {
        self.job = job;
        *locked(&process.in_hand[self.id]) = Some(job);
        None
    }

    fn let_go(&self, process: &Process) -> Option<Job> {
        locked(&process.in_hand[self.id]).take()
    }

    /// Does the same operation again after this step.
    fn retry_after(&mut self, step: Step) -> Option<Step> {
        self.position -= 1;
        Some(step)
    }

    fn take(&mut self, process: &Process) -> Option<Step> {
        if let Some(job) = self.deque.as_ref().and_then(Worker::pop) {
            return self.hold(process, job);
        }
        let handed = *locked(&process.in_hand[self.id]);
        if let Some(job) = handed {
            self.job = job;
            return None;
        }
        let mut desk = locked(&process.desk);
        let line = &mut desk.lines[self.part.line];
        if let Some(job) = line.jobs.pop_front() {
            if let Some(deque) = &self.deque {
                let share = (line.jobs.len() / line.threads).min(BATCH);
                line.jobs.drain(..share).for_each(|job| deque.push(job));
            }
            self.hold(process, job);
            return line.blocked.take().map(Step::Unpark);
        }
        let steal =
            |deque| process.stealers.iter().find_map(|other| other.steal_batch_and_pop(deque).success());
        if let Some(job) = self.deque.as_ref().and_then(steal) {
            return self.hold(process, job);
        }
        line.idle.push_back(self.id);
        self.retry_after(Step::Park)
    }

    fn submit(&mut self, process: &Process, now: Nanos, record: &mut Record) -> Option<Step> {
        let queue = process.plan.workload.pool()?.queue.unwrap_or(Queue::unbounded(0, 1));
        let mut desk = locked(&process.desk);
        let line = &mut desk.lines[process.line_of(&self.job)];
        let depth = line.jobs.len();
        if depth < queue.capacity {
            record.offer(now, depth + usize::from(line.idle.is_empty()), false);
            self.position = 0;
            let store = (queue.request_bytes > 0).then_some(Step::Store(depth));
            return hand_over(process, &mut desk, self.let_go(process)?).or(store);
        }
        if queue.when_full == WhenFull::Block {
            line.blocked = Some(self.id);
            return self.retry_after(Step::Park);
        }
        record.offer(now, depth, queue.when_full == WhenFull::Reject);
        if queue.when_full == WhenFull::Reject {
            self.let_go(process);
            self.position = 0;
            // Passes through the executor, so that a flood of rejections still costs time.
            return Some(Step::Compute(0));
        }
        None
    }

    fn spawn(&mut self, process: &Process, now: Nanos, record: &mut Record) -> Option<Step> {
        let mut desk = locked(&process.desk);
        let (job, id) = (self.let_go(process), desk.vacant.pop());
        record.offer(now, 0, id.is_none());
        let Some(id) = id else { return Some(Step::Compute(0)) };
        *locked(&process.in_hand[id]) = job;
        Some(Step::Spawn(id))
    }

    fn finish(&mut self, process: &Process, now: Nanos, record: &mut Record) -> Option<Step> {
        // After the trial is closed the job has been counted already.
        let job = self.let_go(process)?;
        if let Some(parent) = job.parent {
            return finish_subtask(process, parent as usize, &job);
        }
        if now < record.window.end() {
            record.finish(&job, now);
        } else {
            record.leave_unfinished(&job, process.service_time(&job));
        }
        if self.part.role == Role::Handler {
            locked(&process.desk).vacant.push(self.id);
        }
        let Arrivals::Closed { .. } = process.plan.workload.pool()?.arrivals else { return None };
        let next = process.mix.draw(now, &mut self.random);
        // A worker that takes a job next has no need to wake another.
        let stays = self.part.role == Role::Worker && now < self.part.shift.1;
        match &self.deque {
            Some(deque) if stays => deque.push(next),
            _ if stays && process.line_of(&next) == self.part.line => {
                locked(&process.desk).lines[self.part.line].jobs.push_back(next);
            }
            _ => return hand_over(process, &mut locked(&process.desk), next),
        }
        None
    }
}

/// Gives a job to the longest idle thread of its pool, or else queues it.
fn hand_over(process: &Process, desk: &mut Desk, job: Job) -> Option<Step> {
    let line = &mut desk.lines[process.line_of(&job)];
    let idle = line.idle.pop_front();
    match idle {
        Some(idle) => *locked(&process.in_hand[idle]) = Some(job),
        None => line.jobs.push_back(job),
    }
    idle.map(Step::Unpark)
}

fn finish_subtask(process: &Process, parent: usize, job: &Job) -> Option<Step> {
    let desk = &mut *locked(&process.desk);
    let subtasks = &mut desk.subtasks[parent];
    subtasks.open -= 1;
    if subtasks.open > 0 || !std::mem::take(&mut subtasks.awaited) {
        return None;
    }
    desk.lines[process.line_of(job)].joining -= usize::from(process.is_worker(parent));
    Some(Step::Unpark(parent))
}
