//! One run of a node, from its start until it ends.

use std::sync::{Arc, OnceLock};

use base::failpoint::Failpoint;
use parking_lot::Mutex;
use promises::operation::{NodeIndex, Time};
use tokio_util::sync::CancellationToken;

use crate::fault::{Fault, Stop};
use crate::reach::stopped_at;
use crate::world::events::EventQueue;
use crate::world::state::World;

/// The threads of a node, each kind as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray)]
pub enum Threads {
    Clients,
    Raft,
    Blocking,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The operating system goes on, so it closes the sockets and keeps what was written.
    Exit,
    PowerCut,
}

type EndHook = Box<dyn FnOnce(End) + Send>;

pub struct Process {
    pub node: NodeIndex,
    pub world: Arc<World>,
    /// Each blocking job waits here for as long as it would take, and then runs in one step.
    pub jobs: EventQueue,
    pub terminate: CancellationToken,
    pub ended: CancellationToken,
    end: OnceLock<End>,
    end_hooks: Mutex<Vec<EndHook>>,
    held_until: Mutex<[Time; 3]>,
}

impl Process {
    pub fn new(world: Arc<World>, node: NodeIndex) -> Self {
        Self {
            node,
            world,
            jobs: EventQueue::default(),
            terminate: CancellationToken::new(),
            ended: CancellationToken::new(),
            end: OnceLock::new(),
            end_hooks: Mutex::default(),
            held_until: Mutex::default(),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.end.get().is_none()
    }

    pub fn how_ended(&self) -> Option<End> {
        self.end.get().copied()
    }

    pub fn on_end(&self, hook: impl FnOnce(End) + Send + 'static) {
        self.end_hooks.lock().push(Box::new(hook));
    }

    /// If this comes in the middle of a step, the code runs to the end of that step. But nothing that it does
    /// from now on reaches a disk, a peer or a client.
    pub fn end(&self, end: End) {
        if self.end.set(end).is_ok() {
            let hooks = std::mem::take(&mut *self.end_hooks.lock());
            hooks.into_iter().for_each(|hook| hook(end));
            self.ended.cancel();
        }
    }

    /// Returns false if that changes nothing.
    pub fn stop(&self, stop: Stop) -> bool {
        let has_effect = self.is_alive() && !(stop == Stop::Terminate && self.terminate.is_cancelled());
        match stop {
            Stop::Kill => self.end(End::Exit),
            Stop::PowerCut => self.end(End::PowerCut),
            Stop::Terminate => self.terminate.cancel(),
        }
        has_effect
    }

    pub fn hold(&self, threads: Threads, until: Time) {
        self.held_until.lock()[threads as usize] = until;
    }

    pub fn held_until(&self, threads: Threads) -> Time {
        self.held_until.lock()[threads as usize]
    }

    /// Gives the process a chance to crash between two of its writes to a disk or a socket.
    pub fn may_crash(&self) {
        if self.world.fault_by_chance(self.world.plan.crash_chance_per_write) {
            let stop = if self.world.chance(0.5) { Stop::Kill } else { Stop::PowerCut };
            if self.stop(stop) {
                self.world.trace.fault(Fault::CrashAtWrite, format_args!("{stop} of {}", self.node));
            }
        }
    }

    pub fn reach_failpoint(&self, point: Failpoint) {
        if !self.is_alive() {
            return;
        }
        self.world.trace.reach(point);
        for &(_, stop, chance) in self.world.plan.failpoints.iter().filter(|(armed, ..)| *armed == point) {
            if self.world.fault_by_chance(chance) && self.stop(stop) {
                self.world
                    .trace
                    .fault(Fault::StopAtFailpoint, format_args!("{stop} of {} at {point}", self.node));
                self.world.trace.reach(stopped_at(point, stop));
            }
        }
    }
}
