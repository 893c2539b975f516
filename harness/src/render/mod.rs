//! From results to what people and other programs read: charts, the page, tables and exports.

pub mod chart;
pub mod comparison;
pub mod diagnosis;
pub mod export;
pub mod history;
mod latex;
pub mod outcome;
pub mod report;
pub mod sizing;
pub mod summary_csv;
