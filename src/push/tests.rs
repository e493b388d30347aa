use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::*;
use crate::domain::{Caller, ChangeSink, Ledger, Md5, Operation, SpelledKey, Write};
use crate::dump::Cache;

struct Rig {
    cache: Arc<Cache>,
    registry: Arc<Registry>,
    client: Subscription,
}

fn key(data_id: &str) -> SpelledKey {
    SpelledKey::new("", "G", data_id).unwrap()
}

fn holding(content: &str) -> Vec<Listen> {
    vec![Listen { key: key("a"), held: Some(Md5::of(content.as_bytes())) }]
}

fn caller() -> Caller {
    Caller { address: Ipv4Addr::LOCALHOST.into(), labels: Arc::default(), token: None }
}

impl Rig {
    /// The config `a` is "0", and the client listens with that.
    fn new() -> Self {
        let cache = Arc::<Cache>::default();
        let registry = Arc::new(Registry::new(cache.clone()));
        let rig = Self { cache, client: registry.subscribe(), registry };
        rig.publish("0");
        assert!(!rig.listen("0"));
        rig
    }

    fn publish(&self, content: &str) {
        let mut ledger = Ledger::new(Default::default(), Default::default());
        ledger
            .write(Write { origin: Default::default(), operations: vec![Operation::publish("a", content)] });
        let changes: Vec<_> = ledger.close().1.into_iter().map(|edit| edit.change).collect();
        self.cache.accept(&changes);
        self.registry.accept(&changes);
    }

    /// Returns whether the client is told that the config has changed.
    fn listen(&self, held: &str) -> bool {
        self.client.listen(&caller(), &holding(held)).unwrap();
        !self.client.compare(holding(held)).is_empty()
    }

    /// The seconds from now at which notices are sent, until no more are.
    async fn sends(&self, mut react: impl FnMut(&Notice)) -> Vec<u64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while let Ok(notices) = timeout(Duration::from_secs(3600), self.client.next_notices()).await {
            notices.iter().for_each(&mut react);
            times.extend(notices.iter().map(|_| start.elapsed().as_secs()));
        }
        times
    }

    fn fetch(&self) {
        self.client.served(key("a").key(), self.cache.md5(key("a").key()));
    }
}

#[tokio::test(start_paused = true)]
async fn repeats_are_bounded_and_fewer_once_acked() {
    let rig = Rig::new();
    rig.publish("1");
    assert_eq!(rig.sends(|_| {}).await, [0, 2, 6, 12, 20, 30]);
    rig.publish("2");
    assert_eq!(rig.sends(|notice| rig.client.acked(notice.id)).await, [0, 2, 6]);
}

#[tokio::test(start_paused = true)]
async fn changes_merge_and_a_fetch_or_a_current_listen_ends_the_repeats() {
    let rig = Rig::new();
    rig.publish("1");
    rig.publish("2");
    assert_eq!(rig.sends(|_| rig.fetch()).await, [0]);
    rig.publish("3");
    assert_eq!(rig.sends(|_| assert!(!rig.listen("3"))).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_change_while_a_notice_is_on_its_way_gets_its_own() {
    let rig = Rig::new();
    rig.publish("1");
    let first = rig.client.next_notices().await;
    rig.fetch();
    rig.publish("2");
    rig.client.acked(first[0].id);
    assert_eq!(rig.sends(|_| rig.fetch()).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_query_by_the_application_does_not_swallow_the_listeners_notice() {
    let rig = Rig::new();
    rig.publish("1");
    rig.fetch();
    assert_eq!(rig.sends(|_| {}).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_was_told_in_a_reply_but_never_fetched_is_reminded() {
    let rig = Rig::new();
    assert!(rig.listen("older"));
    assert_eq!(rig.sends(|_| {}).await, [2, 6]);
}

#[tokio::test(start_paused = true)]
async fn listens_made_without_a_quorum_are_compared_when_it_is_back() {
    let rig = Rig::new();
    rig.client.listen(&caller(), &holding("older")).unwrap();
    assert!(rig.sends(|_| {}).await.is_empty());
    rig.registry.verify_listens();
    assert_eq!(rig.sends(|_| rig.fetch()).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn unlistening_drops_what_is_owed() {
    let rig = Rig::new();
    rig.publish("1");
    rig.client.unlisten([key("a")]);
    rig.publish("2");
    assert!(rig.sends(|_| {}).await.is_empty());
}

#[test]
fn listens_per_client_are_bounded_and_renewals_are_free() {
    let rig = Rig::new();
    let others: Vec<_> = (1..50_000).map(|n| Listen { key: key(&n.to_string()), held: None }).collect();
    rig.client.listen(&caller(), &others).unwrap();
    rig.client.listen(&caller(), &holding("0")).unwrap();
    assert!(rig.client.listen(&caller(), &[Listen { key: key("one-more"), held: None }]).is_err());
}
