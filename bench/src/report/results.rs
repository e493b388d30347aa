//! The values that a run has measured, and how several runs are combined.

use itertools::Itertools;

use super::rows::Row;

/// Rows and columns keep the order in which they got their first value.
#[derive(Default)]
pub struct Results(Vec<(&'static Row, String, f64)>);

impl Results {
    pub fn add(&mut self, column: impl ToString, row: &'static Row, value: f64) {
        eprintln!("{:>10}: {}: {}", column.to_string(), row.name, rounded(value));
        self.0.push((row, column.to_string(), value));
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &'static Row> {
        self.0.iter().map(|(row, ..)| *row).unique_by(|row| row.name)
    }

    pub(super) fn columns(&self) -> Vec<&str> {
        self.0.iter().map(|(_, column, _)| column.as_str()).unique().collect()
    }

    /// Returns the median of the runs, or the worst run for a row that counts failures.
    pub(super) fn value(&self, row: &Row, column: &str) -> Option<f64> {
        let cell = self.0.iter().filter(|(other, name, _)| other.name == row.name && name == column);
        let values = cell.map(|(.., value)| *value).collect_vec();
        if row.counts_failures() { values.into_iter().reduce(f64::max) } else { median(values) }
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let (lower, upper) = (values.get(values.len().checked_sub(1)? / 2)?, values[values.len() / 2]);
    Some(lower.midpoint(upper))
}

/// Rounds to three digits or to a whole number, with thousands separators.
pub(super) fn rounded(value: f64) -> String {
    match value {
        _ if value.fract() == 0.0 && value < 1000.0 => value.to_string(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}").as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(","),
    }
}
