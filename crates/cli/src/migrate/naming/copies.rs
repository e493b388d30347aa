//! The copies that a mirror has registered on one side.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use itertools::Itertools;
use model::naming::{Instance, Metadata, ServiceKey};
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval};

use super::routes::NamingRoutes;
use crate::migrate::nacos_client::Error;
use crate::terminal::print_line;

const MARK: &str = "raftconf.mirrored";
/// The entries of metadata that would give a copy the timeouts of its original.
const TIMING_PREFIXES: [&str; 2] = ["preserved.heart.beat.", "preserved.ip.delete."];
/// A copy turns unhealthy after three times as long.
const BEAT_INTERVAL: Duration = Duration::from_secs(5);
const BEATS_AT_ONCE: usize = 64;
const CHANGES_AT_ONCE: usize = 8;
/// How long providers may take to register again after an outage. The Python SDK does so only every 30 s.
const REDO_TIME_MAX: Duration = Duration::from_secs(45);

/// A service, and the address of one of its instances. A server keeps one instance that beats for each address.
type CopyKey = (ServiceKey, String);

pub struct Copies<'a> {
    pub routes: NamingRoutes<'a>,
    held: Mutex<BTreeMap<CopyKey, HeldCopy>>,
}

#[derive(Clone)]
struct HeldCopy {
    instance: Instance,
    /// When its original was last listed.
    seen: Instant,
    /// Its withdrawal has begun. It gets no more beats, so it expires even if it cannot be deregistered.
    is_withdrawn: bool,
}

/// A service's instances on this side and on the other.
pub struct Lists<'a> {
    pub here: &'a [Instance],
    pub there: &'a [Instance],
    pub outage_there: Option<Instant>,
}

pub struct Update {
    pub errors: Vec<Error>,
    /// Whether the service must be read again even if it does not change.
    pub is_pending: bool,
}

/// What a server lists at an address.
#[derive(Clone, Copy)]
struct Listed {
    has_original: bool,
    has_copy: bool,
}

impl<'a> Copies<'a> {
    pub fn new(routes: NamingRoutes<'a>) -> Self {
        Self { routes, held: Mutex::default() }
    }

    /// A copy that is refused does not hold up the others.
    pub async fn update(
        &self,
        service: &ServiceKey,
        Lists { here, there, outage_there }: Lists<'_>,
    ) -> Update {
        let addresses = |is_wanted: fn(&Instance) -> bool| -> BTreeSet<_> {
            here.iter().filter(|one| is_wanted(one)).map(|one| one.key.address()).collect()
        };
        let (originals, copies) = (addresses(is_live_original), addresses(is_copy));
        let listed = |address: &String| Listed {
            has_original: originals.contains(address),
            has_copy: copies.contains(address),
        };
        let missing = there.iter().filter(|one| one.is_ephemeral && is_live_original(one));
        let missing = missing.filter(|one| !originals.contains(&one.key.address()));
        // All mirrors must choose the same instance for an address.
        let missing = missing.sorted_by_key(|one| &one.key).unique_by(|one| one.key.address());
        let wanted: BTreeMap<_, _> =
            missing.map(|original| (original.key.address(), copy_of(original))).collect();

        let may_return = |address: &String, copy: &HeldCopy| {
            !originals.contains(address)
                && outage_there.is_some_and(|outage| copy.seen < outage && outage.elapsed() < REDO_TIME_MAX)
        };
        let unwanted = self.held_in(service).into_iter().filter(|(address, _)| !wanted.contains_key(address));
        let (kept, lost): (Vec<_>, Vec<_>) = unwanted.partition(|(address, copy)| may_return(address, copy));

        let changes = wanted.into_iter().map(|(address, copy)| (address, Some(copy)));
        let changes = lost.into_iter().map(|(address, _)| (address, None)).chain(changes);
        let mut results = stream::iter(changes)
            .map(async |(address, wanted)| {
                let (listed, key) = (listed(&address), (service.clone(), address));
                match wanted {
                    Some(instance) => self.keep(key, instance, listed).await,
                    None => self.withdraw(key, listed).await,
                }
            })
            .buffer_unordered(CHANGES_AT_ONCE);
        let mut errors = Vec::new();
        while !matches!(errors.last(), Some(Error::Unavailable(_)))
            && let Some(result) = results.next().await
        {
            errors.extend(result.err());
        }
        Update { errors, is_pending: !kept.is_empty() }
    }

    /// A beat that fails needs no report, as the next pass meets the same error.
    pub async fn run_beats(&self) -> Infallible {
        let mut ticks = interval(BEAT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let held = self.held.lock().clone();
            let mut beats = stream::iter(held.iter().filter(|(_, copy)| !copy.is_withdrawn))
                .map(|((service, _), copy)| self.routes.beat(service, &copy.instance.key))
                .buffer_unordered(BEATS_AT_ONCE);
            while beats.next().await.is_some_and(|beat| !matches!(beat, Err(Error::Unavailable(_)))) {}
        }
    }

    fn held_in(&self, service: &ServiceKey) -> Vec<(String, HeldCopy)> {
        let held = self.held.lock();
        let onward = held.range((service.clone(), String::new())..);
        onward
            .take_while(|((other, _), _)| other == service)
            .map(|((_, address), copy)| (address.clone(), copy.clone()))
            .collect()
    }

    async fn keep(&self, key: CopyKey, instance: Instance, listed: Listed) -> Result<(), Error> {
        let ((service, address), seen) = (&key, Instant::now());
        let earlier =
            self.held.lock().get(&key).filter(|copy| !copy.is_withdrawn).map(|copy| copy.instance.clone());
        // If the copy is not listed, an operator may have disabled it, or another mirror may have removed it.
        let is_current = earlier.as_ref() == Some(&instance)
            && (listed.has_copy || self.routes.beat(service, &instance.key).await?);
        if !is_current {
            self.routes.register(service, &instance).await?;
        }
        if earlier.is_none() {
            print_line(format_args!("mirror {address} of {service} to the {}", self.routes.client.role));
        }
        self.held.lock().insert(key, HeldCopy { instance, seen, is_withdrawn: false });
        Ok(())
    }

    /// The copy stays held until this has succeeded, so that the next pass tries again.
    async fn withdraw(&self, key: CopyKey, listed: Listed) -> Result<(), Error> {
        let mark =
            |copy: &mut HeldCopy| (copy.instance.clone(), std::mem::replace(&mut copy.is_withdrawn, true));
        let ((service, address), marked) = (&key, self.held.lock().get_mut(&key).map(mark));
        let Some((instance, is_retry)) = marked else {
            return Ok(());
        };
        if !is_retry {
            print_line(format_args!("withdraw {address} of {service} from the {}", self.routes.client.role));
        }
        // A provider that beats and has moved here has replaced the copy, and must not be removed in its place.
        if listed.has_copy || !(listed.has_original || is_retry) {
            self.routes.deregister(service, &instance).await?;
        }
        self.held.lock().remove(&key);
        Ok(())
    }
}

fn is_copy(instance: &Instance) -> bool {
    instance.metadata.get(MARK).is_some()
}

fn is_live_original(instance: &Instance) -> bool {
    instance.is_healthy && !is_copy(instance)
}

fn copy_of(original: &Instance) -> Instance {
    let kept =
        original.metadata.without(|name| TIMING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    let mark = Metadata::new([(MARK, "true")]).unwrap_or_default();
    Instance { metadata: kept.overlaid_with(&mark), ..original.clone() }
}
