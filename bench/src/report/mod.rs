//! Collects the results of a run, and shows them as a table and as a chart.

pub mod chart;
mod results;
pub mod rows;
pub mod table;

pub use self::results::{Results, median};
