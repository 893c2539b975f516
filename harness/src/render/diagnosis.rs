//! What `inspect` prints.

use std::io;

use crate::analyse::{Diagnosis, Inspection};
use crate::predict::recorded::LimitGain;
use crate::terminal::{self, figure, percent};

impl Diagnosis {
    /// The evidence as names and values; what is unknown is left out.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let seen = &self.evidence;
        let units = seen.units.as_ref();
        let of_limit =
            |used: f64| seen.limit_cores.map(|limit| format!(" ({} of the limit)", percent(used / limit)));
        let burst = seen.burst_ms.filter(|&burst| burst > 0.0).map(|burst| format!(", burst {burst} ms"));
        let version = seen.cgroup_version.map(|version| format!(" (cgroup v{version})"));
        let each =
            seen.throttled_ms_each().map(|each| format!("; {} ms for each throttled period", figure(each)));
        let counts = seen.nr_throttled.zip(seen.nr_periods).map(|(some, all)| format!(" ({some} of {all})"));
        let by_ancestors = seen
            .ancestor_throttled_seconds
            .zip(seen.throttled_seconds)
            .filter(|&(theirs, all)| theirs > 0.01 * all);
        let facts = [
            (
                "Group",
                seen.group.as_ref().map(|path| format!("{}{}", path.display(), version.unwrap_or_default())),
            ),
            (
                "Limit",
                seen.limit_cores.map(|limit| {
                    format!("{limit} cores, period {} ms{}", seen.period_ms, burst.unwrap_or_default())
                }),
            ),
            (
                "Set on",
                seen.limiting_group
                    .as_ref()
                    .filter(|&limiting| Some(limiting) != seen.group.as_ref())
                    .map(|path| path.display().to_string()),
            ),
            ("CPUs", seen.cpus.map(|cpus| cpus.to_string())),
            ("Stretch", seen.stretch.clone()),
            (
                "Over",
                seen.seconds.map(|seconds| {
                    format!("{} s{}", figure(seconds), if seen.timed { "" } else { " of counted periods" })
                }),
            ),
            (
                "CPU used",
                seen.cpu_cores
                    .map(|used| format!("{} cores{}", figure(used), of_limit(used).unwrap_or_default())),
            ),
            (
                "Throttled periods",
                seen.throttled_periods.map(|share| percent(share) + &counts.unwrap_or_default()),
            ),
            (
                "Throttled time",
                seen.throttled_time.map(|time| {
                    format!("{} s/s, summed over CPUs{}", figure(time), each.unwrap_or_default())
                }),
            ),
            (
                "By quotas above",
                by_ancestors.map(|(theirs, all)| format!("{} of the throttled time", percent(theirs / all))),
            ),
            ("Other waiting", self.other_wait.map(|wait| format!("{} s/s", figure(wait)))),
            ("Node idle", seen.node_idle.map(percent)),
            ("Time lost", self.time_lost.map(|lost| format!("{} of the CPU time wanted", percent(lost)))),
            ("Stall", self.stall_ms.map(|stall| format!("about {} ms in a throttled period", figure(stall)))),
            ("Pressure, some", seen.pressure_some.map(percent)),
            ("Pressure, full", seen.pressure_full.map(percent)),
            ("Processes", units.map(|units| format!("{} busy of {}", units.busy_processes, units.processes))),
            ("Threads", units.map(|units| format!("{} busy of {}", units.busy_threads, units.threads))),
            (
                "Running at once",
                units.zip(seen.cpus).map(|(units, cpus)| {
                    format!(
                        "{:.1} of {cpus} CPUs; {:.1} in one process (peaks over 20 ms)",
                        units.peak_cores, units.peak_process_cores
                    )
                }),
            ),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn answer(matters: Option<bool>) -> &'static str {
    match matters {
        Some(true) => "yes",
        Some(false) => "no",
        None => "cannot tell",
    }
}

/// One row for each group or stretch.
fn print_rows<'a>(heading: &str, rows: impl Iterator<Item = (String, &'a Diagnosis)>) -> io::Result<()> {
    let mut table =
        terminal::table([heading, "Seconds", "Cores", "Throttled periods", "Time lost", "Matters"]);
    for (name, row) in rows {
        let seen = &row.evidence;
        let figures = [
            seen.seconds.map(figure),
            seen.cpu_cores.map(figure),
            seen.throttled_periods.map(percent),
            row.time_lost.map(percent),
        ];
        let figures = figures.map(|figure| figure.unwrap_or_else(|| "?".into()));
        table.add_row([name].into_iter().chain(figures).chain([answer(row.matters).into()]));
    }
    terminal::print(table)
}

fn group_name(diagnosis: &Diagnosis) -> String {
    diagnosis.evidence.group.as_ref().map_or_else(|| "unnamed".into(), |name| name.display().to_string())
}

fn print_gains(gains: &[LimitGain]) -> io::Result<()> {
    let Some(first) = gains.first() else { return Ok(()) };
    let what = match first.added_delay_p99_ms {
        Some(_) => "Delay that it adds at the p99, ms",
        None => "Throughput at most, times (it never caught up)",
    };
    let limits = gains.iter().map(|gain| format!("{:.0}m", gain.limit_cores * 1e3));
    let mut table =
        terminal::table(["Predicted from this watch, at limit".to_owned()].into_iter().chain(limits));
    let figures =
        gains.iter().map(|gain| gain.added_delay_p99_ms.or(gain.most_throughput).map_or_default(figure));
    table.add_row([what.to_owned()].into_iter().chain(figures));
    terminal::print(format_args!("\n{table}"))
}

pub fn print(inspection: &Inspection) -> io::Result<()> {
    if !inspection.groups.is_empty() {
        print_rows("Group", inspection.groups.iter().map(|group| (group_name(&group.whole), &group.whole)))?;
    }
    let groups = if inspection.groups.is_empty() {
        std::slice::from_ref(&inspection.worst)
    } else {
        &inspection.groups
    };
    for group in groups.iter().filter(|group| !group.stretches.is_empty()) {
        let heading = if groups.len() > 1 { group_name(&group.whole) } else { "Stretch".into() };
        print_rows(
            &heading,
            group.stretches.iter().map(|row| (row.evidence.stretch.clone().unwrap_or_default(), row)),
        )?;
    }
    let diagnosis = &inspection.worst.whole;
    terminal::print(
        terminal::table(["Evidence", ""])
            .add_rows(diagnosis.facts().into_iter().map(|(name, value)| [name.into(), value])),
    )?;
    terminal::print(format_args!("Matters: {}", answer(diagnosis.matters)))?;
    match diagnosis.cause {
        Some(cause) => terminal::print(format_args!("Cause:   {}. {}", cause.wording(), diagnosis.finding))?,
        None => terminal::print(format_args!("Why:     {}", diagnosis.finding))?,
    }
    terminal::print(format_args!("Remedy:  {}", diagnosis.remedy))?;
    diagnosis.caveats.iter().try_for_each(|caveat| terminal::print(format_args!("Note:    {caveat}")))?;
    print_gains(&inspection.predicted)
}
