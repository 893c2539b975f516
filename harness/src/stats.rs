//! Means and intervals. The trial is the unit, since samples within one are correlated.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// The 95% interval; one trial gives none.
    pub interval: Option<(f64, f64)>,
    pub trials: usize,
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let trials = values.len();
        let mean = (trials > 0).then(|| values.mean())?;
        let interval = (trials > 1).then(|| {
            let half = t_quantile(0.975, (trials - 1) as f64) * values.std_dev() / (trials as f64).sqrt();
            (mean - half, mean + half)
        });
        Some(Self { mean, interval, trials })
    }

    /// Cuts the interval to the values that the quantity can take.
    pub fn within(self, floor: f64, ceiling: f64) -> Self {
        let interval = self.interval.map(|(low, high)| (low.max(floor), high.min(ceiling.max(self.mean))));
        Self { interval, ..self }
    }
}

pub fn t_quantile(probability: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::INFINITY, |t| t.inverse_cdf(probability))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interval_matches_the_t_table() {
        // Mean 3, standard error 0.7071, and t(0.975, 4) = 2.776.
        let (low, high) = Estimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap().interval.unwrap();
        assert!((low - 1.0368).abs() < 1e-3 && (high - 4.9632).abs() < 1e-3);
    }

    #[test]
    fn one_trial_has_no_interval_and_none_has_no_estimate() {
        assert_eq!(Estimate::of(&[7.0]).unwrap().interval, None);
        assert_eq!(Estimate::of(&[]), None);
    }
}
