//! Draws the results as an SVG, with a panel for each row that has a target and a bar for each system.

use itertools::Itertools;
use maud::{Markup, html};

use super::results::{Results, rounded};
use super::rows::Row;

const PANELS_ACROSS: usize = 2;
const PANEL_WIDTH: usize = 440;
const LINE: usize = 22;
const MARGIN: usize = 16;
const BARS_LEFT: usize = 84;
const BAR_LENGTH_MAX: f64 = 280.0;

pub fn svg(results: &Results) -> String {
    let rows = results.rows().filter(|row| !row.targets.is_empty() && !row.counts_failures()).collect_vec();
    let panel_height = LINE * (results.columns().len() + 2);
    let (width, height) =
        (PANELS_ACROSS * PANEL_WIDTH, rows.len().div_ceil(PANELS_ACROSS) * panel_height + MARGIN);
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="sans-serif" font-size="13" {
            rect width=(width) height=(height) fill="white" {}
            @for (position, row) in rows.iter().enumerate() {
                @let (x, y) = (position % PANELS_ACROSS * PANEL_WIDTH, position / PANELS_ACROSS * panel_height);
                g transform=(format!("translate({} {})", x + MARGIN, y + MARGIN)) fill="#1f2933" { (panel(results, row)) }
            }
        }
    };
    chart.into_string() + "\n"
}

fn panel(results: &Results, row: &Row) -> Markup {
    let bars = results
        .columns()
        .into_iter()
        .filter_map(|column| Some((column, results.value(row, column)?)))
        .collect_vec();
    let longest = bars.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        text y=(LINE / 2) font-weight="bold" { (row.name) " " (if row.more_is_better { '↑' } else { '↓' }) }
        @for (line, (column, value)) in (1..).zip(bars) {
            @let (top, length) = (line * LINE, (value / longest * BAR_LENGTH_MAX).max(1.0) as usize);
            text y=(top + 13) { (column) }
            rect x=(BARS_LEFT) y=(top) width=(length) height=(LINE - 5) fill=(if line == 1 { "#2563eb" } else { "#b6bec9" }) {}
            text x=(BARS_LEFT + length + 6) y=(top + 13) { (rounded(value)) }
        }
    }
}
