use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use base::budget::Budget;
use base::env::Env;
use model::auth::Caller;
use model::config::{KeyPattern, Md5, Operation, RawKey, Rule, Write, WriteTxn};
use store::ConfigObserver;
use tokio::time::{Instant, timeout};

use crate::config::dump::cache::ConfigCache;
use crate::config::push::hub::{ClientKind, Listen, PushBatch, Subscription, WatchHub};
use crate::config::push::outbox::Notification;
use crate::config::push::watches::{SyncKind, Watch};
use crate::metrics::node::NodeMetrics;

struct Rig {
    cache: Arc<ConfigCache>,
    hub: Arc<WatchHub>,
    client: Subscription,
    write_txn: RefCell<WriteTxn>,
}

fn key(data_id: &str) -> RawKey {
    RawKey::new("", "G", data_id).unwrap()
}

fn holding(content: &str) -> Vec<Listen> {
    vec![Listen { key: key("a"), held: Some(Md5::of(content.as_bytes())) }]
}

fn caller() -> Caller {
    Caller::at("127.0.0.1")
}

impl Rig {
    /// The config `a` is "0", and the client listens with that.
    fn new() -> Self {
        let cache = Arc::<ConfigCache>::default();
        let hub = Arc::new(WatchHub::new(
            cache.clone(),
            usize::MAX,
            Budget::new(&Env::system(), 1 << 30),
            NodeMetrics::new(Env::system()).into(),
        ));
        let rig =
            Self { cache, client: hub.subscribe(ClientKind::Stream), hub, write_txn: RefCell::default() };
        rig.publish("0");
        assert!(!rig.listen("0"));
        rig
    }

    fn publish(&self, content: &str) {
        self.write(Operation::publish("a", content));
    }

    fn write(&self, operation: Operation) {
        let mut write_txn = self.write_txn.borrow_mut();
        write_txn.write(Write { origin: Default::default(), operations: vec![operation] }).unwrap();
        let changes: Vec<_> = write_txn.edits.drain(..).map(|edit| edit.change).collect();
        self.cache.configs_changed(&changes);
        self.hub.configs_changed(&changes);
    }

    /// Returns whether the client is told that the config has changed.
    fn listen(&self, held: &str) -> bool {
        self.client.listen(&caller(), &holding(held)).unwrap();
        !self.client.compare(&caller(), holding(held), &Default::default()).is_empty()
    }

    /// The seconds from now at which notices are sent, until no more are.
    async fn sends(&self, mut react: impl FnMut(&Notification)) -> Vec<u64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while let Ok(PushBatch { notifications, .. }) =
            timeout(Duration::from_secs(3600), self.client.next_pushes(|_, _| true)).await
        {
            notifications.iter().for_each(&mut react);
            times.extend(notifications.iter().map(|_| start.elapsed().as_secs()));
        }
        times
    }

    fn fetch(&self) {
        self.client.served(key("a").key(), self.cache.md5(key("a").key(), &caller()));
    }
}

#[tokio::test(start_paused = true)]
async fn repeats_are_bounded_and_fewer_once_acked() {
    let rig = Rig::new();
    rig.publish("1");
    assert_eq!(rig.sends(|_| {}).await, [0, 2, 6, 12, 20, 30]);
    rig.publish("2");
    assert_eq!(rig.sends(|notification| rig.client.acked(notification.id)).await, [0, 2, 6]);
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
async fn a_listen_from_an_outage_hears_of_an_absence_only_if_the_store_once_had_the_config() {
    let rig = Rig::new();
    let listens =
        ["removed", "unknown"].map(|data_id| Listen { key: key(data_id), held: Some(Md5::of(b"x")) });
    rig.client.listen(&caller(), &listens).unwrap();
    assert_eq!(rig.hub.held_but_absent(), listens.iter().map(|one| one.key.key().clone()).collect());
    rig.hub.verify_listens(&[key("removed").key().clone()].into());
    assert!(!rig.sends(|notification| assert_eq!(notification.key, key("removed"))).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_change_while_a_notice_is_on_its_way_gets_its_own() {
    let rig = Rig::new();
    rig.publish("1");
    let first = rig.client.next_pushes(|_, _| true).await.notifications;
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
    rig.hub.verify_listens(&Default::default());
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

#[tokio::test(start_paused = true)]
async fn only_a_change_in_what_the_client_is_served_is_told() {
    let rig = Rig::new();
    let beta = |address: &str| Operation::publish("a", "beta").for_variant(Rule::Beta(vec![address.into()]));
    for (operation, sends) in [
        (beta("10.0.0.1"), 0),
        (beta("127.0.0.1"), 1),
        (Operation::publish("a", "1"), 0),
        (beta("10.0.0.1"), 1),
    ] {
        rig.write(operation);
        assert_eq!(rig.sends(|_| rig.fetch()).await.len(), sends);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_silent_until_compared_and_then_tells_only_what_lasts() {
    let rig = Rig::new();
    let told = async || {
        let news = timeout(Duration::from_secs(3600), rig.client.next_pushes(|_, _| true)).await.ok()?;
        let configs = news.deltas.iter().flat_map(|delta| &delta.configs);
        Some(Vec::from_iter(configs.map(|config| (config.key.data_id().to_owned(), config.exists))))
    };
    let watch = Watch { name: "all".into(), pattern: KeyPattern::ANY };
    rig.client.watch(&caller(), watch, [key("gone").key().clone()].into()).unwrap();
    rig.write(Operation::publish("early", "1"));
    assert_eq!(told().await, None);

    rig.client.compare_watch("all", vec![key("a").key().clone()], SyncKind::Start).unwrap();
    assert_eq!(told().await, Some(vec![("a".into(), true), ("early".into(), true), ("gone".into(), false)]));

    rig.write(Operation::publish("brief", "1"));
    rig.write(Operation::remove("brief"));
    rig.write(Operation::publish("early", "2"));
    assert_eq!(told().await, None);
}
