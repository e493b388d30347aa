//! The state of one client's TCP connection. A unary call uses the session of the stream on its connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base::env::Env;
use gateway::Accepted;
use model::auth::{Caller, Labels};
use parking_lot::Mutex;
use service::{Closing, Listener, ProviderSession, Subscriber};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

/// How long a call waits for its session. Some SDKs do not wait for the setup ack, so a call can arrive
/// first.
const SETUP_WAIT: Duration = Duration::from_secs(1);

/// The idle time after which a client is probed. SDKs send a health check after 5 s without traffic.
const PROBE_AFTER: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// An SDK needs one stream, and a second while it replaces the first.
const STREAMS_MAX: usize = 8;

/// How each SDK's version begins.
pub const CSHARP_SDK: &str = "Nacos-CSharp-Client";
pub const GO_SDK: &str = "Nacos-Go-Client";
const PYTHON_SDK: &str = "Nacos-Python-Client";

/// How long an SDK may take to reconnect and to register again. Python's does that only every 30 s.
const REDO_TIME_MAX: Duration = Duration::from_secs(15);
const PYTHON_REDO_TIME_MAX: Duration = Duration::from_secs(45);

pub struct Connection {
    pub id: String,
    /// A random number, which is very likely unique across the cluster.
    pub number: u64,
    /// One permit for each stream that may be open at once.
    pub streams: Arc<Semaphore>,
    state: watch::Sender<State>,
    last_active: Mutex<Instant>,
    probe: Notify,
    disconnect: Notify,
    is_proxied: bool,
    is_unresponsive: AtomicBool,
    /// Cancelled if the gateway drops the connection.
    abort: CancellationToken,
}

/// The labels and listens of a client, from its setup request until its stream ends.
pub struct Session {
    pub labels: Arc<Labels>,
    pub listener: Listener,
    /// An SDK has a connection of its own for service discovery, and only that one has this.
    pub naming: Option<Box<NamingSession>>,
}

pub struct NamingSession {
    pub provider: ProviderSession,
    pub subscriber: Subscriber,
}

impl Session {
    pub fn is_from(&self, sdk: &str) -> bool {
        self.labels.get(Caller::SDK_LABEL).is_some_and(|version| version.starts_with(sdk))
    }
}

enum State {
    AwaitingSetup,
    Open(Arc<Session>),
    Ended,
}

impl State {
    fn is(&self, session: &Arc<Session>) -> bool {
        matches!(self, Self::Open(open) if Arc::ptr_eq(open, session))
    }
}

impl Connection {
    pub fn new(env: &Env, accepted: &Accepted) -> Self {
        let (number, peer) = (env.random_u64(), accepted.peer);
        Self {
            id: format!("{:08x}_{}_{}", number as u32, peer.ip(), peer.port()),
            number,
            streams: Semaphore::new(STREAMS_MAX).into(),
            state: watch::Sender::new(State::AwaitingSetup),
            last_active: Mutex::new(Instant::now()),
            probe: Notify::new(),
            disconnect: Notify::new(),
            is_proxied: accepted.is_proxied(),
            is_unresponsive: false.into(),
            abort: accepted.abort.clone(),
        }
    }

    pub async fn session(&self) -> Option<Arc<Session>> {
        if let State::Open(session) = &*self.state.borrow() {
            return Some(session.clone());
        }
        let mut state = self.state.subscribe();
        let settled = timeout(SETUP_WAIT, state.wait_for(|state| !matches!(state, State::AwaitingSetup)));
        match &*settled.await.ok()?.ok()? {
            State::Open(session) => Some(session.clone()),
            State::AwaitingSetup | State::Ended => None,
        }
    }

    /// Makes `session` the current session, until it ends or a later one replaces it.
    pub fn open(&self, session: Arc<Session>) {
        self.state.send_replace(State::Open(session));
    }

    pub async fn replaced(&self, session: &Arc<Session>) {
        self.state.subscribe().wait_for(|state| !state.is(session)).await.ok();
    }

    pub fn end(&self, session: &Arc<Session>) {
        self.state.send_if_modified(|state| {
            let is_current = state.is(session);
            if is_current {
                *state = State::Ended;
            }
            is_current
        });
    }

    /// Ends the connection's stream, so that the client reconnects and sends all its listens and instances again.
    pub fn disconnect(&self) {
        self.disconnect.notify_waiters();
    }

    /// Records that the node has failed a call, which may make a provider move to another node.
    pub fn call_failed(&self) {
        if let State::Open(session) = &*self.state.borrow() {
            session.naming.iter().for_each(|naming| naming.provider.call_failed());
        }
    }

    /// Closes the socket, and drops all that is not sent yet.
    pub fn abort(&self) {
        self.abort.cancel();
    }

    pub async fn disconnect_requested(&self) -> &'static str {
        self.disconnect.notified().await;
        "this node could not register a listen or an instance; connect again"
    }

    /// Says who has closed the session's stream. `None` means the gateway.
    pub fn closing(&self, session: &Session) -> Option<Closing> {
        match self.is_unresponsive.load(Ordering::Relaxed) {
            _ if self.abort.is_cancelled() => None,
            true => Some(Closing::Silent),
            false if !self.is_proxied => Some(Closing::ByClient),
            false if session.is_from(PYTHON_SDK) => Some(Closing::ByProxy(PYTHON_REDO_TIME_MAX)),
            false => Some(Closing::ByProxy(REDO_TIME_MAX)),
        }
    }

    pub fn mark_active(&self) {
        *self.last_active.lock() = Instant::now();
    }

    /// Resolves when the client has been idle for long enough to be probed.
    pub async fn probe_due(&self) {
        self.probe.notified().await;
    }

    /// Resolves when the client has been idle, and has not answered a probe in time.
    pub async fn unresponsive(&self) {
        loop {
            let last_active = *self.last_active.lock();
            let still_idle = || *self.last_active.lock() == last_active;
            sleep_until(last_active + PROBE_AFTER).await;
            if still_idle() {
                self.probe.notify_one();
                sleep(PROBE_TIMEOUT).await;
                if still_idle() {
                    return self.is_unresponsive.store(true, Ordering::Relaxed);
                }
            }
        }
    }
}
