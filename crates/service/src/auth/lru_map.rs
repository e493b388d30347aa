//! A map of bounded size, for state about clients.

use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

const KEYS_MAX: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();

/// A value for each key that was used of late. Callers choose the keys, so the oldest are forgotten.
pub struct LruMap<K, V>(Mutex<LruCache<K, V>>);

impl<K: Hash + Eq, V: Default> LruMap<K, V> {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(KEYS_MAX)))
    }

    pub fn with<T>(&self, key: K, visit: impl FnOnce(&mut V) -> T) -> T {
        visit(self.0.lock().get_or_insert_mut(key, V::default))
    }
}

/// What counts as one client. One host may have a whole /64 of IPv6.
pub fn client_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
