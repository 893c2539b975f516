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

/// Whether half the interval is within `relative` of the mean, and was so one trial earlier too.
/// Stopping at the first narrow interval would favour samples whose spread is small by luck.
pub fn precise_enough(values: &[f64], relative: f64) -> bool {
    let narrow = |values: &[f64]| {
        let estimate = Estimate::of(values);
        estimate
            .and_then(|e| e.interval.map(|(_, high)| high - e.mean <= relative * e.mean.abs()))
            .unwrap_or(false)
    };
    values.len() >= 5 && narrow(values) && narrow(&values[..values.len() - 1])
}

/// A mean of what is left when the extremes are set aside, with Tukey and McLaughlin's standard error.
#[derive(Clone, Copy, Debug)]
pub struct TrimmedMean {
    pub mean: f64,
    pub standard_error: f64,
    pub freedom: f64,
}

impl TrimmedMean {
    /// How many of so many values to set aside at each end: up to a fifth, and none of the first few.
    pub fn usual_trim(count: usize) -> usize {
        count.saturating_sub(2) / 5
    }

    /// `None` unless two values are left.
    pub fn of(mut values: Vec<f64>, trim: usize) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let kept = values.get(trim..values.len().checked_sub(trim)?).filter(|kept| kept.len() > 1)?;
        let winsorised = values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
        let (squares, count) = (winsorised.variance() * (values.len() - 1) as f64, kept.len() as f64);
        let standard_error = (squares.max(0.0) / (count * (count - 1.0))).sqrt();
        Some(Self { mean: kept.mean(), standard_error, freedom: count - 1.0 })
    }
}

/// An occasion on which a run in pairs is judged. Each is a chance to be wrong, so they share the risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// At one of the counts of [`next_look`]; the run stops if the verdict is plain.
    Early,
    /// At the end of the budget.
    Last,
}

const EARLY_LOOKS: usize = 30;

impl Look {
    /// Its share of a risk: all the early looks have 60% between them, and the last has the rest.
    pub fn share(self) -> f64 {
        match self {
            Self::Early => 0.6 / EARLY_LOOKS as f64,
            Self::Last => 0.4,
        }
    }
}

/// The first of 4, 5, 6, 7, 8, 10, 12, 15... that is at least `pairs`.
pub fn next_look(pairs: usize) -> Option<usize> {
    let looks = std::iter::successors(Some(4), |&look: &usize| Some(look + look / 4));
    looks.take(EARLY_LOOKS).find(|&look| look >= pairs)
}

/// Seven significant digits: finer than any measurement, and short to read.
pub fn rounded(value: f64) -> f64 {
    if value.fract() == 0.0 { value } else { format!("{value:.6e}").parse().unwrap_or(value) }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn intervals_stay_honest_under_the_stopping_rule() {
        let (mut random, normal) =
            (rand_pcg::Pcg64Mcg::seed_from_u64(1), statrs::distribution::Normal::standard());
        for spread in [0.002, 0.007, 0.012, 0.02] {
            let covers = |_: &u32| {
                let mut values = Vec::new();
                while !precise_enough(&values, 0.01) {
                    values.push(1.0 + spread * normal.inverse_cdf(random.random_range(1e-9..1.0)));
                }
                Estimate::of(&values).unwrap().interval.is_some_and(|(low, high)| (low..=high).contains(&1.0))
            };
            let covered = (0..1000).filter(covers).count();
            assert!(covered >= 900, "{covered} of 1000 at a spread of {spread}");
        }
    }

    #[test]
    fn a_trimmed_mean_is_not_moved_by_its_extremes() {
        // Winsorised, they are 2, 2, 3, 4, 5, 6, 6, whose squares about 4 sum to 18; five are kept.
        let found = TrimmedMean::of(vec![900.0, 2.0, 3.0, 4.0, 5.0, 6.0, -70.0], 1).unwrap();
        assert_eq!((found.mean, found.freedom), (4.0, 4.0));
        assert!((found.standard_error - (18.0f64 / 20.0).sqrt()).abs() < 1e-12);
        assert!(TrimmedMean::of(vec![1.0, 2.0, 3.0], 1).is_none());
    }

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
