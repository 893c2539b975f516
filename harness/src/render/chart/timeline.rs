//! The timeline: a lane for each thread, measured above and simulated below.

use std::collections::BTreeSet;

use plotters::style::RGBColor;

use super::canvas::{Align, Area, Canvas, Pen};
use super::legend::{LegendEntry, Symbol};
use super::page::{self, Page};
use super::scale::Scale;
use super::style::{HEADING, INK, SMALL, WHITE};
use super::{Drawing, Layout, Width, axes};
use crate::store::timeline::{Lane, State, Timeline, Track};

/// Running is dark and tall; every kind of waiting is lighter or thinner, so greyscale keeps them apart.
const CPUS: [RGBColor; 4] = [
    RGBColor(0x06, 0x26, 0x4d),
    RGBColor(0x2b, 0x83, 0xc4),
    RGBColor(0x00, 0x6b, 0x54),
    RGBColor(0x9c, 0x84, 0xd4),
];
const BOUNDARY: Pen = Pen::solid(INK, 0.7).dashed(3.0, 2.0);
/// The names of lanes any closer than this would touch.
const LEAST_PITCH: f64 = 8.5;
const LOCK_HEIGHT: f64 = 1.5;
/// No span is drawn narrower than this, and spans closer than this are drawn as one.
const FINEST: f64 = 0.4;

/// The states other than running, with their name, colour and share of a lane's height.
const WAITS: [(State, &str, RGBColor, f64); 4] = [
    (State::Blocked, "blocked", RGBColor(0xbb, 0xbb, 0xbb), 0.16),
    (State::LockWait, "waiting for the lock", RGBColor(0xcc, 0x79, 0xa7), 0.45),
    (State::Barrier, "at a barrier", RGBColor(0x8f, 0xd3, 0xbf), 0.7),
    (State::Stalled, "stalled", RGBColor(0xf7, 0xc5, 0x6b), 1.0),
];

fn tracks(timeline: &Timeline) -> impl Iterator<Item = (&'static str, &Track)> {
    timeline.measured.iter().map(|track| ("Measured", track)).chain([("Simulated", &timeline.simulated)])
}

fn lanes(timeline: &Timeline) -> impl Iterator<Item = &Lane> {
    tracks(timeline).flat_map(|(_, track)| &track.lanes)
}

fn cpus<'a>(lanes: impl Iterator<Item = &'a Lane>) -> BTreeSet<usize> {
    let states = lanes.flat_map(|lane| &lane.spans).map(|span| span.state);
    states.filter_map(|state| if let State::Running(cpu) = state { Some(cpu) } else { None }).collect()
}

fn cpu_colours(timeline: &Timeline) -> Vec<(usize, RGBColor)> {
    cpus(lanes(timeline)).into_iter().zip(CPUS.into_iter().cycle()).collect()
}

fn legend(timeline: &Timeline) -> Vec<LegendEntry> {
    let swatch = |colour, share: f64, name: String| LegendEntry(Symbol::Swatch(colour, 8.0 * share), name);
    let mut entries: Vec<_> = match cpu_colours(timeline) {
        few if few.len() <= CPUS.len() => few
            .into_iter()
            .map(|(cpu, colour)| swatch(colour, 1.0, format!("running on CPU {cpu}")))
            .collect(),
        _ => vec![swatch(CPUS[0], 1.0, "running (a new shade is another CPU)".into())],
    };
    let occurs = |state| lanes(timeline).flat_map(|lane| &lane.spans).any(|span| span.state == state);
    entries.extend(
        WAITS
            .iter()
            .rev()
            .filter(|wait| occurs(wait.0))
            .map(|&(_, name, colour, share)| swatch(colour, share, name.into())),
    );
    if lanes(timeline).any(|lane| !lane.holds_lock_us.is_empty()) {
        entries.push(LegendEntry(Symbol::Swatch(INK, LOCK_HEIGHT), "holds the lock".into()));
    }
    if tracks(timeline).any(|(_, track)| !track.period_boundaries_us.is_empty()) {
        entries.push(LegendEntry(Symbol::Upright(BOUNDARY), "quota refilled".into()));
    }
    entries
}

/// Spans as stretches across `area` that are wide enough to see. A brief gap between long ones is widened too.
fn stretches(spans: impl Iterator<Item = (u64, u64)>, length_us: u64, area: Area) -> Vec<Area> {
    let at = |us: u64| area.x(us.min(length_us) as f64 / length_us.max(1) as f64);
    let mut stretches: Vec<Area> = Vec::new();
    for (from, to) in spans.filter(|&(from, _)| from < length_us) {
        let (left, right) = (at(from), at(to).max(at(from) + FINEST));
        match stretches.last_mut() {
            Some(last) if left - last.right < FINEST && last.width().min(right - left) > 8.0 * FINEST => {
                stretches.push(Area { left: left + FINEST * 1.5, right, ..area });
            }
            Some(last) if left - last.right < FINEST / 2.0 => last.right = right,
            _ => stretches.push(Area { left, right, ..area }),
        }
    }
    stretches
}

fn draw_track(canvas: &Canvas, timeline: &Timeline, track: &Track, area: Area, stretch: f64) -> Area {
    let pitch = ((170.0 / track.lanes.len() as f64).clamp(10.0, 17.0) * stretch).max(LEAST_PITCH);
    let area = Area { bottom: area.top + pitch * track.lanes.len() as f64 + 2.0, ..area };
    if canvas.is_blind() {
        return area;
    }
    let half = (pitch - 4.0) / 2.0;
    let middles = || {
        track.lanes.iter().zip((0..).map(|index| area.top + (f64::from(index) + 1.0) * pitch - half - 0.5))
    };
    let bars = |state: State, share: f64| {
        middles().flat_map(move |(lane, y)| {
            let spans =
                lane.spans.iter().filter(|span| span.state == state).map(|span| (span.from_us, span.to_us));
            stretches(
                spans,
                timeline.length_us,
                Area { top: y - half * share, bottom: y + half * share, ..area },
            )
        })
    };
    for (state, _, colour, share) in WAITS {
        bars(state, share).for_each(|bar| canvas.fill(bar, colour));
    }
    let colours = cpu_colours(timeline);
    for &(cpu, colour) in &colours {
        bars(State::Running(cpu), 1.0).for_each(|bar| canvas.fill(bar, colour));
    }
    for (lane, y) in middles() {
        let above = Area { top: y - half - 0.6 - LOCK_HEIGHT, bottom: y - half - 0.6, ..area };
        for bar in stretches(lane.holds_lock_us.iter().copied(), timeline.length_us, above) {
            canvas.fill(bar, INK);
        }
    }

    let boundaries = track.period_boundaries_us.iter().filter(|&&us| us <= timeline.length_us);
    let boundaries: Vec<_> =
        boundaries.map(|&us| area.x(us as f64 / timeline.length_us.max(1) as f64)).collect();
    let named = colours.iter().map(|&(cpu, _)| (State::Running(cpu), format!("CPU {cpu}"), WHITE));
    let named = if half >= 4.0 {
        named.chain([(State::Stalled, "stalled".into(), INK)]).collect()
    } else {
        Vec::new()
    };
    for (state, name, ink) in named {
        for bar in bars(state, 1.0).filter(|bar| bar.width() > SMALL.width(&name) + 4.0) {
            let others = colours.iter().filter(|&&(cpu, _)| State::Running(cpu) != state);
            let label = Area::around(bar.centre(), SMALL.width(&name) / 2.0 + 1.0, 1.0);
            let is_covered =
                others.flat_map(|&(cpu, _)| bars(State::Running(cpu), 1.0)).any(|other| other.meets(label));
            if !is_covered && !boundaries.iter().any(|x| (label.left..label.right).contains(x)) {
                canvas.text(&name, bar.centre(), SMALL, ink, Align::Center);
            }
        }
    }
    for (lane, y) in middles() {
        canvas.text(&SMALL.shorten(&lane.name, 70.0), (area.left - 4.0, y), SMALL, INK, Align::Right);
    }
    for x in boundaries {
        canvas.line(&[(x, area.top - 1.0), (x, area.bottom)], BOUNDARY);
    }
    area
}

fn note(timeline: &Timeline) -> String {
    let measured = timeline.measured.as_ref();
    let at_barriers = lanes(timeline).flat_map(|lane| &lane.spans).any(|span| span.state == State::Barrier);
    let sentences = [
        Some(measured.map_or("Simulated only. A stalled thread is throttled, or waiting for a CPU.", |_| {
            "Measured in a trial of its own. A stall is inferred from a gap in the thread's own clock readings: \
             it was throttled, or waiting for a CPU. The other states are observed."
        })),
        measured.filter(|track| !track.period_boundaries_us.is_empty()).map(|_| "So is one refill; the rest follow from the period."),
        at_barriers.then_some("Stalls at a barrier are not told apart."),
        Some("Very short spans are widened to stay visible."),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Whether any thread does more than sleep in it.
pub fn shows_activity(timeline: &Timeline) -> bool {
    lanes(timeline).flat_map(|lane| &lane.spans).any(|span| span.state != State::Blocked)
}

fn draw_tracks(canvas: &Canvas, timeline: &Timeline, width: Width, whole: Area, stretch: f64) -> f64 {
    let left = whole.left + SMALL.widest(lanes(timeline).map(|lane| &lane.name)).min(70.0) + 5.0;
    let time =
        Scale::up_to(timeline.length_us.max(1) as f64 / 1e3, if width == Width::One { 5.0 } else { 10.0 });
    let mut area = Area { left, right: whole.right - 4.0, bottom: whole.top - 6.0, ..whole };
    for (name, track) in tracks(timeline) {
        let heading = match track.lanes.len() {
            shown if shown < track.threads => format!("{name}: {shown} of {} threads", track.threads),
            _ => name.to_owned(),
        };
        let top = canvas.lines(&[heading], (whole.left, area.bottom + 6.0), HEADING, INK, Align::Left);
        area = draw_track(canvas, timeline, track, Area { top: top + 2.0, ..area }, stretch);
        axes::bottom_line(canvas, area, &time);
    }
    axes::bottom(canvas, area, &time, "Time (ms)", whole.right + 2.0)
}

/// Where the height is short, it shows fewer threads, and its headings say so.
pub fn draw(whole: &Timeline, title: &str, subtitle: &str, remarks: &[String], layout: &Layout) -> Drawing {
    let notes = [note(whole)];
    let page = |lanes: usize| {
        let mut timeline = whole.clone();
        for track in timeline.measured.iter_mut().chain([&mut timeline.simulated]) {
            track.lanes.truncate(lanes);
        }
        Page {
            layout,
            title,
            subtitle,
            legend: vec![legend(&timeline)],
            remarks: remarks.into(),
            notes: &notes,
            description: "What each thread does over time".into(),
            body: move |canvas: &Canvas, area, stretch| {
                draw_tracks(canvas, &timeline, layout.width, area, stretch)
            },
        }
    };
    let most = tracks(whole).map(|(_, track)| track.lanes.len()).fold(1, usize::max);
    page::draw_fitting(layout, (1..=most).rev().map(page))
}
