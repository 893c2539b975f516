//! The `throttlelab` program as a library, for its tests and benchmarks. It is no stable interface.

pub mod chart;
pub mod commands;
pub mod compare;
pub mod exit;
pub mod experiment;
pub mod export;
pub mod inspect;
pub mod metric;
pub mod report;
pub mod results;
pub mod site;
pub mod stats;
pub mod terminal;
