//! Providers and subscribers. As the SDKs do, they move on from a bad node, and then register or subscribe again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::check::naming::{dead, present, subscribers};
use crate::history::History;
use crate::naming::calls::{InstanceId, List, NamingCall, Reply, SUBSCRIBERS};
use crate::naming::transport::{Flaw, Transport};
use crate::operation::{ClientId, NodeIndex, Time};
use crate::record::{CallRecord, Outcome};

const CALL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const FAILURES_BEFORE_MOVING: u32 = 2;
/// So many draws all but certainly find a node that has not been tried, if there is one.
const DRAWS_MAX: usize = 100;
const LIFE_MAX: Duration = Duration::from_secs(8);
/// One provider of each kind lives for the whole run.
const LASTING_PROVIDERS: usize = 2;

/// The clients run until this is dropped.
pub struct NamingClients<T> {
    transport: Arc<T>,
    keep_all_alive: CancellationToken,
    _tasks: JoinSet<()>,
}

struct Client<T> {
    transport: Arc<T>,
    who: ClientId,
}

struct Connection<T: Transport> {
    node: NodeIndex,
    session: T::Session,
    pushes: mpsc::Receiver<List>,
}

impl<T: Transport> NamingClients<T> {
    pub fn start(transport: Arc<T>, providers: usize) -> Self {
        let (keep_all_alive, mut tasks) = (CancellationToken::new(), JoinSet::new());
        let client = |who| Client { transport: transport.clone(), who };
        for number in 0..providers {
            tasks.spawn(client(ClientId::Provider(number)).provide(number, keep_all_alive.clone()));
        }
        for number in 0..SUBSCRIBERS {
            tasks.spawn(client(ClientId::Subscriber(number)).subscribe());
        }
        Self { transport, keep_all_alive, _tasks: tasks }
    }

    /// Waits until the lasting providers have read a list, which they first do when they have registered.
    pub async fn await_providers(&self) {
        let have_read = |history: &History| {
            let has_read =
                |number| history.naming.lists().any(|(read, _)| read.who == ClientId::Provider(number));
            (0..LASTING_PROVIDERS).all(has_read)
        };
        self.await_history(have_read).await;
    }

    /// Call it when all faults are healed. It waits until the dead providers are gone and the subscribers have the
    /// last list, or until the checkers will report that they are late.
    pub async fn settle(&self) {
        if self.transport.flaw() == Some(Flaw::UndeadProvider) {
            self.await_history(has_undead_provider).await;
        }
        self.keep_all_alive.cancel();
        let (reader, recorder) = (
            Client { transport: self.transport.clone(), who: ClientId::FinalReader },
            self.transport.recorder(),
        );
        recorder.history().naming.calm_since = Some(recorder.now());
        if self.transport.flaw() == Some(Flaw::NoRedo) {
            // The instances that were not registered again stay until their grace period has ended.
            let is_missed = |history: &History| !present::check_live_providers(history).1.is_empty();
            reader.query_until(is_missed, dead::DELAY_MAX).await;
        }
        reader.query_until(dead::are_all_gone, dead::DELAY_MAX).await;
        reader.query_until(subscribers::have_converged, subscribers::DELAY_MAX).await;
    }

    /// It gives up after some lives of providers, and leaves it to the checkers to report what is missing.
    async fn await_history(&self, holds: impl Fn(&History) -> bool) {
        let wait = async {
            while !holds(&self.transport.recorder().history()) {
                sleep(RETRY_INTERVAL).await;
            }
        };
        timeout(3 * LIFE_MAX, wait).await.ok();
    }
}

impl<T: Transport> Client<T> {
    async fn provide(self, number: usize, keep_all_alive: CancellationToken) {
        let recorder = self.transport.recorder();
        loop {
            let (id, end) = (recorder.new_instance(), recorder.now() + self.transport.random_span(LIFE_MAX));
            let is_alive =
                || number < LASTING_PROVIDERS || keep_all_alive.is_cancelled() || recorder.now() < end;
            let connection = match number % 2 {
                0 => self.hold(id, &is_alive).await,
                _ => self.beat(id, &is_alive).await,
            };
            let node =
                connection.as_ref().map_or_else(|| self.transport.any_node(), |connection| connection.node);
            // This comes first, as the run may end before the deregistration is recorded.
            self.record(recorder.now(), node, NamingCall::Die(id), Outcome::Done(Reply::Ok));
            if self.transport.flaw() == Some(Flaw::UndeadProvider) {
                std::mem::forget(connection);
                continue;
            }
            let can_deregister = connection.is_some() || number % 2 == 1;
            if can_deregister && self.transport.random_span(CALL_INTERVAL) < CALL_INTERVAL / 2 {
                self.call(node, connection.as_ref().map(|one| &one.session), NamingCall::Deregister(id))
                    .await;
                self.query_any_node().await;
            }
        }
    }

    /// Keeps the instance registered on a connection. Returns the connection that it has at the end.
    async fn hold(&self, id: InstanceId, is_alive: &(impl Fn() -> bool + Sync)) -> Option<Connection<T>> {
        let mut is_registered = false;
        while is_alive() {
            let Some(mut connection) = self.connect().await else { continue };
            is_registered &= self.transport.flaw() == Some(Flaw::NoRedo);
            let (mut failures, mut pause) = (0, self.transport.random_span(CALL_INTERVAL));
            while failures < FAILURES_BEFORE_MOVING && timeout(pause, connection.pushes.recv()).await.is_err()
            {
                if !is_alive() {
                    return Some(connection);
                }
                let call = if is_registered { NamingCall::Poll(id) } else { NamingCall::Register(id) };
                let is_done = self.call(connection.node, Some(&connection.session), call).await.is_some();
                (failures, pause) = if is_done { (0, CALL_INTERVAL) } else { (failures + 1, RETRY_INTERVAL) };
                if is_done && !std::mem::replace(&mut is_registered, true) {
                    self.query_any_node().await;
                }
            }
        }
        None
    }

    /// Keeps the instance registered by beats. As the Java SDK 1.x does, it sends each to any node, and after a failure
    /// tries the others before it comes back to that one.
    async fn beat(&self, id: InstanceId, is_alive: &(impl Fn() -> bool + Sync)) -> Option<Connection<T>> {
        let (mut call, mut failed) = (NamingCall::Register(id), Vec::new());
        while is_alive() {
            let node = (0..DRAWS_MAX).map(|_| self.transport.any_node()).find(|node| !failed.contains(node));
            let node = node.unwrap_or_else(|| std::mem::take(&mut failed)[0]);
            let reply = self.call(node, None, call).await;
            if reply.is_some() {
                failed.clear()
            } else {
                failed.push(node)
            }
            match reply {
                Some(Reply::UnknownInstance) => call = NamingCall::Register(id),
                Some(_) if call == NamingCall::Register(id) => {
                    call = NamingCall::Beat(id);
                    // A query of a paused node would delay the next beat.
                    timeout(RETRY_INTERVAL, self.query_any_node()).await.ok();
                }
                Some(_) => sleep(CALL_INTERVAL).await,
                None => sleep(RETRY_INTERVAL).await,
            }
        }
        None
    }

    /// It never polls, as that would hide a lost push. Its queries only tell it whether its node is well.
    async fn subscribe(self) {
        let drops_lists = self.transport.flaw() == Some(Flaw::DroppedLists);
        loop {
            let Some(Connection { node, session, mut pushes }) = self.connect().await else { continue };
            let (start, mut is_subscribed, mut failures) = (self.transport.recorder().now(), false, 0);
            while failures < FAILURES_BEFORE_MOVING {
                let call = if is_subscribed { NamingCall::Query } else { NamingCall::Subscribe };
                let is_done = self.call(node, Some(&session), call).await.is_some();
                (is_subscribed, failures) =
                    (is_subscribed || is_done, if is_done { 0 } else { failures + 1 });
                let receive = async {
                    while let Some(list) = pushes.recv().await {
                        if !drops_lists {
                            self.record(start, node, NamingCall::Push, Outcome::Done(Reply::List(list)));
                        }
                    }
                };
                if timeout(2 * CALL_INTERVAL, receive).await.is_ok() {
                    break;
                }
            }
        }
    }

    async fn connect(&self) -> Option<Connection<T>> {
        sleep(self.transport.random_span(RETRY_INTERVAL)).await;
        let node = self.transport.any_node();
        let (session, pushes) = self.transport.connect(node).await?;
        Some(Connection { node, session, pushes })
    }

    /// The last query begins after the limit, so that a checker has its evidence.
    async fn query_until(&self, holds: fn(&History) -> bool, limit: Duration) {
        let recorder = self.transport.recorder();
        let deadline = recorder.now() + limit + CALL_INTERVAL;
        loop {
            let is_late = recorder.now() > deadline;
            self.query_any_node().await;
            if is_late || holds(&recorder.history()) {
                return;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// A query that follows a change at once is the most likely to miss it.
    async fn query_any_node(&self) {
        self.call(self.transport.any_node(), None, NamingCall::Query).await;
    }

    async fn call(&self, node: NodeIndex, session: Option<&T::Session>, call: NamingCall) -> Option<Reply> {
        let start = self.transport.recorder().now();
        let answer = self.transport.call(node, session, call).await;
        let reply = answer.done().cloned();
        self.record(start, node, call, answer);
        reply
    }

    fn record(&self, start: Time, node: NodeIndex, call: NamingCall, answer: Outcome<Reply>) {
        let recorder = self.transport.recorder();
        let calls = &mut recorder.history().naming.calls;
        calls.push(CallRecord { start, end: recorder.now(), who: self.who, node, call, answer });
    }
}

/// Whether a provider has ended after it had polled on the connection that holds its instance.
fn has_undead_provider(history: &History) -> bool {
    let has_done =
        |call| history.naming.calls.iter().any(|one| one.call == call && one.answer.done().is_some());
    history
        .naming
        .calls
        .iter()
        .any(|one| matches!(one.call, NamingCall::Die(id) if has_done(NamingCall::Poll(id))))
}
