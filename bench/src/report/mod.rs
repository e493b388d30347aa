//! The figures of a run, as a table and as a chart.

pub mod chart;
pub mod rows;
pub mod table;

use itertools::Itertools;

use self::rows::Row;

/// Rows and columns come in the order in which they got their first figure.
#[derive(Default)]
pub struct Sheet(Vec<(&'static Row, String, f64)>);

impl Sheet {
    pub fn add(&mut self, column: impl ToString, row: &'static Row, figure: f64) {
        eprintln!("{:>10}: {}: {}", column.to_string(), row.name, rounded(figure));
        self.0.push((row, column.to_string(), figure));
    }

    fn rows(&self) -> impl Iterator<Item = &'static Row> {
        self.0.iter().map(|(row, ..)| *row).unique_by(|row| row.name)
    }

    fn columns(&self) -> Vec<&str> {
        self.0.iter().map(|(_, column, _)| column.as_str()).unique().collect()
    }

    /// The median of the runs, or the worst for a row that counts faults.
    fn figure(&self, row: &Row, column: &str) -> Option<f64> {
        let cell = self.0.iter().filter(|(other, name, _)| other.name == row.name && name == column);
        let figures = cell.map(|(.., figure)| *figure).collect_vec();
        if row.counts_faults() { figures.into_iter().reduce(f64::max) } else { median(figures) }
    }
}

pub fn median(mut figures: Vec<f64>) -> Option<f64> {
    figures.sort_by(f64::total_cmp);
    let (lower, upper) = (figures.get(figures.len().checked_sub(1)? / 2)?, figures[figures.len() / 2]);
    Some(lower.midpoint(upper))
}

/// To three digits or a whole number, with commas between the thousands.
fn rounded(figure: f64) -> String {
    match figure {
        _ if figure.fract() == 0.0 && figure < 1000.0 => figure.to_string(),
        ..10.0 => format!("{figure:.2}"),
        ..100.0 => format!("{figure:.1}"),
        _ => format!("{figure:.0}").as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(","),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sheet(row: &'static Row, own: &[f64], etcd: &[f64]) -> Sheet {
        let mut sheet = Sheet::default();
        own.iter().for_each(|&figure| sheet.add("raftconf", row, figure));
        etcd.iter().for_each(|&figure| sheet.add("etcd", row, figure));
        sheet
    }

    fn last_line(sheet: &Sheet) -> String {
        table::comparison(sheet).lines().last().unwrap().into()
    }

    #[test]
    fn a_target_is_judged_by_the_medians() {
        let met = sheet(&rows::PUBLISHES, &[1.0, 12_000.0, 13_000.0], &[4000.0]);
        assert_eq!(
            last_line(&met),
            "| Publishes per second, 64 writers | 12,000 | 4,000 | 3 × | ≥ 3 × etcd: met |"
        );
        assert!(
            last_line(&sheet(&rows::PUBLISHES, &[11_000.0, 12_000.0], &[4000.0])).ends_with("**missed** |")
        );
        assert!(last_line(&sheet(&rows::LONE_PUBLISH, &[0.7], &[1.0])).contains("**missed**"));
        assert!(last_line(&sheet(&rows::LONE_PUBLISH, &[0.5], &[1.0])).contains("met"));
        assert!(last_line(&sheet(&rows::LONE_PUBLISH, &[0.5], &[])).contains("not run"));
    }

    #[test]
    fn one_run_with_a_fault_misses_the_target() {
        assert!(last_line(&sheet(&rows::STOP_FAILURES, &[0.0, 0.0, 1.0], &[])).contains("**missed**"));
    }
}
