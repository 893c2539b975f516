//! Running a thread, charging for it, and choosing the next: where run queues, quota and threads meet.
//!
//! Progress is continuous, but the kernel notices it only at ticks, switches and wake-ups.
//! That delay is where debt comes from.

use throttlelab_workloads::time::{NEVER, Nanos};

use super::cpus::{Position, Queued, Waker};
use super::threads::{Activity, RunState};
use super::{GroupId, World};

/// From this many threads on, a throttled queue is not stopped thread by thread.
const LONG_QUEUE: u32 = 16;
/// The same with a lock, whose waiters' order after a stall decides the tail.
const LONG_QUEUE_WITH_LOCK: u32 = 128;

impl World<'_> {
    /// Lets the current thread catch up with the clock. The kernel sees nothing of this.
    #[inline]
    pub(super) fn progress(&mut self, cpu: usize) {
        let now = self.clock.now();
        let Some((current, from)) = self.cpus.progress(cpu, now) else { return };
        let thread = &mut self.threads[current];
        let group = &mut self.groups[thread.group as usize];
        group.usage += self.clock.window().overlap(from, now);
        let paid = thread.overhead.min(now - from);
        thread.overhead -= paid;
        thread.last_ran = now;
        if let (Activity::Computing(work), Some(actor)) = (&mut thread.activity, &mut thread.actor) {
            let done = self.cpus.warmth_mut(cpu).do_work(work.left, now - from - paid);
            work.left -= done;

            thread.walk.paid_for = thread.walk.paid_for.saturating_sub(done);
            let waiters = if actor.holds_lock() { self.processes[thread.process].gil.waiting() } else { 0 };
            group.record.worked(&mut actor.progress, done, now, cpu, waiters);
        }
    }

    /// The kernel's `update_curr`.
    #[inline]
    pub(super) fn account(&mut self, cpu: usize) {
        self.progress(cpu);
        if let Some((group, used)) = self.cpus.account(cpu, self.clock.now())
            && !self.quotas.charge(group, cpu, used, true, &mut self.clock)
        {
            self.cpus.reschedule(cpu);
        }
    }

    pub(super) fn cpu_event(&mut self, cpu: usize) {
        if self.cpus.is_check_due(cpu, self.clock.now()) {
            self.account(cpu);
        } else {
            self.progress(cpu);
        }
        self.drive(cpu);
    }

    /// Makes the decisions that the last event left open, and sets each CPU's next event.
    #[inline]
    pub(super) fn settle(&mut self) {
        while let Some(cpu) = self.cpus.next_touched() {
            if self.cpus.must_pick(cpu) {
                if self.cpus.current(cpu).is_some() {
                    self.account(cpu);
                }
                self.pick(cpu);
            }
            let balance = self.cpus.current_group(cpu).and_then(|group| self.quotas.balance(group, cpu));
            self.cpus.settle(cpu, balance, self.activity_ends(cpu), &mut self.clock);
        }
        self.cpus.arm_balancer(&mut self.clock);
    }

    #[inline]
    fn activity_ends(&self, cpu: usize) -> Nanos {
        let Some(thread) = self.cpus.current(cpu).map(|thread| &self.threads[thread]) else { return NEVER };
        let (begins, process) =
            (self.cpus.progressed(cpu) + thread.overhead, &self.processes[thread.process]);
        match thread.activity {
            Activity::Computing(_) | Activity::AtBarrier { .. }
                if self.quotas.is_throttled(thread.group, cpu) =>
            {
                begins
            }
            Activity::Computing(_) if process.gil.wanted_from(thread) => begins,
            Activity::Computing(work) => begins
                .saturating_add(self.cpus.warmth(cpu).time_for(work.left.min(thread.walk.paid_for)))
                .min(work.until.max(begins)),
            Activity::AtBarrier { generation, sleep_at } if process.barrier.holds(generation) => {
                if process.barrier.yields() && self.cpus.has_waiting(cpu) {
                    begins
                } else {
                    sleep_at.max(begins)
                }
            }
            _ => begins,
        }
    }

    fn pick(&mut self, cpu: usize) {
        let throttled = self.quotas.throttled_groups(cpu);
        for group in GroupId::ALL {
            if throttled[group as usize] {
                self.stop_whole_queue(cpu, group);
            }
        }
        loop {
            match self.cpus.best(cpu) {
                None => match self.cpus.find_pull(cpu, throttled, self.clock.now(), &self.threads) {
                    Some(queued) => self.migrate(queued, cpu),
                    None => break,
                },
                Some(queued) if queued.delayed => self.fall_asleep(queued),
                Some(queued) if queued.position == Position::Current => break,
                Some(queued) => {
                    if let Some(preempted) = self.cpus.current_group(cpu) {
                        self.count_switches(preempted, 1);
                    }
                    let thread = &mut self.threads[queued.thread];
                    thread.overhead +=
                        self.cpus.switch_to(cpu, queued, thread, &self.clock, &mut self.random);
                    break;
                }
            }
        }
        self.cpus.sleep_if_idle(cpu);
    }

    fn count_switches(&mut self, group: GroupId, switches: u32) {
        self.groups[group as usize].record.context_switches += u64::from(switches);
    }

    /// Before Linux 6.18 a throttled group leaves the CPU at once, with its queue intact. Later kernels
    /// run each thread up to user space and stop it there; for a long queue, that is charged in one sum.
    fn stop_whole_queue(&mut self, cpu: usize, group: GroupId) {
        let (queued, by_task) = (self.cpus.queued(cpu, group), self.machine.kernel.throttles_tasks());
        let long = if self.scenario.plan.workload.gil.is_some() { LONG_QUEUE_WITH_LOCK } else { LONG_QUEUE };
        let one_by_one = by_task && (queued < long || !self.cpus.can_hide());
        if queued == 0 || one_by_one || self.cpus.is_hidden(cpu, group) {
            return;
        }
        let now = self.clock.now();
        if by_task {
            self.charge_for_stopping(cpu, group, queued);
        } else if self.cpus.current_group(cpu) == Some(group) {
            self.count_switches(group, 1);
        }
        self.cpus.hide(cpu, group);
        self.quotas.begin_stall(group, cpu, now);
    }

    fn charge_for_stopping(&mut self, cpu: usize, group: GroupId, threads: u32) {
        let (now, costs) = (self.clock.now(), &self.machine.costs);
        let used = Nanos::from(threads) * (costs.switch - costs.enqueuing());
        self.quotas.charge(group, cpu, used, false, &mut self.clock);
        self.groups[group as usize].usage += self.clock.window().overlap(now, now + used);
        self.count_switches(group, threads);
    }

    /// The current thread is about to return to user space on a throttled CPU.
    pub(super) fn stop(&mut self, cpu: usize, thread: usize) {
        self.account(cpu);
        let group = self.threads[thread].group;
        self.count_switches(group, 1);
        self.dequeue(Queued { thread, position: Position::Current, delayed: false }, true);
        self.quotas.stop_thread(group, cpu, thread, self.clock.now());
    }

    pub(super) fn resume_stopped(&mut self, group: GroupId, cpu: usize) {
        if self.quotas.is_throttled(group, cpu) {
            return;
        }
        self.quotas.end_stall(group, cpu, &self.clock);
        self.account(cpu);
        self.cpus.show(cpu, group, self.clock.now());
        while let Some(thread) = self.quotas.take_stopped(group, cpu) {
            self.cpus.credit_sleep(&mut self.threads[thread]);
            self.enqueue(thread);
        }
        if self.cpus.current(cpu).is_none() {
            self.cpus.reschedule(cpu);
        }
    }

    #[inline]
    fn enqueue(&mut self, index: usize) -> Position {
        let thread = &self.threads[index];
        if self.cpus.queued(thread.cpu, thread.group) == 0 {
            let whole_slice = !self.machine.kernel.draws_lazily();
            if !self.quotas.charge(thread.group, thread.cpu, 0, whole_slice, &mut self.clock)
                && !self.machine.kernel.throttles_tasks()
            {
                self.cpus.reschedule(thread.cpu);
            }
        }
        self.cpus.enqueue(index, thread, self.clock.now())
    }

    #[inline]
    fn dequeue(&mut self, queued: Queued, sleeps: bool) {
        let thread = &mut self.threads[queued.thread];
        self.cpus.dequeue(queued, thread, sleeps);
        if self.cpus.queued(thread.cpu, thread.group) == 0 {
            self.quotas.return_slack(thread.group, thread.cpu, &mut self.clock);
        }
    }

    /// Gives a thread that is on no queue another CPU.
    #[inline]
    fn move_to(&mut self, index: usize, cpu: usize) {
        let (thread, now) = (&mut self.threads[index], self.clock.now());
        if thread.cpu != cpu {
            self.cpus.attach_load(thread, -1.0, now);
            thread.cpu = cpu;
            self.cpus.attach_load(thread, 1.0, now);
        }
    }

    fn migrate(&mut self, queued: Queued, to: usize) {
        let (index, now) = (queued.thread, self.clock.now());
        self.account(self.threads[index].cpu);
        self.account(to);
        self.dequeue(queued, false);
        self.cpus.count_runnable(&self.threads[index], -1);
        self.cpus.add_load(&mut self.threads[index], -1.0, now);
        self.move_to(index, to);
        self.cpus.add_load(&mut self.threads[index], 1.0, now);
        self.cpus.count_runnable(&self.threads[index], 1);
        let position = self.enqueue(index);
        self.cpus.check_preemption(position, &self.threads[index]);
    }

    /// Moves waiting threads for as long as that evens out the load.
    pub(super) fn balance(&mut self) {
        self.cpus.disarm_balancer();
        let mut busiest = self.cpus.busiest();
        for to in 0..self.cpus.count() {
            while let Some(from) = busiest
                && let Some(queued) =
                    self.cpus.find_move(from, to, self.quotas.throttled_groups(to), &self.threads)
            {
                self.migrate(queued, to);
                busiest = self.cpus.busiest();
            }
        }
    }

    /// The current thread goes to sleep, or exits.
    pub(super) fn block(&mut self, cpu: usize, exits: bool) {
        self.account(cpu);
        let Some(index) = self.cpus.current(cpu) else { return };
        self.count_switches(self.threads[index].group, 1);
        let thread = &mut self.threads[index];
        self.cpus.count_runnable(thread, -1);
        if !exits && let Some(position) = self.cpus.delay(thread) {
            thread.state = RunState::Delayed(position);
        } else {
            self.fall_asleep(Queued { thread: index, position: Position::Current, delayed: false });
        }
    }

    #[inline]
    fn fall_asleep(&mut self, queued: Queued) {
        self.dequeue(queued, true);
        let thread = &mut self.threads[queued.thread];
        thread.state = RunState::Asleep;
        self.cpus.add_load(thread, -1.0, self.clock.now());
    }

    /// Makes a sleeping thread runnable. The waker pays for that, or else the thread itself.
    pub(super) fn wake(&mut self, index: usize, waker: Option<Waker>) {
        let (before, now) =
            (std::mem::replace(&mut self.threads[index].state, RunState::Runnable), self.clock.now());
        self.threads[index].stamp += 1;
        let position = match before {
            RunState::Runnable => return,
            RunState::Delayed(position) => {
                self.account(self.threads[index].cpu);
                self.cpus.undelay(position, &self.threads[index])
            }
            RunState::Asleep => {
                let cpu = self.cpus.place(&self.threads[index], waker, &self.threads, now);
                self.account(cpu);
                self.cpus.credit_sleep(&mut self.threads[index]);
                self.move_to(index, cpu);
                self.cpus.add_load(&mut self.threads[index], 1.0, now);
                self.enqueue(index)
            }
        };
        let thread = &self.threads[index];
        self.cpus.count_runnable(thread, 1);
        self.cpus.check_preemption(position, thread);
        let (costs, cpu, group) = (&self.machine.costs, thread.cpu, thread.group);
        match waker {
            Some(waker) => {
                self.pay(waker.cpu, costs.enqueuing() + if waker.cpu == cpu { 0 } else { costs.wake })
            }
            None => self.threads[index].overhead += costs.enqueuing(),
        }
        if self.cpus.is_hidden(cpu, group) && self.machine.kernel.throttles_tasks() {
            self.charge_for_stopping(cpu, group, 1);
        }
    }

    /// The thread on this CPU wakes another from a futex, and runs on.
    pub(super) fn wake_from(&mut self, cpu: usize, thread: usize) {
        self.pay(cpu, self.machine.costs.futex);
        self.wake(thread, Some(Waker { cpu, hands_over: false }));
    }

    /// The thread on this CPU owes kernel time.
    pub(super) fn pay(&mut self, cpu: usize, cost: Nanos) {
        if let Some(thread) = self.cpus.current(cpu) {
            self.threads[thread].overhead += cost;
        }
    }
}
