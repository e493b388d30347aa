//! Applies the commands of RocketMQ's name server, and has their observer.

use model::Outcome;
use model::routes::{self, RouteCommand, Routes};

use crate::batch::StateBatch;
use crate::context::ApplyContext;
use crate::routes::records::store_difference;

pub trait RouteObserver: Send + Sync {
    /// Called when the routes may have changed. It must not block on a disk or a socket.
    fn routes_changed(&self, routes: &Routes);
}

pub(crate) struct RouteApplier<'a> {
    before: &'a Routes,
    changed: Option<Routes>,
}

impl<'a> RouteApplier<'a> {
    pub fn new(before: &'a Routes) -> Self {
        Self { before, changed: None }
    }

    /// No command takes a revision, as each may come once from every node.
    pub fn apply(&mut self, context: &ApplyContext, command: &RouteCommand) -> Outcome {
        self.changed = Some(routes::apply(self.changed.as_ref().unwrap_or(self.before), command)?);
        context.same_revision()
    }

    /// Adds the records that have changed to the batch, and returns the new routes if there are any.
    pub fn finish(self, batch: &mut StateBatch) -> Option<Routes> {
        self.changed.inspect(|after| store_difference(batch, self.before, after))
    }
}
