//! Plots each operation by its start and latency, over a band for each fault.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use maud::{Markup, html};
use promises::history::History;
use promises::operation::{Answer, ClientId, Operation, Time};

const PLOT_LEFT: f64 = 56.0;
const PLOT_WIDTH_MIN: f64 = 1040.0;
const WIDTH_PER_SECOND_MIN: f64 = 6.0;
const PLOT_HEIGHT: f64 = 340.0;
const LATENCIES: [(f64, &str); 6] =
    [(1e-4, "0.1 ms"), (1e-3, "1 ms"), (1e-2, "10 ms"), (0.1, "100 ms"), (1.0, "1 s"), (10.0, "")];

/// They are drawn in this order, so that the rare kinds are on top.
const KINDS: [&str; 5] = ["read", "write", "stale", "refused", "unknown"];

pub fn draw(history: &History) -> Markup {
    let operations =
        history.all_operations().filter(|operation| operation.who != ClientId::FinalReader).collect_vec();
    let ends = operations.iter().map(|one| one.end).chain(history.injections.iter().map(|one| one.end));
    let length = ends.max().unwrap_or_default().max(Duration::from_secs(1));
    let width = PLOT_WIDTH_MIN.max(WIDTH_PER_SECOND_MIN * length.as_secs_f64());
    let x = |time: Time| (PLOT_LEFT + width * time.div_duration_f64(length)).round();
    let dots = |wanted| {
        let of_kind = operations.iter().filter(|operation| kind(operation) == wanted);
        let pixels: BTreeSet<_> =
            of_kind.map(|one| (x(one.start) as u32, y((one.end - one.start).as_secs_f64()) as u32)).collect();
        pixels.into_iter().map(|(x, y)| format!("M{x} {y}h0")).join("")
    };
    let tick_seconds = if length.as_secs() < 25 { 2 } else { 10 };

    html! {
        p.legend { @for kind in KINDS { span class=(kind) { "● " } (kind) " " } }
        div.scroll {
            svg width=(PLOT_LEFT + width + 20.0) height=(PLOT_HEIGHT + 24.0) role="img" aria-label="Latency over time" {
                @for (number, fault) in (1..).zip(&history.injections) {
                    rect x=(x(fault.start)) width=(x(fault.end) - x(fault.start)) height=(PLOT_HEIGHT) {
                        title { (fault.fault) " " (fault.detail) }
                    }
                    text x=(x(fault.start) + 3.0) y=(12 + 12 * ((number - 1) % 3)) { (number) " " (fault.fault) }
                }
                @for (latency, label) in LATENCIES {
                    line x1=(PLOT_LEFT) x2=(PLOT_LEFT + width) y1=(y(latency)) y2=(y(latency)) {}
                    text x=(PLOT_LEFT - 6.0) y=(y(latency) + 4.0) text-anchor="end" { (label) }
                }
                @for second in (0..=length.as_secs()).step_by(tick_seconds) {
                    text x=(x(Duration::from_secs(second))) y=(PLOT_HEIGHT + 18.0) text-anchor="middle" { (second) " s" }
                }
                @for kind in KINDS { path class=(kind) d=(dots(kind)) {} }
            }
        }
    }
}

/// The top of the plot is left to the names of the faults.
fn y(latency_seconds: f64) -> f64 {
    let decades = latency_seconds.clamp(1e-4, 10.0).log10() + 4.0;
    (PLOT_HEIGHT - (PLOT_HEIGHT - 42.0) * decades / 5.0).round()
}

fn kind(operation: &Operation) -> &'static str {
    match operation.answer {
        Answer::Found(_) | Answer::Absent => "read",
        Answer::Done | Answer::Mismatch => "write",
        Answer::Stale(_) => "stale",
        Answer::Refused(_) => "refused",
        Answer::Unknown(_) | Answer::Malformed(_) => "unknown",
    }
}
