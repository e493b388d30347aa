//! The state of one client's TCP connection. A unary call uses the session of the stream on its connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use model::auth::{Caller, Labels};
use parking_lot::Mutex;
use service::Listener;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How long a call waits for its session. Some SDKs do not wait for the setup ack, so a call can arrive
/// first.
const SETUP_WAIT: Duration = Duration::from_secs(1);

/// The idle time after which a client is probed. SDKs send a health check after 5 s without traffic.
const PROBE_AFTER: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// An SDK needs one stream, and a second while it replaces the first.
const STREAMS_MAX: usize = 8;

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
}

/// The labels and listens of a client, from its setup request until its stream ends.
pub struct Session {
    pub labels: Arc<Labels>,
    pub listener: Listener,
}

impl Session {
    pub fn is_csharp(&self) -> bool {
        self.labels.get(Caller::SDK_LABEL).is_some_and(|sdk| sdk.starts_with("Nacos-CSharp-Client"))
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
    pub fn new(env: &Env, peer: SocketAddr) -> Self {
        let number = env.random_u64();
        Self {
            id: format!("{:08x}_{}_{}", number as u32, peer.ip(), peer.port()),
            number,
            streams: Semaphore::new(STREAMS_MAX).into(),
            state: watch::Sender::new(State::AwaitingSetup),
            last_active: Mutex::new(Instant::now()),
            probe: Notify::new(),
            disconnect: Notify::new(),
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

    /// Ends the connection's stream, so that the client reconnects and sends all its listens again.
    pub fn disconnect(&self) {
        self.disconnect.notify_waiters();
    }

    pub async fn disconnect_requested(&self) -> &'static str {
        self.disconnect.notified().await;
        "this node could not register a listen; connect again"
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
                    return;
                }
            }
        }
    }
}
