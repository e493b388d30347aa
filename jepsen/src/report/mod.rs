//! The HTML report of a run: verdicts, counterexamples, and a plot of latencies and faults.

mod summary;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use promises::check::{Evidence, Verdict, Violation, seconds};
use promises::history::{History, Injection};
use promises::operation::Time;

pub use self::summary::Summary;

const VIOLATIONS_SHOWN: usize = 3;

pub fn page(summary: &Summary, history: &History, verdicts: &[Verdict]) -> Markup {
    let plan = &summary.plan;
    let outcome = match (plan.control(), summary.passed) {
        (None, true) => "no violation".into(),
        (None, false) => "failed".into(),
        (Some(control), true) => format!("the planted bug was caught by \"{}\"", control.checker()),
        (Some(_), false) => "the planted bug was not caught".into(),
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (plan.scenario) ": " (outcome) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (plan.scenario) ": " span class=(class(summary.passed)) { (outcome) } }
                p {
                    (plan.nodes) " nodes, " (summary.operations) " operations in " (seconds(summary.duration))
                    ". Repeat it with " code { "scripts/jepsen " (plan.arguments()) } "."
                }
                table { @for verdict in verdicts { (verdict_row(verdict)) } }
                @for verdict in verdicts.iter().filter(|verdict| !verdict.violations.is_empty()) {
                    h2 { "Counterexample: " (verdict.checker) }
                    @for violation in verdict.violations.iter().take(VIOLATIONS_SHOWN) { (counterexample(violation)) }
                }
                h2 { "Latency" }
                (timeline::draw(history))
                h2 { "Faults" }
                (faults(&history.injections))
                p {
                    "Beside this page: " a href="history.jsonl" { "the history" }
                    @for (node, _) in &history.logs { ", " a href={ (node) ".log" } { (node) "'s log" } }
                    ". This suite follows Jepsen's method. It is not a Jepsen report."
                }
            }
        }
    }
}

fn class(good: bool) -> &'static str {
    if good { "good" } else { "bad" }
}

fn verdict_row(Verdict { checker, summary, violations }: &Verdict) -> Markup {
    html! {
        tr {
            th { (checker) }
            td class=(class(violations.is_empty())) {
                @if violations.is_empty() { "holds" } @else { "violations: " (violations.len()) }
            }
            td { (summary) }
        }
    }
}

fn counterexample(Violation { text, evidence }: &Violation) -> Markup {
    let first = evidence.iter().map(|operation| operation.start).min().unwrap_or_default();
    let last = evidence.iter().map(|operation| operation.end).max().unwrap_or_default();
    let percent = |time: Time| 100.0 * time.div_duration_f64(last - first);
    let bar = |one: &Evidence| {
        format!("margin-left:{:.1}%;width:{:.1}%", percent(one.start - first), percent(one.end - one.start))
    };
    html! {
        p { (text) }
        @if !evidence.is_empty() {
            table.evidence {
                tr { th { "Start" } th { "End" } th { "Client" } th { "Node" } th { "Call" } th { "Answer" } th {} }
                @for one in evidence {
                    tr {
                        td { (format!("{:.4}", one.start.as_secs_f64())) }
                        td { (format!("{:.4}", one.end.as_secs_f64())) }
                        td { (one.who) } td { (one.node) } td { (one.call) } td { (one.answer) }
                        td.span { div style=(bar(one)) {} }
                    }
                }
            }
        }
    }
}

fn faults(injections: &[Injection]) -> Markup {
    html! {
        table {
            tr { th {} th { "Start" } th { "Healed" } th { "Fault" } th { "Where" } th {} }
            @for (number, injection) in (1..).zip(injections) {
                tr {
                    td { (number) }
                    td { (seconds(injection.start)) } td { (seconds(injection.end)) }
                    td { (injection.fault) } td { (injection.detail) }
                    td { @if injection.fired { "fired" } @else { "missed" } }
                }
            }
        }
    }
}
