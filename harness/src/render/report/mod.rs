//! From results folders to `plots/` and `report.html`. All of it is a pure function of the raw data.

mod charts;
pub mod claims;
pub mod destination;
mod details;
mod facts;
mod html;
mod layout;
mod overview;
mod pairs;
mod parity;
mod quantity;
mod sweep;
mod table;
pub mod table_files;
mod table_latex;
mod trace;
mod words;

use std::path::{Path, PathBuf};

use anyhow::Result;
use charts::Chart;
use rayon::prelude::*;
pub use sweep::Source;
use sweep::Sweep;
pub use words::regimes;

use crate::analyse::Summary;
use crate::parse::ChartChoice;
use crate::render::chart::{Format, Width};
use crate::render::latex;
use crate::store::{Outputs, Run};
use crate::terminal;

pub const PAGE: &str = "report.html";
pub const PLOTS: &str = "plots";
const PARITY: &str = "parity";

/// Which files go into `plots/`. The page holds every chart in any format and width.
#[derive(Clone, Debug)]
pub struct Files {
    pub formats: Vec<Format>,
    pub widths: Vec<Width>,
    pub traces: bool,
    /// The experiments to draw; with none named, all.
    pub only: Vec<String>,
    /// Charts without title, notes and errors, each with a caption beside it.
    pub paper: bool,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            formats: Format::ALL.into(),
            widths: vec![Width::Two, Width::One],
            traces: true,
            only: Vec::new(),
            paper: false,
        }
    }
}

impl Files {
    /// The page is of the whole run as it is usually drawn, so anything else must not replace it.
    pub fn has_page(&self) -> bool {
        self.only.is_empty() && !self.paper
    }

    pub fn includes(&self, experiment: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == experiment)
    }
}

fn chart_files(chart: &Chart, width: Width, files: &Files) -> Result<Outputs> {
    let (stem, drawing) = chart.at(width);
    let stem = Path::new(PLOTS).join(stem);
    let mut outputs = drawing.files(&stem, &files.formats)?;
    if files.paper {
        let caption = format!("{} {}", drawing.caption, chart.method);
        outputs.add(stem.with_added_extension("txt"), format!("{}\n", caption.trim_end()));
        outputs
            .add(stem.with_added_extension("tex"), latex::with_macros(&latex::caption(caption.trim_end())));
    }
    Ok(outputs)
}

fn warn_of_height(charts: &[Chart], wanted_pt: f64, files: &Files) {
    for (stem, drawing) in charts.iter().flat_map(|chart| files.widths.iter().map(|&width| chart.at(width))) {
        if drawing.height > wanted_pt {
            terminal::note(format_args!(
                "warning: {stem} needs a `height` of {}pt, and has that; fewer `metrics` take less",
                drawing.height
            ));
        }
    }
}

/// Writes `plots/` and `report.html` into the run's folder.
pub fn write(run: &Run, summary: &Summary) -> Result<()> {
    of(&[Source::judged(String::new(), run, summary)?], &Files::default())?.write(&run.dir)
}

/// Reports on one run, or on several laid over each other.
pub fn of(sources: &[Source], files: &Files) -> Result<Outputs> {
    let mut sweeps = Sweep::all(sources);
    sweeps.retain(|sweep| files.includes(&sweep.experiment.name));
    let drawn = |sweep: &Sweep| charts::of(sweep, &charts::layout(&sweep.experiment.chart, files.paper));
    let charts: Vec<_> = sweeps.par_iter().map(drawn).collect();
    for (sweep, charts) in sweeps.iter().zip(&charts) {
        if let Some(wanted_pt) = sweep.experiment.chart.height_pt {
            warn_of_height(charts, wanted_pt, files);
        }
    }
    let parity = parity::figure(sources, &sweeps).filter(|_| files.only.is_empty()).map(|figure| {
        let font = sweeps[0].experiment.chart.font.clone();
        let layout = charts::layout(&ChartChoice { font, ..ChartChoice::default() }, files.paper);
        Chart::new(PARITY.into(), &layout, words::machines(sources), |layout| figure.draw(layout))
    });

    let all = charts.iter().flatten().chain(&parity);
    let wanted: Vec<_> =
        all.flat_map(|chart| files.widths.iter().map(move |&width| (chart, width))).collect();
    let written = wanted.par_iter().with_max_len(1).map(|&(chart, width)| chart_files(chart, width, files));
    let mut outputs = Outputs::from_iter(written.collect::<Result<Vec<_>>>()?);
    if files.traces {
        for (stem, _, timeline) in sweeps.iter().flat_map(charts::timelines) {
            let path = Path::new(PLOTS).join(format!("{stem}.trace.json"));
            outputs.add(path, serde_json::to_vec(&trace::of(timeline))?);
        }
    }
    if files.has_page() {
        outputs.add(PAGE, html::page(sources, &sweeps, &charts, parity.as_ref())?);
    }
    Ok(outputs)
}

/// Each experiment's name, and a few sentences on what it found.
pub fn found(source: &Source) -> Vec<(String, String)> {
    let sweeps = Sweep::all(std::slice::from_ref(source));
    sweeps.iter().map(|sweep| (sweep.experiment.name.clone(), words::found(sweep))).collect()
}
