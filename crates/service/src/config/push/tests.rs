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
use crate::metrics::node::NodeMetrics;
use crate::push::watches::{SyncKind, Watch};

struct Fixture {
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

impl Fixture {
    /// The config `a` is "0", and the client listens with that.
    fn new() -> Self {
        let cache = Arc::<ConfigCache>::default();
        let hub = Arc::new(WatchHub::new(
            cache.clone(),
            usize::MAX,
            Budget::new(&Env::system(), 1 << 30),
            NodeMetrics::new(Env::system()).into(),
        ));
        let fixture =
            Self { cache, client: hub.subscribe(ClientKind::Stream), hub, write_txn: RefCell::default() };
        fixture.publish("0");
        assert!(!fixture.listen("0"));
        fixture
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

    /// Returns whether the reply says that the config has changed.
    fn listen(&self, held: &str) -> bool {
        self.client.listen(&caller(), &holding(held)).unwrap();
        !self.client.compare(&caller(), holding(held), &Default::default()).is_empty()
    }

    /// Returns the seconds from now at which notifications are sent, until they stop.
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
    let fixture = Fixture::new();
    fixture.publish("1");
    assert_eq!(fixture.sends(|_| {}).await, [0, 2, 6, 12, 20, 30]);
    fixture.publish("2");
    assert_eq!(fixture.sends(|notification| fixture.client.acked(notification.id)).await, [0, 2, 6]);
}

#[tokio::test(start_paused = true)]
async fn changes_merge_and_a_fetch_or_a_current_listen_ends_the_repeats() {
    let fixture = Fixture::new();
    fixture.publish("1");
    fixture.publish("2");
    assert_eq!(fixture.sends(|_| fixture.fetch()).await, [0]);
    fixture.publish("3");
    assert_eq!(fixture.sends(|_| assert!(!fixture.listen("3"))).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn an_unverified_listen_is_notified_of_an_absence_only_if_the_config_once_existed() {
    let fixture = Fixture::new();
    let listens =
        ["removed", "unknown"].map(|data_id| Listen { key: key(data_id), held: Some(Md5::of(b"x")) });
    fixture.client.listen(&caller(), &listens).unwrap();
    assert_eq!(fixture.hub.held_but_absent(), listens.iter().map(|one| one.key.key().clone()).collect());
    fixture.hub.verify_listens(&[key("removed").key().clone()].into());
    assert!(!fixture.sends(|notification| assert_eq!(notification.key, key("removed"))).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_change_while_a_notification_is_in_flight_gets_its_own() {
    let fixture = Fixture::new();
    fixture.publish("1");
    let first = fixture.client.next_pushes(|_, _| true).await.notifications;
    fixture.fetch();
    fixture.publish("2");
    fixture.client.acked(first[0].id);
    assert_eq!(fixture.sends(|_| fixture.fetch()).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_direct_read_does_not_cancel_the_first_notification() {
    let fixture = Fixture::new();
    fixture.publish("1");
    fixture.fetch();
    assert_eq!(fixture.sends(|_| {}).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_change_reported_in_a_reply_is_pushed_again_if_it_is_not_fetched() {
    let fixture = Fixture::new();
    assert!(fixture.listen("older"));
    assert_eq!(fixture.sends(|_| {}).await, [2, 6]);
}

#[tokio::test(start_paused = true)]
async fn listens_made_without_a_quorum_are_compared_when_it_is_back() {
    let fixture = Fixture::new();
    fixture.client.listen(&caller(), &holding("older")).unwrap();
    assert!(fixture.sends(|_| {}).await.is_empty());
    fixture.hub.verify_listens(&Default::default());
    assert_eq!(fixture.sends(|_| fixture.fetch()).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn unlistening_drops_pending_pushes() {
    let fixture = Fixture::new();
    fixture.publish("1");
    fixture.client.unlisten([key("a")]);
    fixture.publish("2");
    assert!(fixture.sends(|_| {}).await.is_empty());
}

#[test]
fn listens_per_client_are_bounded_and_renewals_are_free() {
    let fixture = Fixture::new();
    let others: Vec<_> = (1..50_000).map(|n| Listen { key: key(&n.to_string()), held: None }).collect();
    fixture.client.listen(&caller(), &others).unwrap();
    fixture.client.listen(&caller(), &holding("0")).unwrap();
    assert!(fixture.client.listen(&caller(), &[Listen { key: key("one-more"), held: None }]).is_err());
}

#[tokio::test(start_paused = true)]
async fn only_a_change_in_what_the_client_is_served_is_pushed() {
    let fixture = Fixture::new();
    let beta = |address: &str| Operation::publish("a", "beta").for_variant(Rule::Beta(vec![address.into()]));
    for (operation, sends) in [
        (beta("10.0.0.1"), 0),
        (beta("127.0.0.1"), 1),
        (Operation::publish("a", "1"), 0),
        (beta("10.0.0.1"), 1),
    ] {
        fixture.write(operation);
        assert_eq!(fixture.sends(|_| fixture.fetch()).await.len(), sends);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_reports_nothing_until_compared_and_then_only_net_changes() {
    let fixture = Fixture::new();
    let pushed = async || {
        let batch = timeout(Duration::from_secs(3600), fixture.client.next_pushes(|_, _| true)).await.ok()?;
        let configs = batch.deltas.iter().flat_map(|delta| &delta.events);
        Some(Vec::from_iter(configs.map(|config| (config.key.data_id().to_owned(), config.exists))))
    };
    let watch = Watch { name: "all".into(), pattern: KeyPattern::ANY };
    fixture.client.watch(&caller(), watch, [key("gone").key().clone()].into()).unwrap();
    fixture.write(Operation::publish("early", "1"));
    assert_eq!(pushed().await, None);

    fixture.client.compare_watch("all", vec![key("a").key().clone()], SyncKind::Start).unwrap();
    assert_eq!(
        pushed().await,
        Some(vec![("a".into(), true), ("early".into(), true), ("gone".into(), false)])
    );

    fixture.write(Operation::publish("brief", "1"));
    fixture.write(Operation::remove("brief"));
    fixture.write(Operation::publish("early", "2"));
    assert_eq!(pushed().await, None);
}
