use std::time::Duration;

use super::fixtures::holds;
use crate::history::{Checker, History};
use crate::naming::calls::NamingCall::{self, *};
use crate::naming::calls::{InstanceId, List, NamingHistory, Reply, SUBSCRIBERS};
use crate::operation::{ClientId, NodeIndex};
use crate::record::{CallRecord, Outcome};

const ID: InstanceId = InstanceId(1);
const P: ClientId = ClientId::Provider(0);

/// The second at which a call starts and ends, the client, its call and the answer.
type Row = (u64, ClientId, NamingCall, Outcome<Reply>);

fn done(second: u64, call: NamingCall) -> Row {
    (second, P, call, Outcome::Done(Reply::Ok))
}

fn given(second: u64, who: ClientId, call: NamingCall, stamp: u64, has_instance: bool) -> Row {
    let list = List { stamp, instances: has_instance.then_some(ID).into_iter().collect(), is_stale: false };
    (second, who, call, Outcome::Done(Reply::List(list)))
}

fn listed(second: u64, stamp: u64, has_instance: bool) -> Row {
    given(second, ClientId::FinalReader, Query, stamp, has_instance)
}

fn history(rows: impl IntoIterator<Item = Row>) -> History {
    let mut history = History { strict: true, ..History::default() };
    for (second, who, call, answer) in [done(0, Register(ID))].into_iter().chain(rows) {
        let time = Duration::from_secs(second);
        history.naming.calls.push(CallRecord {
            start: time,
            end: time,
            who,
            node: NodeIndex(0),
            call,
            answer,
        });
    }
    history
}

pub fn busy() -> NamingHistory {
    history((0..4).flat_map(|_| [done(1, Register(ID)), given(1, P, Push, 1, true)])).naming
}

fn calm(rows: impl IntoIterator<Item = Row>) -> History {
    let mut history = history(rows);
    history.naming.calm_since = Some(Duration::from_secs(10));
    history
}

#[test]
fn the_next_list_reflects_a_registration_and_a_deregistration() {
    let accepts = |rows: Vec<Row>| holds(Checker::ListedAtOnce, &history(rows));
    assert!(accepts(vec![listed(1, 5, true), done(2, Deregister(ID)), listed(3, 6, false)]));
    assert!(!accepts(vec![listed(1, 4, false), listed(2, 5, true)]));
    assert!(!accepts(vec![done(2, Deregister(ID)), listed(3, 5, true)]));
    let late = (1, P, Register(ID), Outcome::Unknown(String::new()));
    assert!(accepts(vec![late, done(2, Deregister(ID)), listed(3, 7, true)]));
}

#[test]
fn only_a_provider_that_has_ended_or_was_out_of_touch_may_be_removed() {
    let accepts = |between: Vec<Row>| {
        let rows = [vec![listed(1, 5, true)], between, vec![listed(12, 6, false)]].concat();
        holds(Checker::LiveProvidersStay, &history(rows))
    };
    assert!(!accepts(vec![done(6, Beat(ID))]));
    assert!(accepts(vec![done(6, Beat(ID)), done(7, Die(ID))]));
    assert!(accepts(vec![done(11, Beat(ID))]));
    assert!(!accepts(vec![done(11, Register(ID))]));
}

#[test]
fn a_dead_provider_goes_in_time() {
    let accepts =
        |second| holds(Checker::DeadProvidersGo, &calm([done(1, Die(ID)), listed(second, 5, true)]));
    assert!(accepts(30) && !accepts(40));
}

#[test]
fn subscribers_get_the_last_list_with_a_higher_stamp() {
    let accepts = |stamp| {
        let pushes = |second, stamp, has| {
            (0..SUBSCRIBERS).map(move |n| given(second, ClientId::Subscriber(n), Push, stamp, has))
        };
        let mut history =
            calm(pushes(1, 5, false).chain(pushes(2, stamp, true)).chain([listed(11, stamp, true)]));
        history.strict = false;
        holds(Checker::SubscribersConverge, &history)
    };
    assert!(accepts(6) && !accepts(5));
}

#[test]
fn no_list_goes_backwards_or_reuses_a_stamp() {
    let accepts = |rows: [Row; 2]| holds(Checker::SubscribersConverge, &history(rows));
    let push = |stamp| given(1, ClientId::Subscriber(0), Push, stamp, true);
    assert!(accepts([listed(1, 5, true), listed(2, 6, false)]) && accepts([push(5), push(6)]));
    assert!(!accepts([listed(1, 6, true), listed(2, 5, true)]));
    assert!(!accepts([listed(1, 5, true), listed(2, 5, false)]));
    assert!(!accepts([push(6), push(5)]));
}
