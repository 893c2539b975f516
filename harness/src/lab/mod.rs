//! Real trials. The supervisor stays outside every group, sleeps through the window, and ends each
//! trial from outside.

pub mod calibration;
mod crew;
pub mod interpreter;
mod meter;
mod program;
mod signals;
mod trial;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use throttlelab_cgroup::Site;

use crate::experiment::{Runtime, Setup};
use crate::metric::Metrics;
use crate::observed;
use crate::results::{Calibration, Detail, Reading};
pub use signals::Signals;
pub use trial::limits;

pub type Readings = BTreeMap<Reading, f64>;

pub struct Lab {
    pub site: Site,
    pub signals: Signals,
}

#[derive(Default)]
pub struct Measurement {
    pub metrics: Metrics,
    pub detail: Detail,
    pub readings: Readings,
    /// Why the readings cannot be trusted, if the host was busy.
    pub disturbance: Option<String>,
    /// Why a user's program gave no numbers.
    pub failure: Option<String>,
}

impl Lab {
    pub fn open(parent: Option<&Path>) -> Result<Self> {
        let site = crate::site::open(parent)?;
        // Each worker process takes three descriptors.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most.min(8192), most)?;
        Ok(Self { site, signals: Signals::catch()? })
    }

    /// One trial. The output of a user's program that fails is kept in `log`.
    pub fn measure(&self, setup: &Setup, calibration: &Calibration, log: &Path) -> Result<Measurement> {
        if let Runtime::Program(program) = &setup.runtime {
            return self.run_program(setup, program, calibration, log);
        }
        let (observation, span) = self.observe(setup, calibration)?;
        let (metrics, detail) = observed::figures(&setup.scenario, &observation);
        Ok(Measurement {
            metrics,
            detail,
            disturbance: span.disturbance,
            readings: span.readings,
            failure: None,
        })
    }
}
