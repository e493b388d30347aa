use std::time::Duration;

use crate::check::check;
use crate::history::{Checker, History};
use crate::operation::{Answer, Call, ClientId, Key, NodeIndex, Operation, Value};

pub const A: Value = Value(100);
pub const B: Value = Value(101);
pub const C: Value = Value(102);

/// The start and end in seconds, the client, its call and the answer.
pub type Row = (u64, u64, ClientId, Call, Answer);

pub const W: ClientId = ClientId::Worker(0);
pub const L: ClientId = ClientId::Listener(0);

pub fn history(key: Key, rows: impl IntoIterator<Item = Row>) -> History {
    let mut history = History::default();
    for (start, end, who, call, answer) in rows {
        let (start, end) = (Duration::from_secs(start), Duration::from_secs(end));
        history.add(Operation { start, end, retried: None, who, node: NodeIndex(0), key, call, answer });
    }
    history
}

pub fn holds(checker: Checker, history: &History) -> bool {
    check(checker, history, 1).violations.is_empty()
}

pub fn unknown() -> Answer {
    Answer::Unknown(String::new())
}
