//! The links between the machines, and their faults.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use promises::operation::{NodeIndex, Time};

use crate::plan::MACHINES_MAX;
use crate::world::os::now;
use crate::world::state::World;

/// TCP sends a lost packet again after this time, and then at doubling intervals.
pub const RETRANSMIT_AFTER: Duration = Duration::from_millis(200);
const RETRANSMITS_MAX: u32 = 4;
const LOSS_CHANCE: f64 = 0.2;

/// The way from one machine to another. Each fault lasts until its time.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub cut_until: Time,
    /// A firewall answers each new connection as if nothing listened.
    pub refusing_until: Time,
    pub lossy_until: Time,
    pub slow_until: Time,
    pub slow_by: Duration,
}

pub struct Links {
    pub world: Arc<World>,
    links: Mutex<[[Link; MACHINES_MAX]; MACHINES_MAX]>,
    is_unpowered: Mutex<[bool; MACHINES_MAX]>,
}

impl Links {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, links: Mutex::default(), is_unpowered: Mutex::default() }
    }

    pub fn change(&self, from: NodeIndex, to: NodeIndex, change: impl FnOnce(&mut Link)) {
        change(&mut self.links.lock()[from.0][to.0]);
    }

    /// A machine with no power answers nothing, and so does not even refuse a connection.
    pub fn set_power(&self, node: NodeIndex, has_power: bool) {
        self.is_unpowered.lock()[node.0] = !has_power;
    }

    pub fn carries(&self, from: NodeIndex, to: NodeIndex) -> bool {
        now() >= self.links.lock()[from.0][to.0].cut_until && !self.is_unpowered.lock()[to.0]
    }

    pub fn refuses(&self, from: NodeIndex, to: NodeIndex) -> bool {
        now() < self.links.lock()[from.0][to.0].refusing_until
    }

    /// Returns how long the next packet takes, with any retransmissions.
    pub fn latency(&self, from: NodeIndex, to: NodeIndex) -> Duration {
        let (link, world) = (self.links.lock()[from.0][to.0], &self.world);
        let mut latency = world.plan.network_latency + world.up_to(world.plan.network_latency);
        if now() < link.slow_until {
            latency += world.up_to(link.slow_by);
        }
        if now() < link.lossy_until {
            let losses = (0..RETRANSMITS_MAX).take_while(|_| world.chance(LOSS_CHANCE));
            latency += losses.map(|earlier| RETRANSMIT_AFTER * 2u32.pow(earlier)).sum::<Duration>();
        }
        latency
    }
}
