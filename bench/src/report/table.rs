//! Formats the results as a Markdown table.

use itertools::Itertools;

use super::results::{Results, rounded};
use super::rows::{Row, Target};

/// Compares the first column with each other column, and with its targets.
pub fn comparison(results: &Results) -> String {
    let columns = results.columns();
    let head = columns.iter().skip(1).map(|other| format!("to {other}")).chain(["Target".into()]);
    table(results, head.collect(), |row| {
        let ratios = columns.iter().skip(1).map(|other| ratio(results, row, columns[0], other));
        ratios.chain([row.targets.iter().map(|target| verdict(results, row, target)).join("; ")]).collect()
    })
}

/// Compares the last column with the first.
pub fn growth(results: &Results) -> String {
    let columns = results.columns();
    table(results, vec!["Ratio".into()], |row| {
        vec![ratio(results, row, columns[columns.len() - 1], columns[0])]
    })
}

fn table(results: &Results, more_head: Vec<String>, more_cells: impl Fn(&Row) -> Vec<String>) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let columns = results.columns();
    let head = [vec![String::new()], columns.iter().map(ToString::to_string).collect(), more_head].concat();
    let rule = vec!["---".into(); head.len()];
    let rows = results.rows().map(|row| {
        let values = columns.iter().map(|column| results.value(row, column).map(rounded).unwrap_or_default());
        [vec![row.name.into()], values.collect(), more_cells(row)].concat()
    });
    [head, rule].into_iter().chain(rows).map(line).collect()
}

fn ratio(results: &Results, row: &Row, column: &str, base: &str) -> String {
    let values = results
        .value(row, column)
        .zip(results.value(row, base))
        .filter(|(_, base)| *base > 0.0 && !row.counts_failures());
    values.map(|(value, base)| format!("{} ×", rounded(value / base))).unwrap_or_default()
}

fn verdict(results: &Results, row: &Row, target: &Target) -> String {
    let (label, bound) = match target {
        Target::Times(factor, others) => {
            let measured =
                others.iter().filter_map(|other| Some((other, results.value(row, &other.to_string())?)));
            let better = |one: &f64, other: &f64| {
                if row.more_is_better { other.total_cmp(one) } else { one.total_cmp(other) }
            };
            let best = measured.min_by(|(_, one), (_, other)| better(one, other));
            let name = best.map_or_else(|| others.iter().join(" or "), |(other, _)| other.to_string());
            (format!("{factor} × {name}"), best.map(|(_, value)| value * factor))
        }
        Target::AtMost(bound) => (bound.to_string(), Some(*bound)),
    };
    let outcome = match results.value(row, "raftconf").zip(bound) {
        None => "not run",
        Some((own, bound)) if own == bound || (own > bound) == row.more_is_better => "met",
        Some(_) => "**missed**",
    };
    format!("{} {label}: {outcome}", if row.more_is_better { '≥' } else { '≤' })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::rows;

    fn results(row: &'static Row, own: &[f64], etcd: &[f64]) -> Results {
        let mut results = Results::default();
        own.iter().for_each(|&value| results.add("raftconf", row, value));
        etcd.iter().for_each(|&value| results.add("etcd", row, value));
        results
    }

    fn last_line(results: &Results) -> String {
        comparison(results).lines().last().unwrap().into()
    }

    #[test]
    fn a_target_is_compared_with_the_medians() {
        let met = results(&rows::PUBLISHES, &[1.0, 12_000.0, 13_000.0], &[4000.0]);
        assert_eq!(
            last_line(&met),
            "| Publishes per second, 64 writers | 12,000 | 4,000 | 3 × | ≥ 2 × etcd: met |"
        );
        assert!(
            last_line(&results(&rows::PUBLISHES, &[7000.0, 8000.0], &[4000.0])).ends_with("**missed** |")
        );
        assert!(last_line(&results(&rows::SINGLE_WRITER_P50, &[0.8], &[1.0])).contains("**missed**"));
        assert!(last_line(&results(&rows::SINGLE_WRITER_P50, &[0.5], &[1.0])).contains("met"));
        assert!(last_line(&results(&rows::SINGLE_WRITER_P50, &[0.5], &[])).contains("not run"));
    }

    #[test]
    fn the_better_of_two_systems_sets_the_target() {
        for (row, own) in [(&rows::PUBLISHES, 7.0), (&rows::PUBLISH_CPU, 1.9)] {
            let mut results = results(row, &[own], &[3.0]);
            results.add("Debian etcd", row, 4.0);
            assert!(last_line(&results).contains("**missed**"), "{}", row.name);
        }
    }

    #[test]
    fn one_run_with_a_failure_misses_the_target() {
        assert!(last_line(&results(&rows::STOP_FAILURES, &[0.0, 0.0, 1.0], &[])).contains("**missed**"));
    }
}
