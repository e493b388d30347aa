//! A sheet as a Markdown table.

use itertools::Itertools;

use super::rows::{Row, Target};
use super::{Sheet, rounded};

/// The first column against each of the others, and against its targets.
pub fn comparison(sheet: &Sheet) -> String {
    let columns = sheet.columns();
    let head = columns.iter().skip(1).map(|other| format!("to {other}")).chain(["Target".into()]);
    table(sheet, head.collect(), |row| {
        let ratios = columns.iter().skip(1).map(|other| ratio(sheet, row, columns[0], other));
        ratios.chain([row.targets.iter().map(|target| verdict(sheet, row, target)).join("; ")]).collect()
    })
}

/// The last column against the first.
pub fn growth(sheet: &Sheet) -> String {
    let columns = sheet.columns();
    table(sheet, vec!["Ratio".into()], |row| vec![ratio(sheet, row, columns[columns.len() - 1], columns[0])])
}

fn table(sheet: &Sheet, more_head: Vec<String>, more_cells: impl Fn(&Row) -> Vec<String>) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let columns = sheet.columns();
    let head = [vec![String::new()], columns.iter().map(ToString::to_string).collect(), more_head].concat();
    let rule = vec!["---".into(); head.len()];
    let rows = sheet.rows().map(|row| {
        let figures = columns.iter().map(|column| sheet.figure(row, column).map(rounded).unwrap_or_default());
        [vec![row.name.into()], figures.collect(), more_cells(row)].concat()
    });
    [head, rule].into_iter().chain(rows).map(line).collect()
}

fn ratio(sheet: &Sheet, row: &Row, column: &str, base: &str) -> String {
    let figures = sheet.figure(row, column).zip(sheet.figure(row, base)).filter(|_| !row.counts_faults());
    figures.map(|(figure, base)| format!("{} ×", rounded(figure / base))).unwrap_or_default()
}

fn verdict(sheet: &Sheet, row: &Row, target: &Target) -> String {
    let (words, bound) = match target {
        Target::Times(factor, other) => (
            format!("{factor} × {other}"),
            sheet.figure(row, &other.to_string()).map(|figure| figure * factor),
        ),
        Target::AtMost(bound) => (bound.to_string(), Some(*bound)),
    };
    let outcome = match sheet.figure(row, "raftconf").zip(bound) {
        None => "not run",
        Some((own, bound)) if own == bound || (own > bound) == row.more_is_better => "met",
        Some(_) => "**missed**",
    };
    format!("{} {words}: {outcome}", if row.more_is_better { '≥' } else { '≤' })
}
