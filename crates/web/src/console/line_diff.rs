//! A line diff in bounded time and memory.

use std::time::{Duration, Instant};

use itertools::Itertools;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// Beyond either limit the diff is still correct, but may not be minimal.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
const SEARCHED_LINES_MAX: usize = 200_000;

/// A run of equal or changed lines. `old` and `new` count its lines in each text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub is_same: bool,
    pub old: usize,
    pub new: usize,
}

/// Splits a text into lines, keeping each line ending: LF, CRLF or a lone CR.
pub fn lines(mut rest: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        let end = rest.bytes().position(|byte| byte == b'\n' || byte == b'\r');
        let length = end.map_or(rest.len(), |end| end + if rest[end..].starts_with("\r\n") { 2 } else { 1 });
        let line;
        (line, rest) = rest.split_at(length);
        Some(line).filter(|line| !line.is_empty())
    })
}

/// Returns runs that cover both texts in order. Equal and changed runs alternate.
pub fn line_diff(old: &str, new: &str) -> Vec<Run> {
    let (mut old, mut new) = (lines(old).peekable(), lines(new).peekable());
    let mut head = 0;
    while old.next_if(|line| new.next_if_eq(line).is_some()).is_some() {
        head += 1;
    }
    let [old_count, new_count] = [old.clone().count(), new.clone().count()];
    let shorter = old_count.min(new_count);
    let aligned_at_end = old.clone().skip(old_count - shorter).zip(new.clone().skip(new_count - shorter));
    let tail = aligned_at_end.fold(0, |tail, (old, new)| if old == new { tail + 1 } else { 0 });

    let middle = Run { is_same: false, old: old_count - tail, new: new_count - tail };
    let middle = if middle.old.max(middle.new) > SEARCHED_LINES_MAX {
        vec![middle]
    } else {
        search(&old.take(middle.old).collect_vec(), &new.take(middle.new).collect_vec())
    };
    let same = |count| Run { is_same: true, old: count, new: count };
    let runs = [same(head)].into_iter().chain(middle).chain([same(tail)]).filter(|run| run.old + run.new > 0);
    let join = |first: Run, next: Run| match first.is_same == next.is_same {
        true => Ok(Run { old: first.old + next.old, new: first.new + next.new, ..first }),
        false => Err((first, next)),
    };
    runs.coalesce(join).collect()
}

fn search(old: &[&str], new: &[&str]) -> Vec<Run> {
    let steps =
        capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + SEARCH_TIMEOUT));
    let runs = steps.iter().map(|step| Run {
        is_same: step.tag() == DiffTag::Equal,
        old: step.old_range().len(),
        new: step.new_range().len(),
    });
    runs.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn runs_cover_both_texts_and_equal_runs_match(old in "[ab\r\n]{0,20}", new in "[ab\r\n]{0,20}") {
            let (mut old_lines, mut new_lines) = (lines(&old), lines(&new));
            let [mut old_seen, mut new_seen] = [String::new(), String::new()];
            for run in line_diff(&old, &new) {
                let (was, is) = (old_lines.by_ref().take(run.old).join(""), new_lines.by_ref().take(run.new).join(""));
                prop_assert!(!run.is_same || was == is);
                old_seen += &was;
                new_seen += &is;
            }
            prop_assert_eq!([&old_seen, &new_seen], [&old, &new]);
        }
    }

    #[test]
    fn one_edit_among_very_many_lines_is_found() {
        let many = "a\n".repeat(SEARCHED_LINES_MAX + 1);
        let runs = line_diff(&format!("{many}b\n{many}"), &format!("{many}c\nd\n{many}"));
        assert_eq!((runs.len(), runs[1]), (3, Run { is_same: false, old: 1, new: 2 }));
    }
}
