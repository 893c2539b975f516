//! One CPU's run queue. Up to Linux 7.2 the kernel picks a group and then one of its threads, which
//! is `nested` here; from 7.3, and where there is only one group, all threads are in one queue.

use throttlelab_workloads::time::Nanos;

use super::fair::{Entity, FairQueue, Position, Rules, Standing};
use crate::sim::{GROUPS, GroupId};

#[derive(Clone)]
pub struct RunQueue {
    rules: Rules,
    nested: bool,
    delays: bool,
    groups: FairQueue,
    group_standings: [Standing; GROUPS],
    threads: [FairQueue; GROUPS],
    /// A throttled group that is out of the running with its queue intact.
    hidden: [bool; GROUPS],
    pub current: Option<(usize, GroupId)>,
    /// Each group's threads, with delayed and hidden ones.
    pub counts: [u32; GROUPS],
    /// The kernel's `nr_running`: without the hidden ones.
    pub running: u32,
    pub delayed: u32,
}

/// A queued thread.
#[derive(Clone, Copy)]
pub struct Queued {
    pub thread: usize,
    pub position: Position,
    pub delayed: bool,
}

impl Queued {
    fn at(position: Position, entity: &Entity) -> Self {
        Self { thread: entity.id as usize, position, delayed: entity.delayed }
    }
}

impl RunQueue {
    pub fn new(rules: Rules, nested: bool, delays: bool) -> Self {
        Self {
            rules,
            nested,
            delays,
            groups: FairQueue::new(rules),
            group_standings: Default::default(),
            threads: std::array::from_fn(|_| FairQueue::new(rules)),
            hidden: [false; GROUPS],
            current: None,
            counts: [0; GROUPS],
            running: 0,
            delayed: 0,
        }
    }

    #[inline]
    fn slot(&self, group: GroupId) -> usize {
        if self.nested { group as usize } else { 0 }
    }

    #[inline]
    fn of(&mut self, group: GroupId) -> &mut FairQueue {
        &mut self.threads[self.slot(group)]
    }

    pub fn is_hidden(&self, group: GroupId) -> bool {
        self.hidden[group as usize]
    }

    pub fn visible(&self, group: usize) -> u32 {
        if self.hidden[group] { 0 } else { self.counts[group] }
    }

    pub fn aged(&self, group: GroupId, standing: Standing) -> Standing {
        self.threads[self.slot(group)].aged(standing)
    }

    /// `weight` is the group's where queues are nested, and else the thread's.
    #[inline]
    pub fn enqueue(&mut self, thread: usize, group: GroupId, weight: f64, standing: Standing) -> Position {
        let own_weight = if self.nested { 1.0 } else { weight };
        let position = self.of(group).enqueue(thread as u32, own_weight, standing);
        self.counts[group as usize] += 1;
        if !self.is_hidden(group) {
            self.running += 1;
            self.enqueue_group(group, weight);
        }
        position
    }

    #[inline]
    fn enqueue_group(&mut self, group: GroupId, weight: f64) {
        if !self.nested {
            return;
        }
        match self.groups.find(group as u32) {
            Some((position, entity)) if entity.delayed => {
                let position = self.groups.undelay(position);
                self.groups.reweigh(position, weight);
            }
            Some((position, _)) => self.groups.reweigh(position, weight),
            None => {
                let standing = self.groups.aged(self.group_standings[group as usize]);
                self.groups.enqueue(group as u32, weight, standing);
            }
        }
    }

    #[inline]
    pub fn dequeue(&mut self, queued: Queued, group: GroupId, sleeps: bool) -> Standing {
        if queued.position == Position::Current {
            self.current = None;
        }
        let standing = self.of(group).dequeue(queued.position, sleeps);
        self.counts[group as usize] -= 1;
        self.running -= 1;
        self.delayed -= u32::from(queued.delayed);
        if self.nested && self.counts[group as usize] == 0 {
            self.dequeue_group(group, self.delays);
        } else if self.nested && sleeps {
            // The group keeps its turn for its other threads.
            self.groups.buddy = Some(group as u32);
        }
        standing
    }

    fn dequeue_group(&mut self, group: GroupId, may_delay: bool) {
        let Some((position, entity)) = self.groups.find(group as u32) else { return };
        if may_delay && !self.groups.is_eligible(&entity) {
            self.groups.delay(position);
        } else {
            self.group_standings[group as usize] = self.groups.dequeue(position, true);
        }
    }

    /// The current thread goes to sleep but stays queued, if it is ahead of the others.
    #[inline]
    pub fn delay_current(&mut self, group: GroupId) -> Option<Position> {
        let queue = &mut self.threads[self.slot(group)];
        if !self.delays || !queue.has_waiting() || queue.is_eligible(&queue.current?) {
            return None;
        }
        self.current = None;
        self.delayed += 1;
        Some(queue.delay(Position::Current))
    }

    pub fn undelay(&mut self, position: Position, group: GroupId) -> Position {
        self.delayed -= 1;
        self.of(group).undelay(position)
    }

    pub fn hide(&mut self, group: GroupId) {
        self.current.take_if(|current| current.1 == group);
        self.of(group).put_back();
        self.hidden[group as usize] = true;
        self.running -= self.counts[group as usize];
        self.dequeue_group(group, false);
    }

    pub fn show(&mut self, group: GroupId, weight: f64) {
        if std::mem::take(&mut self.hidden[group as usize]) {
            self.running += self.counts[group as usize];
            self.enqueue_group(group, weight);
        }
    }

    /// Charges the current thread and its group, and says whether the kernel picks again.
    #[inline]
    pub fn run(&mut self, group: GroupId, elapsed: f64) -> bool {
        self.of(group).run(elapsed) | (self.nested && self.groups.run(elapsed))
    }

    /// What a tick does besides. It says whether the kernel picks again.
    #[inline]
    pub fn tick(&mut self, group: GroupId, weight: f64) -> bool {
        let weighed = if self.nested { &mut self.groups } else { &mut self.threads[0] };
        weighed.reweigh(Position::Current, weight);
        if self.rules.eevdf {
            return false;
        }
        let (of_group, threads) = (self.groups.current_share(), self.running);
        let share = of_group * self.of(group).current_share();
        let [own_turn, group_turn] = [share, of_group].map(|share| self.rules.fair_turn(share, threads));
        self.of(group).ends_fair_turn(own_turn) | self.groups.ends_fair_turn(group_turn)
    }

    /// As [`FairQueue::turn_left`], for the thread or its group, whichever is sooner.
    #[inline]
    pub fn turn_left(&self, group: GroupId) -> Option<(Nanos, Nanos)> {
        match (self.threads[self.slot(group)].turn_left(), self.groups.turn_left()) {
            (Some(own), Some(of_group)) => Some((own.0.min(of_group.0), own.1.min(of_group.1))),
            (own, of_group) => own.or(of_group),
        }
    }

    /// The thread that should run. It may be a delayed one, which the caller takes out.
    #[inline]
    pub fn best(&mut self) -> Option<Queued> {
        if self.running == 0 && !self.groups.has_waiting() {
            return None;
        }
        let mut slot = 0;
        while self.nested {
            let (position, group) = self.groups.best()?;
            if !group.delayed {
                slot = group.id as usize;
                break;
            }
            self.group_standings[group.id as usize] = self.groups.dequeue(position, true);
        }
        self.threads[slot].best().map(|(position, entity)| Queued::at(position, &entity))
    }

    #[inline]
    pub fn start(&mut self, queued: Queued, group: GroupId) {
        if let Some((_, before)) = self.current.replace((queued.thread, group))
            && self.slot(before) != self.slot(group)
        {
            self.of(before).put_back();
        }
        self.of(group).start(queued.position);
        if self.nested
            && let Some((position, _)) = self.groups.find(group as u32)
        {
            self.groups.start(position);
        }
    }

    /// Whether a thread that has just woken takes the CPU. Across groups, the groups are compared.
    #[inline]
    pub fn preempts(&mut self, woken: Position, group: GroupId) -> bool {
        match self.current {
            _ if self.is_hidden(group) => false,
            None => true,
            Some((_, current)) if self.slot(current) == self.slot(group) => self.of(group).preempts(woken),
            Some(_) => {
                self.groups.find(group as u32).is_some_and(|(position, _)| self.groups.preempts(position))
            }
        }
    }

    pub fn give_way(&mut self, group: GroupId) {
        self.of(group).give_way();
    }

    /// The threads that wait for the CPU and could be moved: group by group, each in its queue's order.
    pub fn waiting(&self) -> impl Iterator<Item = Queued> {
        let visible = self.threads.iter().zip(self.hidden).filter(|(_, hidden)| !hidden);
        let all = visible.flat_map(|(queue, _)| queue.waiting());
        all.filter(|(_, entity)| !entity.delayed).map(|(position, entity)| Queued::at(position, entity))
    }
}
