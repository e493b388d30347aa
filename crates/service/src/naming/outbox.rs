//! One client's subscriptions, and the lists that are due to be pushed to it.
//!
//! A push carries the whole list, and the next one waits for its ack. So changes merge, and a slow client has no
//! backlog. Most SDKs never poll, so a push is repeated until it is acked.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use base::planted::Bug;
use model::naming::{InstanceFilter, ServiceKey};
use tokio::time::Instant;

use crate::metrics::naming::NamingMetrics;
use crate::naming::listing::Listing;

/// A push follows each subscription, because Java and Rust discard the reply when they subscribe again after a
/// reconnection. It waits this long, as Java would otherwise let a late reply overwrite a newer push.
const FIRST_PUSH_AFTER: Duration = Duration::from_millis(500);
const ACK_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a push that may not be sent yet waits before it is considered again.
const POSTPONEMENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outbox {
    subscriptions: HashMap<ServiceKey, Subscription>,
    due: BTreeSet<(Instant, ServiceKey)>,
    /// The service of each push that awaits its ack, by the id of its listing.
    unacked: HashMap<u64, ServiceKey>,
    /// The subscriptions that were made without a read barrier. The client may know more than this node.
    pub unverified: BTreeSet<ServiceKey>,
}

struct Subscription {
    filter: InstanceFilter,
    /// The highest stamp that the client was given, or is about to be.
    stamp_ms: u64,
    due: Option<Instant>,
    first_push_at: Option<Instant>,
    /// Whether the reply to the subscription is still being made. A change waits for it, up to the first push.
    awaits_reply: bool,
    /// The list to push next, and when the oldest change that it brings was applied.
    unsent: Option<(Arc<Listing>, Instant)>,
    unacked: Option<SentPush>,
}

impl Subscription {
    fn next_due(&self, now: Instant) -> Option<Instant> {
        self.unsent.as_ref().map(|_| now).or(self.first_push_at)
    }
}

struct SentPush {
    listing_id: u64,
    changed_at: Instant,
    is_usable: bool,
}

impl Outbox {
    pub fn len(&self) -> usize {
        self.subscriptions.len()
    }

    pub fn pending_pushes(&self) -> usize {
        self.due.len()
    }

    pub fn filter(&self, service: &ServiceKey) -> Option<&InstanceFilter> {
        self.subscriptions.get(service).map(|subscription| &subscription.filter)
    }

    pub fn services(&self) -> impl Iterator<Item = &ServiceKey> {
        self.subscriptions.keys()
    }

    /// Replaces any earlier subscription to the service.
    pub fn subscribe(&mut self, service: ServiceKey, filter: InstanceFilter, now: Instant) {
        self.unsubscribe(&service);
        let first_push_at = Some(now + FIRST_PUSH_AFTER);
        let subscription = Subscription {
            filter,
            stamp_ms: 0,
            due: None,
            first_push_at,
            awaits_reply: true,
            unsent: None,
            unacked: None,
        };
        self.subscriptions.insert(service.clone(), subscription);
        self.schedule(&service, first_push_at);
    }

    /// Returns whether there was such a subscription.
    pub fn unsubscribe(&mut self, service: &ServiceKey) -> bool {
        self.schedule(service, None);
        self.unverified.remove(service);
        let removed = self.subscriptions.remove(service);
        if let Some(sent) = removed.as_ref().and_then(|subscription| subscription.unacked.as_ref()) {
            self.unacked.remove(&sent.listing_id);
        }
        removed.is_some()
    }

    /// Records that the client has got this list in a reply, so that no older one is pushed.
    pub fn answered(&mut self, listing: &Listing) {
        if let Some(subscription) = self.subscriptions.get_mut(&listing.service) {
            subscription.stamp_ms = subscription.stamp_ms.max(listing.stamp_ms);
            subscription.unsent.take_if(|(unsent, _)| unsent.stamp_ms < listing.stamp_ms);
        }
    }

    /// Records that the reply is on its way. The first push is timed from now, even if there has been one.
    pub fn replied(&mut self, service: &ServiceKey, now: Instant) {
        let Some(subscription) = self.subscriptions.get_mut(service) else {
            return;
        };
        (subscription.awaits_reply, subscription.first_push_at) = (false, Some(now + FIRST_PUSH_AFTER));
        if subscription.unacked.is_none() {
            let due = subscription.next_due(now);
            self.schedule(service, due);
        }
    }

    /// Call it after a barrier that began when these subscriptions existed. A list from before that is not pushed.
    pub fn verified(&mut self, services: &BTreeSet<ServiceKey>) {
        for service in services.iter().filter(|service| self.unverified.remove(service)) {
            self.subscriptions.get_mut(service).and_then(|subscription| subscription.unsent.take());
        }
    }

    pub fn changed(&mut self, listing: Arc<Listing>, changed_at: Instant) {
        let service = listing.service.clone();
        let Some(subscription) =
            self.subscriptions.get_mut(&service).filter(|one| one.stamp_ms < listing.stamp_ms)
        else {
            return;
        };
        let oldest = subscription.unsent.take().map_or(changed_at, |(_, at)| at);
        (subscription.stamp_ms, subscription.unsent) = (listing.stamp_ms, Some((listing, oldest)));
        if subscription.unacked.is_none() && !subscription.awaits_reply {
            self.schedule(&service, Some(changed_at));
        }
    }

    pub fn acked(&mut self, listing_id: u64, metrics: &NamingMetrics, now: Instant) {
        let Some(service) = self.unacked.remove(&listing_id) else {
            return;
        };
        let Some(subscription) = self.subscriptions.get_mut(&service) else {
            return;
        };
        if let Some(sent) = subscription.unacked.take() {
            metrics.push_acked(now - sent.changed_at, sent.is_usable);
        }
        if Bug::LostPush.is_planted() {
            subscription.unsent = None;
        }
        let due = subscription.next_due(now);
        self.schedule(&service, due);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.first().map(|(at, _)| *at)
    }

    /// Returns the next list to push now, if any. `may_push` also learns whether the subscription is verified.
    pub fn take_due(
        &mut self,
        latest: impl Fn(&ServiceKey, &InstanceFilter) -> Arc<Listing>,
        may_push: impl Fn(&Listing, bool) -> bool,
        metrics: &NamingMetrics,
        now: Instant,
    ) -> Option<Arc<Listing>> {
        loop {
            let (_, service) = self.due.first().filter(|(at, _)| *at <= now)?.clone();
            let subscription = self.subscriptions.get_mut(&service)?;
            let (listing, changed_at) =
                subscription.unsent.take().unwrap_or_else(|| (latest(&service, &subscription.filter), now));
            if listing.stamp_ms < subscription.stamp_ms
                || !may_push(&listing, !self.unverified.contains(&service))
            {
                subscription.first_push_at = Some(now + POSTPONEMENT);
                self.schedule(&service, Some(now + POSTPONEMENT));
                continue;
            }
            let sent = SentPush { listing_id: listing.id, changed_at, is_usable: listing.is_usable() };
            if let Some(unanswered) = subscription.unacked.replace(sent) {
                self.unacked.remove(&unanswered.listing_id);
                metrics.push_failed();
            }
            (subscription.stamp_ms, subscription.awaits_reply) = (listing.stamp_ms, false);
            subscription.first_push_at.take_if(|at| *at <= now);
            self.unacked.insert(listing.id, service.clone());
            self.schedule(&service, Some(now + ACK_TIMEOUT));
            return Some(listing);
        }
    }

    fn schedule(&mut self, service: &ServiceKey, due: Option<Instant>) {
        let Some(subscription) = self.subscriptions.get_mut(service) else {
            return;
        };
        if let Some(earlier) = std::mem::replace(&mut subscription.due, due) {
            self.due.remove(&(earlier, service.clone()));
        }
        self.due.extend(due.map(|at| (at, service.clone())));
    }
}
