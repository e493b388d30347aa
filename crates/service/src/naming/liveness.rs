//! What this node knows about who is alive. The leader asks for it, and it never enters the log.

use std::collections::HashMap;
use std::time::Duration;

use base::codec;
use model::naming::{InstanceKey, LeaseId, ServiceKey};
use parking_lot::Mutex;
use raft::Raft;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::availability::Availability;

const TICK: Duration = Duration::from_millis(500);
/// A tick that comes this long after the last shows that the process was paused. SDKs give up after 3 s.
const PAUSE_MIN: Duration = Duration::from_secs(2);
/// For this long after the node has failed a client, the client may be moving to another node.
const MOVE_TIME_MAX: Duration = Duration::from_secs(15);
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// Names an instance that beats, in few bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BeatId([u8; 16]);

impl BeatId {
    pub fn of(service: &ServiceKey, instance: &InstanceKey) -> Self {
        Self(codec::digest(&(service, instance)))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LivenessReport {
    /// The lease that the node renews. A node that cannot commit renews none, as it could not remove a provider.
    pub lease: Option<LeaseId>,
    /// See [`Liveness::uptime`].
    pub uptime: Duration,
    /// How long ago the node has heard each of the instances that it was asked about.
    pub silences: Vec<Option<Duration>>,
}

pub struct Liveness {
    health: Mutex<Health>,
    /// The lease that this node holds or has asked for, and when it was last renewed.
    lease: Mutex<Option<(LeaseId, Instant)>>,
    beats: Mutex<HashMap<BeatId, Beat>>,
}

struct Health {
    last_tick: Instant,
    /// The last tick that found the node unhealthy, or that ended a pause.
    interrupted: Instant,
}

struct Beat {
    heard: Instant,
    matters_for: Duration,
}

impl Liveness {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            health: Health { last_tick: now, interrupted: now }.into(),
            lease: Mutex::default(),
            beats: Mutex::default(),
        }
    }

    /// Returns for how long this node has served without a pause or an outage. Only for that long does a client's
    /// silence say anything about the client.
    pub fn uptime(&self) -> Duration {
        let Health { last_tick, interrupted } = *self.health.lock();
        let is_interrupted = interrupted == last_tick || last_tick.elapsed() >= PAUSE_MIN;
        if is_interrupted { Duration::ZERO } else { interrupted.elapsed() }
    }

    /// Returns when this node was last known to be paused or unhealthy.
    pub fn last_interruption(&self) -> Instant {
        let Health { last_tick, interrupted } = *self.health.lock();
        if last_tick.elapsed() >= PAUSE_MIN { Instant::now() } else { interrupted }
    }

    /// Whether this node has given the client of a connection a reason to close it, so that a close proves nothing.
    pub fn may_be_moving(
        &self,
        availability: &Availability,
        opened: Instant,
        last_failure: Option<Instant>,
    ) -> bool {
        let interruption = Some(self.last_interruption()).filter(|at| *at >= opened);
        availability.check_healthy().is_err()
            || last_failure.max(interruption).is_some_and(|at| at.elapsed() < MOVE_TIME_MAX)
    }

    /// Whether the timeouts that began then still count. Without a quorum nothing expires, and afterwards each begins again.
    pub fn has_led_since(&self, raft: &Raft, availability: &Availability, began: Instant) -> bool {
        raft.cluster().is_leader() && availability.has_quorum() && self.last_interruption() < began
    }

    pub fn lease(&self) -> Option<LeaseId> {
        self.lease.lock().map(|(id, _)| id)
    }

    /// Setting a lease also counts as its renewal.
    pub fn set_lease(&self, lease: Option<LeaseId>) {
        *self.lease.lock() = lease.map(|id| (id, Instant::now()));
    }

    /// Returns when the leader has not asked for the lease for this long.
    pub async fn wait_until_unrenewed_for(&self, span: Duration) {
        let left = || span.saturating_sub(self.lease.lock().map_or(Duration::ZERO, |(_, at)| at.elapsed()));
        while !left().is_zero() {
            sleep(left()).await;
        }
    }

    pub fn record_beat(&self, id: BeatId, matters_for: Duration) {
        self.beats.lock().insert(id, Beat { heard: Instant::now(), matters_for });
    }

    pub fn report(&self, instances: &[BeatId]) -> LivenessReport {
        let uptime = self.uptime();
        let lease = self.lease.lock().as_mut().filter(|_| !uptime.is_zero()).map(|(id, renewed)| {
            *renewed = Instant::now();
            *id
        });
        let beats = self.beats.lock();
        let silences = instances.iter().map(|id| Some(beats.get(id)?.heard.elapsed())).collect();
        LivenessReport { lease, uptime, silences }
    }

    /// Watches the node's health, and forgets old beats. It never returns.
    pub async fn run(&self, availability: &Availability) {
        let mut pruned = Instant::now();
        loop {
            sleep(TICK).await;
            let (now, is_healthy) = (Instant::now(), availability.check_healthy().is_ok());
            let health = &mut *self.health.lock();
            if !is_healthy || now - health.last_tick >= PAUSE_MIN {
                health.interrupted = now;
            }
            health.last_tick = now;
            if now - pruned >= PRUNE_INTERVAL {
                let mut beats = self.beats.lock();
                beats.retain(|_, beat| now.saturating_duration_since(beat.heard) < beat.matters_for);
                beats.shrink_to_fit();
                pruned = now;
            }
        }
    }
}
