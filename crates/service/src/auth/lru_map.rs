//! A map of bounded size, for per-client state.

use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

const KEYS_MAX: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();

/// Callers choose the keys, so the least recently used ones are evicted.
pub struct LruMap<K, V>(Mutex<LruCache<K, V>>);

impl<K: Hash + Eq, V: Default> LruMap<K, V> {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(KEYS_MAX)))
    }

    pub fn with<T>(&self, key: K, update: impl FnOnce(&mut V) -> T) -> T {
        update(self.0.lock().get_or_insert_mut(key, V::default))
    }
}

/// The address that identifies a client. An IPv6 host may own a whole /64, which counts as one client.
pub fn client_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
