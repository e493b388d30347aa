use std::time::Duration;

use super::fixtures::{A, B, C, Row, W, history, holds, unknown};
use crate::history::Checker;
use crate::operation::Answer::{self, *};
use crate::operation::Call::{self, *};
use crate::operation::Key;

/// `write` is sent at 2 s, is retried at 8 s, and ends at 9 s with `answer`.
fn accepts(write: Call, answer: Answer, others: &[Row]) -> bool {
    let key = Key::Register(0);
    let mut rows = [&[(2, 9, W, write, answer)], others].concat();
    rows.sort_by_key(|(_, end, ..)| *end);
    let mut history = history(key, rows);
    let operations = history.operations.get_mut(&key).unwrap();
    operations.iter_mut().find(|one| one.end.as_secs() == 9).unwrap().retried = Some(Duration::from_secs(8));
    holds(Checker::Once, &history)
}

fn first() -> Row {
    (0, 1, W, Publish(A), Done)
}

fn read(start: u64, answer: Answer) -> Row {
    (start, start + 1, W, Read, answer)
}

#[test]
fn a_retried_publish_does_not_overwrite_a_later_write() {
    let ends_with =
        |between: Row, last| accepts(Publish(B), Done, &[read(3, Found(B)), between, read(10, last)]);
    assert!(ends_with((5, 6, W, Publish(C), Done), Found(C)));
    assert!(!ends_with((5, 6, W, Publish(C), Done), Found(B)));
    assert!(!ends_with((5, 6, W, Remove, Done), Found(B)));
    assert!(!ends_with(read(5, Found(C)), Found(B)));
    assert!(ends_with((5, 6, W, Publish(C), Done), Stale(B)));
    assert!(ends_with((5, 6, W, Publish(C), unknown()), Found(B)));
    assert!(ends_with((2, 6, W, Publish(C), Done), Found(B)));
}

#[test]
fn a_retry_takes_effect_if_the_first_try_did_not() {
    let others = [first(), read(3, Found(A)), (5, 6, W, Publish(C), Done), read(10, Found(B))];
    assert!(accepts(Publish(B), Done, &others));
}

#[test]
fn a_retried_removal_does_not_remove_a_later_write() {
    let twice = [first(), read(3, Absent), (5, 6, W, Publish(C), Done), read(10, Absent)];
    assert!(!accepts(Remove, Done, &twice));
    assert!(!accepts(Remove, unknown(), &twice));
    assert!(accepts(Remove, Done, &twice[1..]));
    assert!(accepts(Remove, Done, &[&twice[..], &[(6, 7, W, Remove, unknown())]].concat()));
}

#[test]
fn a_compare_and_set_that_won_before_its_retry_is_neither_done_nor_failed() {
    let set = CompareAndSet { expected: A, value: B };
    assert!(accepts(set, unknown(), &[first(), read(3, Found(B))]));
    assert!(!accepts(set, Done, &[first(), read(3, Found(B))]));
    assert!(!accepts(set, Mismatch, &[first(), read(3, Found(B))]));
    assert!(accepts(set, Done, &[first(), read(3, Found(A)), read(10, Found(B))]));
}

#[test]
fn a_write_that_only_resembles_a_retry_takes_effect() {
    let ends_with = |last| {
        let rows =
            [(0, 1, W, Remove, Done), (2, 3, W, Publish(A), Done), (4, 5, W, Remove, Done), read(6, last)];
        holds(Checker::Once, &history(Key::Retried(0), rows))
    };
    assert!(ends_with(Absent));
    assert!(!ends_with(Found(A)));
}
