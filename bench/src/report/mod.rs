//! The figures of a run, as a table and as a chart.

pub mod chart;
pub mod rows;
pub mod table;

use itertools::Itertools;

use self::rows::Row;

/// Rows and columns come in the order in which they got their first figure.
#[derive(Default)]
pub struct Results(Vec<(&'static Row, String, f64)>);

impl Results {
    pub fn add(&mut self, column: impl ToString, row: &'static Row, value: f64) {
        eprintln!("{:>10}: {}: {}", column.to_string(), row.name, rounded(value));
        self.0.push((row, column.to_string(), value));
    }

    fn rows(&self) -> impl Iterator<Item = &'static Row> {
        self.0.iter().map(|(row, ..)| *row).unique_by(|row| row.name)
    }

    fn columns(&self) -> Vec<&str> {
        self.0.iter().map(|(_, column, _)| column.as_str()).unique().collect()
    }

    /// The median of the runs, or the worst for a row that counts faults.
    fn value(&self, row: &Row, column: &str) -> Option<f64> {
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

/// To three digits or a whole number, with commas between the thousands.
fn rounded(value: f64) -> String {
    match value {
        _ if value.fract() == 0.0 && value < 1000.0 => value.to_string(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}").as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(","),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(row: &'static Row, own: &[f64], etcd: &[f64]) -> Results {
        let mut results = Results::default();
        own.iter().for_each(|&value| results.add("raftconf", row, value));
        etcd.iter().for_each(|&value| results.add("etcd", row, value));
        results
    }

    fn last_line(results: &Results) -> String {
        table::comparison(results).lines().last().unwrap().into()
    }

    #[test]
    fn a_target_is_compared_with_the_medians() {
        let met = results(&rows::PUBLISHES, &[1.0, 12_000.0, 13_000.0], &[4000.0]);
        assert_eq!(
            last_line(&met),
            "| Publishes per second, 64 writers | 12,000 | 4,000 | 3 × | ≥ 3 × etcd: met |"
        );
        assert!(
            last_line(&results(&rows::PUBLISHES, &[11_000.0, 12_000.0], &[4000.0])).ends_with("**missed** |")
        );
        assert!(last_line(&results(&rows::SINGLE_WRITER_P50, &[0.7], &[1.0])).contains("**missed**"));
        assert!(last_line(&results(&rows::SINGLE_WRITER_P50, &[0.5], &[1.0])).contains("met"));
        assert!(last_line(&results(&rows::SINGLE_WRITER_P50, &[0.5], &[])).contains("not run"));
    }

    #[test]
    fn one_run_with_a_failure_misses_the_target() {
        assert!(last_line(&results(&rows::STOP_FAILURES, &[0.0, 0.0, 1.0], &[])).contains("**missed**"));
    }
}
