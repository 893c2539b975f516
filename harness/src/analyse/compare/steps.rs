//! Where a series of runs moves from one level to another.

use statrs::statistics::{Data, Median, Statistics};

use super::difference::{Difference, RISK, TrialValue, ValueScale};
use super::thresholds::Threshold;
use crate::stats::t_quantile;

/// The median of |x − y| for two normal values of standard deviation 1.
const MEDIAN_GAP: f64 = 0.9539;
/// A median uses its values less well than a mean, and neighbouring gaps share a run.
const FREEDOM_OF_A_GAP: f64 = 0.5;
/// With fewer runs, one step would itself be the typical gap between neighbours.
const RUNS_TO_SEE_SCATTER: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    /// The first run at the new level.
    pub at: usize,
    pub before: f64,
    pub after: f64,
}

/// The starts of the flat stretches that fit best when each costs `penalty` (optimal partitioning).
fn stretches(levels: &[f64], penalty: f64) -> Vec<usize> {
    let mut best = vec![(0.0, 0)];
    for end in 1..=levels.len() {
        let (mut sum, mut squares, mut cheapest) = (0.0, 0.0, (f64::INFINITY, 0));
        for start in (0..end).rev() {
            let offset = levels[start] - levels[end - 1];
            (sum, squares) = (sum + offset, squares + offset * offset);
            let cost = best[start].0 + penalty + squares - sum * sum / (end - start) as f64;
            if cost <= cheapest.0 {
                cheapest = (cost, start);
            }
        }
        best.push(cheapest);
    }
    let mut bounds: Vec<_> =
        std::iter::successors(Some(levels.len()), |&end| (end > 0).then(|| best[end].1)).collect();
    bounds.reverse();
    bounds
}

/// Steps beyond the threshold and beyond chance, given that `tests` places are looked at in all.
pub fn shifts(
    runs: &[Vec<TrialValue>],
    scale: ValueScale,
    threshold: Threshold,
    drift: f64,
    tests: usize,
) -> Vec<Shift> {
    let neighbours: Vec<_> =
        runs.array_windows().filter_map(|[one, next]| Difference::between(one, next, scale, drift)).collect();
    let median =
        |of: fn(&Difference) -> f64| Data::new(neighbours.iter().map(of).collect::<Vec<_>>()).median();
    let levels: Vec<f64> = runs.iter().map(|run| run.iter().map(|sample| sample.level).mean()).collect();
    // The least jump that chance does not explain, given a standard deviation and how well that is known.
    let beyond_chance =
        |scatter: f64, freedom: f64| scatter * t_quantile(1.0 - RISK / 2.0 / tests as f64, freedom);
    let mut jump = match neighbours.len() {
        0 if runs.len() < RUNS_TO_SEE_SCATTER => return Vec::new(),
        0 => 0.0,
        _ => {
            let trials: usize = runs.iter().map(Vec::len).sum();
            beyond_chance(median(|difference| difference.standard_error) / 2f64.sqrt(), trials as f64 / 2.0)
        }
    };
    if runs.len() >= RUNS_TO_SEE_SCATTER {
        let gaps: Vec<f64> = levels.array_windows().map(|[one, next]| (next - one).abs()).collect();
        let freedom = FREEDOM_OF_A_GAP * gaps.len() as f64;
        jump = jump.max(beyond_chance(Data::new(gaps).median() / MEDIAN_GAP, freedom));
    }
    let penalty = jump.powi(2);
    stretches(&levels, penalty)
        .array_windows()
        .map(|&[from, at, to]| Shift { at, before: levels[from..at].mean(), after: levels[at..to].mean() })
        .filter(|shift| (shift.after - shift.before).abs() > scale.margin(threshold, shift.before))
        .collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use statrs::distribution::{ContinuousCDF, Normal};

    use super::*;

    fn steps_in(means: &[f64]) -> Vec<usize> {
        let run = |mean: &f64| {
            [-0.5, 0.0, 0.5].map(|offset| TrialValue { level: mean + offset, seed: None }).to_vec()
        };
        let runs: Vec<_> = means.iter().map(run).collect();
        let threshold = Threshold { relative: 0.03, floor: 0.0 };
        shifts(&runs, ValueScale::Linear, threshold, 0.005, means.len())
            .iter()
            .map(|shift| shift.at)
            .collect()
    }

    #[test]
    fn steps_are_found_at_the_run_where_they_happen() {
        assert_eq!(steps_in(&[100.0, 100.4, 95.0]), [2]);
        assert_eq!(steps_in(&[100.0, 100.6, 99.5, 95.0, 95.4, 94.7, 100.2, 99.9, 100.0]), [3, 6]);
    }

    #[test]
    fn runs_that_scatter_far_more_than_their_trials_rarely_show_a_step() {
        let (mut random, normal) = (rand_pcg::Pcg64Mcg::seed_from_u64(1), Normal::new(100.0, 10.0).unwrap());
        for runs in [6, 7, 10, 30] {
            let has_step = |_: &u32| {
                let means: Vec<f64> =
                    (0..runs).map(|_| normal.inverse_cdf(random.random_range(1e-9..1.0))).collect();
                !steps_in(&means).is_empty()
            };
            let alarms = (0..1000).filter(has_step).count();
            assert!(alarms <= 50, "{alarms} of 1000 histories of {runs} runs");
        }
    }

    #[test]
    fn scatter_and_small_changes_are_no_steps() {
        assert_eq!(steps_in(&[100.0, 104.0, 99.0, 103.0, 98.0, 102.0, 97.0, 103.0]), [0; 0]);
        assert_eq!(steps_in(&[100.0, 100.0, 100.0, 98.0, 98.0, 98.0]), [0; 0]);
        assert_eq!(steps_in(&[100.0]), [0; 0]);
    }
}
