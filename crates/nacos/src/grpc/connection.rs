//! One client's TCP connection. A unary call belongs to the stream on the same connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use model::auth::{Caller, Labels};
use parking_lot::Mutex;
use service::Listener;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// Some SDKs do not wait to hear that they are set up, so a call can overtake its setup.
const SETUP_WAIT: Duration = Duration::from_secs(1);

/// SDKs send a health check after 5 s of quiet.
const PROBE_AFTER: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// An SDK has one, and a second while it replaces that.
const STREAMS_MAX: usize = 8;

pub struct Connection {
    pub id: String,
    /// No other connection to any node is likely to have the same.
    pub number: u64,
    /// A place for each stream that may be open at once.
    pub streams: Arc<Semaphore>,
    state: watch::Sender<State>,
    last_heard: Mutex<Instant>,
    probe: Notify,
    dismissed: Notify,
}

/// What a client has set up on a stream.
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
    pub fn new(peer: SocketAddr) -> Self {
        let number = rand::random();
        Self {
            id: format!("{:08x}_{}_{}", number as u32, peer.ip(), peer.port()),
            number,
            streams: Semaphore::new(STREAMS_MAX).into(),
            state: watch::Sender::new(State::AwaitingSetup),
            last_heard: Mutex::new(Instant::now()),
            probe: Notify::new(),
            dismissed: Notify::new(),
        }
    }

    pub async fn session(&self) -> Option<Arc<Session>> {
        let mut state = self.state.subscribe();
        let settled = timeout(SETUP_WAIT, state.wait_for(|state| !matches!(state, State::AwaitingSetup)));
        match &*settled.await.ok()?.ok()? {
            State::Open(session) => Some(session.clone()),
            State::AwaitingSetup | State::Ended => None,
        }
    }

    /// Makes `session` the one that calls belong to, until it is ended or a later one replaces it.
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

    /// Ends its stream, so that the client connects anew and sends all its listens again.
    pub fn dismiss(&self) {
        self.dismissed.notify_waiters();
    }

    pub async fn dismissal(&self) -> &'static str {
        self.dismissed.notified().await;
        "this node could not take a listen; connect again"
    }

    pub fn heard(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    /// Returns when the client should be asked for a sign of life.
    pub async fn probe_wanted(&self) {
        self.probe.notified().await;
    }

    /// Returns when the client has been quiet for long, and has not answered a probe.
    pub async fn gone_silent(&self) {
        loop {
            let heard = *self.last_heard.lock();
            let still_quiet = || *self.last_heard.lock() == heard;
            sleep_until(heard + PROBE_AFTER).await;
            if still_quiet() {
                self.probe.notify_one();
                sleep(PROBE_TIMEOUT).await;
                if still_quiet() {
                    return;
                }
            }
        }
    }
}
