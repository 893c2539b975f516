//! The diagnoses of every group and stretch, and which of them comes first.

use serde::Serialize;
use throttlelab_workloads::time::from_millis;

use super::{Cause, Diagnosis, Remedy, wording};
use crate::predict::recorded::{LimitGain, gains};
use crate::spec::Host;
use crate::watch::GroupEvidence;

#[derive(Clone, Debug, Serialize)]
pub struct GroupDiagnosis {
    #[serde(flatten)]
    pub whole: Diagnosis,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stretches: Vec<Diagnosis>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    /// The group that is worst off; of a pod and its container that both are, the container.
    #[serde(flatten)]
    pub worst: GroupDiagnosis,
    /// Every group, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupDiagnosis>,
    /// For a live group whose own limit matters: that limit, and then higher ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub predicted: Vec<LimitGain>,
}

impl Inspection {
    /// There must be a group.
    pub fn of(groups: Vec<GroupEvidence>) -> Self {
        let diagnose = |group: GroupEvidence| GroupDiagnosis {
            whole: Diagnosis::of(group.whole),
            stretches: group.stretches.into_iter().map(Diagnosis::of).collect(),
        };
        let mut groups: Vec<_> = groups.into_iter().map(diagnose).collect();
        let names = groups.iter().filter_map(|group| group.whole.evidence.group.as_deref());
        let outer: std::collections::HashSet<_> = names.flat_map(|name| name.ancestors().skip(1)).collect();
        let rank = |group: &&GroupDiagnosis| {
            let whole = &group.whole;
            let is_inner = whole.evidence.group.as_deref().is_some_and(|name| !outer.contains(name));
            let lost_in_millionths = whole.time_lost.map(|lost| (lost * 1e6) as u64);
            (whole.matters == Some(true), whole.matters.is_none(), is_inner, lost_in_millionths)
        };
        let worst = groups.iter().max_by_key(rank).expect("there is a group").clone();
        if groups.len() == 1 {
            groups.clear();
        }
        Self { worst, groups, predicted: Vec::new() }
    }

    /// Adds what higher limits would win, the advised one among them.
    pub fn predict(&mut self, host: &Host) {
        let Diagnosis { evidence: seen, matters, cause, first_remedy, .. } = &self.worst.whole;
        let is_own_limit = *matters == Some(true)
            && *cause != Some(Cause::Starved)
            && seen.throttled_periods.is_some_and(|share| share > 0.0);
        let (true, Some(recording), Some(limit)) = (is_own_limit, &seen.recording, seen.limit_cores) else {
            return;
        };
        let mut limits = [1.0, 1.5, 2.0, 3.0].map(|factor| (limit * factor * 1e3).round() / 1e3).to_vec();
        if let Some(Remedy::RaiseLimit { limit_cores }) = first_remedy {
            limits.push(*limit_cores);
        }
        limits.retain(|&other| other <= limit.max(recording.header.cpus as f64));
        limits.sort_by(f64::total_cmp);
        limits.dedup();
        self.predicted = gains(recording, &limits, from_millis(seen.period_ms), host);
        if let Some(Remedy::RaiseLimit { limit_cores }) = *first_remedy {
            self.worst.whole.caveats.extend(wording::lower_limit_may_do(limit_cores, &self.predicted));
        }
    }
}
