//! The `throttlelab` program as a library, for its tests and benchmarks. It is no stable interface.

pub mod campaign;
pub mod chart;
pub mod commands;
pub mod compare;
pub mod exit;
pub mod experiment;
pub mod export;
pub mod host;
pub mod inspect;
pub mod lab;
pub mod metric;
pub mod observed;
pub mod prediction;
pub mod report;
pub mod results;
pub mod site;
pub mod sizing;
pub mod stats;
pub mod terminal;
pub mod timeline;
