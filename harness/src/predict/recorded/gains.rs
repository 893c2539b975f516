//! What higher limits would win, from the recording that a watch is.

use serde::Serialize;
use throttlelab_model::Scenario;
use throttlelab_workloads::time::{Nanos, Window};
use throttlelab_workloads::{Kind, Plan, Workload};

use super::usage::UsageModel;
use crate::spec::{Host, Metric};
use crate::store::recording::Recording;

const PHASES: u64 = 4;

/// A prediction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LimitGain {
    pub limit_cores: f64,
    /// `None` where the group never caught up, so that its demand is not known.
    pub added_delay_p99_ms: Option<f64>,
    /// For such a group: the most that its throughput could grow by, as a factor.
    pub most_throughput: Option<f64>,
}

pub fn gains(recording: &Recording, limits: &[f64], period: Nanos, host: &Host) -> Vec<LimitGain> {
    let plan = Plan::of(Workload::of(Kind::SPIN), Window::default(), (0..recording.header.cpus).collect());
    let unlimited = Scenario::alone(plan, period);
    let machine = host.machine();
    let Ok(model) = UsageModel::of(recording, &unlimited, &machine) else { return Vec::new() };
    let delay = |limit: f64| {
        let mut limited = unlimited.clone();
        limited.bandwidth.quota = Some((limit * period as f64) as Nanos);
        let at = |phase| {
            model.trial(&limited, &machine, phase).ok()?.0.metrics.get(&Metric::AddedDelayP99).copied()
        };
        Some((0..PHASES).map(at).sum::<Option<f64>>()? / PHASES as f64)
    };
    let gain = |&limit_cores: &f64| LimitGain {
        limit_cores,
        added_delay_p99_ms: if model.hides_demand() { None } else { delay(limit_cores) },
        most_throughput: model.hides_demand().then(|| (limit_cores / model.cores).max(1.0)),
    };
    limits.iter().map(gain).collect()
}
