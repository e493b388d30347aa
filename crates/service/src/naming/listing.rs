//! The lists that consumers get. Each version of a list is encoded once, however many consumers get it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use base::budget::{Pool, Reservation};
use bytes::Bytes;
use lru::LruCache;
use model::naming::{InstanceFilter, InstanceList, Registry, Service, ServiceKey};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

const CACHED_BYTES_MAX: usize = 32 << 20;
/// The memory of all large lists that are cached or are being pushed. Each counts once for all its subscribers.
const PUSHED_BYTES_MAX: usize = CACHED_BYTES_MAX + (96 << 20);
/// A smaller list never waits for that memory, so slow subscribers of large services cannot hold it up.
const LARGE_BYTES_MIN: usize = 64 << 10;
/// What a cached listing takes besides its instances.
const LISTING_BYTES: usize = 2048;

/// One version of a service's list, for one filter.
pub struct Listing {
    /// No other listing of this process has this id.
    pub id: u64,
    pub service: ServiceKey,
    pub filter: InstanceFilter,
    pub stamp_ms: u64,
    /// `None` if the service does not exist.
    source: Option<Arc<Service>>,
    encodings: Mutex<Vec<(&'static str, Bytes)>>,
    is_usable: OnceLock<bool>,
    encoded: Counter,
    reserved: Arc<Mutex<Reservation>>,
}

/// It keeps its listing's memory reserved until the last subscriber has been sent it.
struct Encoding {
    bytes: Bytes,
    _reserved: Arc<Mutex<Reservation>>,
}

impl AsRef<[u8]> for Encoding {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Listing {
    pub fn list(&self) -> InstanceList {
        self.source.as_ref().map(|service| InstanceList::of(service, &self.filter)).unwrap_or_default()
    }

    /// Calls `encode` only the first time that it gets this `form`, which names the protocol's message.
    pub fn encoded(&self, form: &'static str, encode: impl FnOnce(&Self) -> Bytes) -> Bytes {
        let mut encodings = self.encodings.lock();
        if let Some((_, bytes)) = encodings.iter().find(|(known, _)| *known == form) {
            return bytes.clone();
        }
        self.encoded.inc();
        let encoding = Encoding { bytes: encode(self), _reserved: self.reserved.clone() };
        encodings.push_mut((form, Bytes::from_owner(encoding))).1.clone()
    }

    /// Returns false if the list must wait until others have been sent.
    pub(crate) fn reserve_for_push(&self) -> bool {
        self.bytes() < LARGE_BYTES_MIN || self.reserved.lock().grow_to(self.memory(), PUSHED_BYTES_MAX)
    }

    /// Whether an SDK would send calls to any of the instances.
    pub(crate) fn is_usable(&self) -> bool {
        let find = || self.list().instances.iter().any(|one| one.is_healthy && one.weight.get() > 0.0);
        *self.is_usable.get_or_init(find)
    }

    /// Whether the service has any instances, whatever the filter.
    pub(crate) fn has_instances(&self) -> bool {
        self.source.as_ref().is_some_and(|service| service.counts().all > 0)
    }

    /// The most that the list takes when it is encoded.
    pub fn bytes(&self) -> usize {
        self.source.as_deref().map_or(0, Service::bytes)
    }

    /// A list is usually encoded for a reply and for a push.
    fn memory(&self) -> usize {
        LISTING_BYTES + 2 * self.bytes()
    }
}

pub struct ListingCache {
    cached: Mutex<Cached>,
    pushed: Arc<Pool>,
    last_id: AtomicU64,
    encoded: Counter,
}

struct Cached {
    listings: LruCache<(ServiceKey, InstanceFilter), Arc<Listing>>,
    bytes: usize,
}

impl ListingCache {
    pub fn new(encoded: Counter) -> Self {
        Self {
            cached: Cached { listings: LruCache::unbounded(), bytes: 0 }.into(),
            pushed: Arc::default(),
            last_id: 0.into(),
            encoded,
        }
    }

    pub fn get(&self, registry: &Registry, service: &ServiceKey, filter: &InstanceFilter) -> Arc<Listing> {
        let (source, stamp_ms) = (registry.service(service), registry.stamp_ms(service));
        let (key, Cached { listings, bytes }) = ((service.clone(), filter.clone()), &mut *self.cached.lock());
        let is_current = |listing: &&Arc<Listing>| {
            listing.stamp_ms == stamp_ms
                && listing.source.as_ref().map(Arc::as_ptr) == source.map(Arc::as_ptr)
        };
        if let Some(listing) = listings.get(&key).filter(is_current) {
            return listing.clone();
        }
        let listing = Arc::new(Listing {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            service: service.clone(),
            filter: filter.clone(),
            stamp_ms,
            source: source.cloned(),
            encodings: Mutex::default(),
            is_usable: OnceLock::new(),
            encoded: self.encoded.clone(),
            reserved: Mutex::new(self.pushed.reservation()).into(),
        });
        *bytes += listing.memory();
        *bytes -= listings.put(key, listing.clone()).map_or(0, |replaced| replaced.memory());
        while *bytes > CACHED_BYTES_MAX
            && let Some((_, evicted)) = listings.pop_lru()
        {
            *bytes -= evicted.memory();
        }
        listing
    }
}
