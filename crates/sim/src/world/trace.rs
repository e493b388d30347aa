//! The record of a run: a hash of all that happened, a timeline for people, counts, and violations.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use promises::operation::{NodeIndex, Time};
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer};

use crate::fault::Fault;
use crate::world::os::now;

#[derive(Clone, Default)]
pub struct Trace(Arc<Mutex<Record>>);

#[derive(Default)]
pub struct Record {
    hasher: DefaultHasher,
    pub timeline: Vec<(Time, String)>,
    pub faults: BTreeMap<String, u64>,
    pub reached: BTreeMap<String, u64>,
    pub violations: Vec<(Time, String)>,
    /// The node whose code is running, which its log lines do not say.
    pub running: Option<NodeIndex>,
}

impl Trace {
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock()
    }

    /// Adds an event and its time to the hash.
    pub fn add(&self, event: impl Hash) {
        (now(), event).hash(&mut self.record().hasher);
    }

    pub fn hash(&self) -> u64 {
        self.record().hasher.finish()
    }

    pub fn note(&self, text: impl Display) {
        let text = text.to_string();
        self.add(&text);
        self.record().timeline.push((now(), text));
    }

    pub fn fault(&self, fault: Fault, detail: impl Display) {
        self.note(format_args!("fault {fault}: {detail}"));
        *self.record().faults.entry(fault.to_string()).or_default() += 1;
    }

    pub fn reach(&self, path: impl Display) {
        *self.record().reached.entry(path.to_string()).or_default() += 1;
    }

    /// Ends the run after the present step.
    pub fn violation(&self, text: impl Display) {
        let text = text.to_string();
        self.record().violations.push((now(), text));
    }
}

/// Log lines stay out of the hash, so that a run is the same at any verbosity.
impl<S: tracing::Subscriber> Layer<S> for Trace {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = self.record().running.map_or("operator:".into(), |node| format!("{node}:"));
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => line += &format!(" {value:?}"),
            name => line += &format!(" {name}={value:?}"),
        });
        self.record().timeline.push((now(), line));
    }
}
