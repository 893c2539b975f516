//! A results folder: its raw data, and the summary and verdicts that follow from it.

pub mod cells;
mod integrity;
mod manifest;
pub mod merge;
pub mod store;
mod summary;
pub mod timeline;
mod trial;
mod trials_csv;
mod verdicts;

use std::path::PathBuf;

pub use manifest::{Calibration, FORMAT_VERSION, Host, Interpreter, Manifest, Precision, Shard, Slot};
pub use summary::{Figures, PointSummary, Summary};
pub use timeline::Timeline;
pub use trial::{Detail, Prediction, QUANTILES, Reading, Status, Trial, TrialDetail};
pub use verdicts::Finding;

/// The raw data of one results folder.
#[derive(Clone, Debug)]
pub struct Run {
    pub dir: PathBuf,
    pub manifest: Manifest,
    pub trials: Vec<Trial>,
    pub details: Vec<TrialDetail>,
    pub predictions: Vec<Prediction>,
    pub timelines: Vec<Timeline>,
}

impl Run {
    pub fn empty(dir: PathBuf, manifest: Manifest) -> Self {
        Self {
            dir,
            manifest,
            trials: Vec::new(),
            details: Vec::new(),
            predictions: Vec::new(),
            timelines: Vec::new(),
        }
    }
}
