//! The simulator as its users run it.

use std::process::Command;

/// Returns whether it has exited with 0, and the lines that it has printed.
fn simulate(arguments: &str) -> (bool, Vec<String>) {
    let output = Command::new(env!("CARGO_BIN_EXE_simulate")).args(arguments.split(' ')).output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect())
}

fn hash_in(lines: &[String]) -> &str {
    lines.last().unwrap().rsplit_once("trace ").unwrap().1
}

#[test]
fn a_seed_gives_the_same_trace_in_two_processes_at_any_verbosity() {
    let runs = ["--seed 1", "--seed 1 --verbose=debug", "--seed 2"].map(simulate);
    assert!(runs.iter().all(|(has_passed, _)| *has_passed));
    assert_eq!(hash_in(&runs[0].1), hash_in(&runs[1].1));
    assert_ne!(hash_in(&runs[0].1), hash_in(&runs[2].1));
}

#[test]
fn a_failure_prints_a_command_that_repeats_it() {
    let (has_passed, lines) = simulate("--seeds 1..2 --control ack-before-sync");
    assert!(!has_passed);
    let at = lines.iter().position(|line| line.starts_with("To repeat it")).unwrap();
    let (has_passed, again) = simulate(lines[at].split_once("scripts/simulate ").unwrap().1);
    assert!(!has_passed && lines[at + 1].contains("FAILED"));
    assert_eq!(again.last(), Some(&lines[at + 1]));
}
