//! From a group's snapshots to evidence for the time between them, checked against itself.

use std::time::Duration;

use throttlelab_cgroup::Counters;

use super::series::{SavedReading, SavedSeries};
use super::stated::Stated;
use crate::exit::BadInput;
use crate::terminal::figure;
use crate::watch::{Evidence, GroupEvidence};

const DEFAULT_PERIOD: Duration = Duration::from_millis(100);
/// Counters are not read at one instant, and CPUs overrun their share until the next tick.
const MARGIN: f64 = 1.1;
const SLACK_SECONDS: f64 = 0.5;

pub fn evidence(series: &SavedSeries, stated: &Stated) -> Result<GroupEvidence, BadInput> {
    let readings = totals(&series.readings)?;
    let between = |from: &SavedReading, to: &SavedReading, span: Option<Duration>, name: String| {
        let clocked = to.taken.zip(from.taken).and_then(|(to, from)| to.checked_sub(from));
        let elapsed = span.or(clocked).filter(|elapsed| !elapsed.is_zero());
        stretch(series, stated, &to.counters().since(&from.counters()), elapsed, name)
    };
    let (first, last) = (&readings[0], &readings[readings.len() - 1]);
    let is_life = readings.len() == 1 || series.life_comes_first;
    let whole = if is_life {
        stretch(series, stated, &last.counters(), stated.span, "the group's life".into())?
    } else if last.is_growth {
        between(first, last, stated.span, "the growth given".into())?
    } else {
        between(first, last, stated.span, format!("snapshots 1 to {}", readings.len()))?
    };
    let mut stretches = Vec::new();
    if is_life || readings.len() > 2 {
        for (index, [first, last]) in readings.array_windows().enumerate() {
            stretches.push(between(first, last, None, format!("snapshots {} to {}", index + 1, index + 2))?);
        }
    }
    Ok(GroupEvidence { whole, stretches })
}

/// The readings as totals that never fall. Growth is added to the reading before it, or to zeros.
fn totals(readings: &[SavedReading]) -> Result<Vec<SavedReading>, BadInput> {
    let mut totals: Vec<SavedReading> = Vec::new();
    for reading in readings {
        let mut total = reading.clone();
        if reading.is_growth && totals.is_empty() {
            totals.push(SavedReading {
                values: reading.values.keys().map(|&name| (name, 0)).collect(),
                ..reading.clone()
            });
        }
        if let Some(before) = totals.last() {
            if reading.is_growth {
                let sum = |(name, growth)| Some((name, before.values.get(&name)? + growth));
                total.values = total.values.into_iter().filter_map(sum).collect();
            }
            if total
                .values
                .iter()
                .any(|(name, value)| before.values.get(name).is_some_and(|earlier| earlier > value))
            {
                return Err(BadInput::at(
                    &reading.place,
                    "the counters fall here, so this is another group, a restart or an earlier time. Give the \
                     earlier snapshot first, and put a line such as `==> NAME/cpu.stat <==` above each group's",
                ));
            }
        }
        totals.push(total);
    }
    Ok(totals)
}

fn stretch(
    series: &SavedSeries,
    stated: &Stated,
    grown: &Counters,
    elapsed: Option<Duration>,
    name: String,
) -> Result<Evidence, BadInput> {
    let period = series.period_us.map(Duration::from_micros).or(stated.period).unwrap_or(DEFAULT_PERIOD);
    let saved_limit = series.quota_us.map(|quota| quota as f64 / (period.as_nanos() as f64 / 1e3));
    let stated_limit = stated.limit.map(|limit| limit.cores);
    let mut seen = Evidence {
        group: if series.name.is_empty() { None } else { Some(series.name.clone().into()) },
        limit_cores: saved_limit.or(stated_limit),
        burst_ms: series.burst_us.map(|burst| burst as f64 / 1e3),
        cpus: series.cpus,
        stretch: Some(name),
        ..Evidence::of(grown, elapsed, period)
    };
    if let Some(limit) = stated.limit {
        limit.check(series.cpus, usage_is_too_low(&seen, limit.cores))?;
    }
    seen.contradiction = match saved_limit.zip(stated_limit) {
        _ if series.limit_changed => Some("The limit changes within these counters.".into()),
        Some((saved, stated)) if (saved - stated).abs() > 0.01 * saved => {
            Some(format!("--limit says {stated} cores, and the saved quota says {saved}."))
        }
        _ => contradiction(&seen),
    };
    if seen.contradiction.is_some() {
        (seen.cpu_cores, seen.cpu_seconds) = (None, None);
        seen.throttled_periods.take_if(|share| *share > 1.0);
    }
    Ok(seen)
}

/// A period is throttled only once its quota is spent.
fn usage_is_too_low(seen: &Evidence, limit: f64) -> bool {
    let spent = seen.nr_throttled.unwrap_or(0).saturating_sub(1) as f64 * limit * seen.period_ms / 1e3;
    seen.cpu_seconds.is_some_and(|used| used < spent / 2.0)
}

fn contradiction(seen: &Evidence) -> Option<String> {
    let periods = seen.nr_periods?;
    if let Some(throttled) = seen.nr_throttled.filter(|&throttled| throttled > periods) {
        return Some(format!("nr_throttled ({throttled}) cannot exceed nr_periods ({periods})."));
    }
    let counted = periods as f64 * seen.period_ms / 1e3;
    let at_most = |cores: f64| MARGIN * cores * (counted + 2.0 * seen.period_ms / 1e3) + SLACK_SECONDS;
    if let Some(seconds) = seen.seconds
        && counted > 1.5 * seconds + SLACK_SECONDS
    {
        return Some(format!(
            "{periods} periods of {} ms do not fit in {} s.",
            seen.period_ms,
            figure(seconds)
        ));
    }
    if let Some((used, limit)) = seen.cpu_seconds.zip(seen.limit_cores) {
        if used > at_most(limit) {
            return Some(format!(
                "A usage of {} s cannot be right for {} s at a limit of {limit}: it is from before the limit was \
                 set, or the limit is another. Two snapshots, taken now, leave the past out.",
                figure(used),
                figure(counted)
            ));
        }
        if usage_is_too_low(seen, limit) {
            return Some(format!(
                "A usage of {} s is too little to be throttled so often at a limit of {limit}: the limit was \
                 lower then, or the kernel is older than 5.4 and lets quota expire.",
                figure(used)
            ));
        }
    }
    let own_stalls = seen.throttled_seconds.unwrap_or(0.0) - seen.ancestor_throttled_seconds.unwrap_or(0.0);
    let cpus = seen.cpus?;
    // Without periods there is no limit, and nothing to hold the usage against.
    if periods > 0 && own_stalls + seen.cpu_seconds.unwrap_or(0.0) > at_most(cpus as f64) {
        return Some(format!(
            "{cpus} CPUs cannot have run and stalled for so long in {} s.",
            figure(counted)
        ));
    }
    None
}
