//! When requests arrive and how large they are. Both are drawn from the plan's seed alone.

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::plan::{Arrivals, Class, Plan, ServiceTime};
use crate::time::{MILLISECOND, NEVER, Nanos, SECOND};

const LEAD: Nanos = 10 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Job {
    pub due: Nanos,
    pub scale: f32,
    pub class: u8,
    /// The actor that waits for this subtask.
    pub parent: Option<u32>,
}

impl Job {
    pub fn scaled(&self, time: Nanos) -> Nanos {
        (time as f64 * f64::from(self.scale)) as Nanos
    }
}

/// Separate, portable streams for each process and each actor in it.
pub(crate) fn stream(seed: u64, process: usize, actor: Option<usize>) -> Pcg64Mcg {
    let actor = actor.map_or(0, |actor| actor as u64 + 1);
    Pcg64Mcg::seed_from_u64(seed ^ ((process as u64) << 52) ^ (actor << 32))
}

#[derive(Clone, Debug)]
pub(crate) struct Mix {
    pub classes: Vec<Class>,
    service: ServiceTime,
}

impl Mix {
    pub fn of(plan: &Plan) -> Self {
        let service = plan.workload.pool().map_or_default(|pool| pool.service);
        Self { classes: plan.workload.classes(), service }
    }

    pub fn draw(&self, due: Nanos, random: &mut Pcg64Mcg) -> Job {
        let scale = match self.service {
            ServiceTime::Fixed => 1.0,
            ServiceTime::Exponential => random.sample(Exp1),
            // With sigma 1, a mu of -1/2 gives a mean of 1.
            ServiceTime::Lognormal => (random.sample::<f32, _>(StandardNormal) - 0.5).exp(),
        };
        let mut class = 0;
        if self.classes.len() > 1 {
            let mut left: f64 = random.random();
            let drawn = self.classes.iter().position(|class| {
                left -= class.share;
                left < 0.0
            });
            class = drawn.unwrap_or(0) as u8;
        }
        Job { due, scale, class, parent: None }
    }
}

/// One process's requests in the order that they are due: without end for open arrivals, and
/// each client's first for closed ones.
#[derive(Clone, Debug)]
pub(crate) struct Requests {
    mix: Mix,
    random: Pcg64Mcg,
    due: f64,
    gap: f64,
    poisson: bool,
    batch: usize,
    drawn: usize,
    total: usize,
}

impl Requests {
    pub fn of(plan: &Plan, process: usize) -> Self {
        let workload = &plan.workload;
        let processes = workload.processes;
        let (gap, batch, poisson, total) = match workload.arrivals() {
            Some(Arrivals::Open { rate, batch, poisson }) => {
                ((SECOND as usize * batch * processes) as f64 / rate, batch, poisson, usize::MAX)
            }
            // Clients start spread over one cycle. In lockstep they would finish in bursts, and a
            // window would hold one burst more or fewer by chance.
            Some(Arrivals::Closed { clients }) => {
                let wait = workload.pool().map_or(0, |pool| pool.wait);
                let own = (clients + processes - 1 - process) / processes;
                ((workload.compute + wait) as f64 / own.max(1) as f64, 1, false, own)
            }
            None => (NEVER as f64, 1, false, 0),
        };
        // Regular arrivals take turns between the processes.
        let mut due = if poisson { 0.0 } else { gap * (process as f64 / processes as f64 - 1.0) };
        // The window opens just before one of them, so that a batch is not cut in two.
        if let Some(cycle) = workload.cycle().map(|cycle| cycle.max(1)) {
            due += ((plan.window.start + (cycle / 10).min(LEAD)) % cycle) as f64;
        }
        Self {
            mix: Mix::of(plan),
            random: stream(plan.seed, process, None),
            due,
            gap,
            poisson,
            batch,
            drawn: 0,
            total,
        }
    }
}

impl Iterator for Requests {
    type Item = Job;

    fn next(&mut self) -> Option<Job> {
        if self.drawn == self.total {
            return None;
        }
        if self.batch == 1 || self.drawn.is_multiple_of(self.batch) {
            self.due += if self.poisson { self.gap * self.random.sample::<f64, _>(Exp1) } else { self.gap };
        }
        self.drawn += 1;
        Some(self.mix.draw(self.due as Nanos, &mut self.random))
    }
}
