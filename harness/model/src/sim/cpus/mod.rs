//! The run queues of all CPUs: what runs where, with what weight, and when the kernel next looks.

mod balance;
mod fair;
mod load;
mod pressure;
mod queue;
mod ranking;
mod shares;
mod warmth;

use rand::{Rng, RngExt};
use throttlelab_workloads::time::{NEVER, Nanos};

pub use self::balance::Waker;
use self::fair::Rules;
pub use self::fair::{Position, Standing};
pub use self::load::Load;
use self::pressure::Pressure;
pub use self::queue::Queued;
use self::queue::RunQueue;
use self::shares::GroupShare;
use self::warmth::{BRIEF_IDLE, Warmth};
use super::clock::EventClock;
use super::threads::Thread;
use super::{GROUPS, GroupId};
use crate::Machine;

#[derive(Clone)]
struct Cpu {
    queue: RunQueue,
    loads: [Load; GROUPS],

    warmth: Warmth,
    /// The measured group's runnable threads here, stopped ones included.
    runnable: u32,
    pressure: Pressure,
    progressed: Nanos,
    charged: Nanos,
    /// The first tick that accounting has not passed yet.
    next_tick: Nanos,
    /// When the kernel next looks at this CPU and finds something to do.
    next_check: Nanos,
    /// Whether it has had something to run since it was last found idle.
    awake: bool,
    must_pick: bool,
    touched: bool,
}

impl Cpu {
    fn new(queue: RunQueue, first_tick: Nanos) -> Self {
        Self {
            queue,
            loads: Default::default(),

            warmth: Warmth::default(),
            runnable: 0,
            pressure: Pressure::default(),
            progressed: 0,
            charged: 0,
            next_tick: first_tick,
            next_check: NEVER,
            awake: false,
            must_pick: false,
            touched: false,
        }
    }

    #[inline]
    fn tick_from(&self, instant: Nanos, tick: Nanos) -> Nanos {
        if instant <= self.next_tick {
            self.next_tick
        } else {
            self.next_tick + (instant - self.next_tick).next_multiple_of(tick)
        }
    }
}

pub struct RunQueues {
    machine: Machine,

    /// `idle_exit` and `wake_latency` of a CPU that has only dozed.
    after_brief_idle: [Nanos; 2],
    cpus: Vec<Cpu>,
    /// CPUs that have changed since their next event was set.
    touched: Vec<usize>,
    /// CPUs on which a thread is queued behind another.
    crowded: usize,
    busy: usize,
    balancing: bool,
    groups: [GroupShare; GROUPS],

    /// Whether there is more than one group, so that weights matter.
    contested: bool,
    /// Whether the groups then have queues of their own.
    nested: bool,
}

impl RunQueues {
    /// Each group comes as its CPUs, none if it is absent, and its `cpu.weight`.
    pub fn new(machine: &Machine, groups: [(&[usize], f64); GROUPS], first_tick: Nanos) -> Self {
        let count = groups.iter().flat_map(|group| group.0).max().map_or(1, |last| last + 1);
        let contested = groups.iter().filter(|group| !group.0.is_empty()).count() > 1;
        let nested = contested && !machine.kernel.has_flat_queues();
        let queue = RunQueue::new(Rules::of(machine), nested, machine.kernel.delays_dequeue());
        Self {
            machine: *machine,
            after_brief_idle: [machine.costs.idle_exit, machine.costs.wake_latency]
                .map(|cost| (cost as f64 * machine.costs.brief_idle) as Nanos),
            cpus: vec![Cpu::new(queue, first_tick); count],
            touched: Vec::new(),
            crowded: 0,
            busy: 0,
            balancing: false,
            groups: groups.map(|(cpus, weight)| GroupShare::new(cpus, weight, count)),
            contested,
            nested,
        }
    }

    pub fn count(&self) -> usize {
        self.cpus.len()
    }

    pub fn busy(&self) -> usize {
        self.busy
    }

    pub fn current(&self, cpu: usize) -> Option<usize> {
        self.cpus[cpu].queue.current.map(|(thread, _)| thread)
    }

    #[inline]
    pub fn current_group(&self, cpu: usize) -> Option<GroupId> {
        self.cpus[cpu].queue.current.map(|(_, group)| group)
    }

    pub fn has_waiting(&self, cpu: usize) -> bool {
        self.cpus[cpu].queue.running > 1
    }

    pub fn queued(&self, cpu: usize, group: GroupId) -> u32 {
        self.cpus[cpu].queue.counts[group as usize]
    }

    pub fn is_hidden(&self, cpu: usize, group: GroupId) -> bool {
        self.cpus[cpu].queue.is_hidden(group)
    }

    /// The instant up to which the current thread has run.
    pub fn progressed(&self, cpu: usize) -> Nanos {
        self.cpus[cpu].progressed
    }

    pub fn is_check_due(&self, cpu: usize, now: Nanos) -> bool {
        now >= self.cpus[cpu].next_check
    }

    pub fn must_pick(&self, cpu: usize) -> bool {
        self.cpus[cpu].must_pick
    }

    pub fn reschedule(&mut self, cpu: usize) {
        self.cpus[cpu].must_pick = true;
    }

    pub fn next_touched(&mut self) -> Option<usize> {
        self.touched.pop()
    }

    /// Marks the CPU as changed. If a thread has run on it meanwhile, says which and since when.
    #[inline]
    pub fn progress(&mut self, cpu: usize, now: Nanos) -> Option<(usize, Nanos)> {
        let state = &mut self.cpus[cpu];
        if !std::mem::replace(&mut state.touched, true) {
            self.touched.push(cpu);
        }
        let (thread, _) = state.queue.current?;
        if state.progressed < now {
            Some((thread, std::mem::replace(&mut state.progressed, now)))
        } else {
            None
        }
    }

    /// Moves virtual time on, and says which group has used how much since the last call.
    #[inline]
    pub fn account(&mut self, cpu: usize, now: Nanos) -> Option<(GroupId, Nanos)> {
        let (state, tick) = (&mut self.cpus[cpu], self.machine.tick);
        let mut last_tick = 0;
        if state.next_tick <= now {
            state.next_tick = state.tick_from(now + 1, tick);
            last_tick = state.next_tick - tick;
        }
        let (_, group) = state.queue.current?;
        if state.charged >= now {
            return None;
        }
        let used = now - state.charged;
        // Ticks with nothing to decide are skipped, but the last one renewed the deadline.
        let since_tick = if last_tick < now { used.min(now - last_tick) } else { used };
        if since_tick < used {
            state.queue.run(group, (used - since_tick) as f64);
        }
        state.must_pick |= state.queue.run(group, since_tick as f64);
        state.charged = now;
        if last_tick == now {
            let weight = self.weight_on(cpu, group, now);
            let state = &mut self.cpus[cpu];
            state.must_pick |= state.queue.tick(group, weight);
        }
        Some((group, used))
    }

    /// Sets the CPU's next event: the kernel's next check, or the instant `activity_ends`.
    #[inline]
    pub fn settle(
        &mut self,
        cpu: usize,
        balance: Option<Nanos>,
        activity_ends: Nanos,
        clock: &mut EventClock,
    ) {
        let next_check = self.next_check(cpu, balance, clock.now());
        let state = &mut self.cpus[cpu];
        (state.next_check, state.must_pick, state.touched) = (next_check, false, false);
        let running = state.queue.current.is_some_and(|(_, group)| group == GroupId::Measured);
        state.pressure.update(state.runnable, running, clock.now(), clock.window());
        clock.set_cpu(cpu, next_check.min(activity_ends).max(clock.now()));
    }

    #[inline]
    fn next_check(&self, cpu: usize, balance: Option<Nanos>, now: Nanos) -> Nanos {
        let state = &self.cpus[cpu];
        let Some((_, group)) = state.queue.current else { return NEVER };
        let tick_from = |instant: Nanos| state.tick_from(instant.max(now + 1), self.machine.tick);
        let mut next = NEVER;
        if let Some((protected, until_deadline)) = state.queue.turn_left(group) {
            next = tick_from(state.charged + protected);
            if self.machine.hrtick {
                next = next.min(state.charged + until_deadline);
            }
        }
        if let Some(balance) = balance {
            let spent = state.charged + balance;
            if spent < next {
                next = next.min(tick_from(spent));
            }
        }
        next
    }

    /// The thread that should run.
    #[inline]
    pub fn best(&mut self, cpu: usize) -> Option<Queued> {
        self.cpus[cpu].queue.best()
    }

    /// The first tick from this instant on.
    pub fn tick_from(&self, cpu: usize, instant: Nanos) -> Nanos {
        self.cpus[cpu].tick_from(instant, self.machine.tick)
    }

    /// Returns the kernel time that the switch costs the thread.
    #[inline]
    pub fn switch_to(
        &mut self,
        cpu: usize,
        queued: Queued,
        thread: &Thread,
        clock: &EventClock,
        random: &mut impl Rng,
    ) -> Nanos {
        let (state, costs, now) = (&mut self.cpus[cpu], &self.machine.costs, clock.now());
        // With equal costs, threads would stay in step for ever where real ones drift apart.
        let chance: u64 = random.random();
        let mut cost = ((2 * (costs.switch - costs.enqueuing()) * u64::from(chance as u32)) >> 32) + 1;

        let idle = now.saturating_sub(state.progressed);
        let [idle_exit, wake_latency] =
            if idle < BRIEF_IDLE { self.after_brief_idle } else { [costs.idle_exit, costs.wake_latency] };
        state.progressed = state.progressed.max(now);
        if !std::mem::replace(&mut state.awake, true) {
            cost += idle_exit;
            state.warmth.cool(idle, costs.cold);
            state.progressed += wake_latency / 2 + ((wake_latency * (chance >> 32)) >> 32);
            if thread.group == GroupId::Measured {
                state.pressure.waited(clock.window().overlap(now, state.progressed));
            }
            self.busy += 1;
        }
        state.charged = state.progressed;
        state.queue.start(queued, thread.group);
        cost
    }

    #[inline]
    pub fn warmth(&self, cpu: usize) -> &Warmth {
        &self.cpus[cpu].warmth
    }

    #[inline]
    pub fn warmth_mut(&mut self, cpu: usize) -> &mut Warmth {
        &mut self.cpus[cpu].warmth
    }

    pub fn sleep_if_idle(&mut self, cpu: usize) {
        if self.is_idle(cpu) && std::mem::take(&mut self.cpus[cpu].awake) {
            self.busy -= 1;
        }
    }

    /// Changes a CPU's queue, and keeps count of the crowded ones.
    #[inline]
    fn change<T>(&mut self, cpu: usize, change: impl FnOnce(&mut RunQueue) -> T) -> T {
        let queue = &mut self.cpus[cpu].queue;
        self.crowded -= usize::from(queue.running > 1);
        let outcome = change(queue);
        self.crowded += usize::from(queue.running > 1);
        outcome
    }

    #[inline]
    pub fn enqueue(&mut self, index: usize, thread: &Thread, now: Nanos) -> Position {
        self.groups[thread.group as usize].queued += 1;
        let weight = self.weight_on(thread.cpu, thread.group, now);
        self.change(thread.cpu, |queue| queue.enqueue(index, thread.group, weight, thread.standing))
    }

    #[inline]
    pub fn dequeue(&mut self, queued: Queued, thread: &mut Thread, sleeps: bool) {
        self.groups[thread.group as usize].queued -= 1;
        self.cpus[thread.cpu].must_pick |= queued.position == Position::Current;
        thread.standing = self.change(thread.cpu, |queue| queue.dequeue(queued, thread.group, sleeps));
    }

    /// The current thread goes to sleep. If it is ahead of the others it stays queued, at this position.
    #[inline]
    pub fn delay(&mut self, thread: &Thread) -> Option<Position> {
        self.reschedule(thread.cpu);
        self.cpus[thread.cpu].queue.delay_current(thread.group)
    }

    pub fn undelay(&mut self, position: Position, thread: &Thread) -> Position {
        self.cpus[thread.cpu].queue.undelay(position, thread.group)
    }

    /// Gives a sleeper the credit that it has earned on the queue that it left.
    #[inline]
    pub fn credit_sleep(&self, thread: &mut Thread) {
        thread.standing = self.cpus[thread.cpu].queue.aged(thread.group, thread.standing);
    }

    /// A queued thread has become runnable, and may preempt the current one.
    #[inline]
    pub fn check_preemption(&mut self, woken: Position, thread: &Thread) {
        let state = &mut self.cpus[thread.cpu];
        state.must_pick = state.must_pick || state.queue.preempts(woken, thread.group);
    }

    /// For pressure, which counts throttled threads too.
    #[inline]
    pub fn count_runnable(&mut self, thread: &Thread, change: i32) {
        if thread.group == GroupId::Measured {
            let runnable = &mut self.cpus[thread.cpu].runnable;
            *runnable = runnable.strict_add_signed(change);
        }
    }

    /// Whether the group's threads have a queue of their own, which can be taken out whole.
    pub fn can_hide(&self) -> bool {
        self.nested || !self.contested
    }

    pub fn hide(&mut self, cpu: usize, group: GroupId) {
        self.change(cpu, |queue| queue.hide(group));
    }

    pub fn show(&mut self, cpu: usize, group: GroupId, now: Nanos) {
        let weight = self.weight_on(cpu, group, now);
        self.change(cpu, |queue| queue.show(group, weight));
    }

    pub fn give_way(&mut self, cpu: usize, group: GroupId) {
        self.cpus[cpu].queue.give_way(group);
        self.reschedule(cpu);
    }

    /// The measured group's `some` and `full` pressure.
    pub fn close(mut self, clock: &EventClock) -> (Nanos, Nanos) {
        self.cpus.iter_mut().for_each(|cpu| cpu.pressure.update(0, false, clock.now(), clock.window()));
        Pressure::total(self.cpus.iter().map(|cpu| cpu.pressure))
    }
}
