//! The services of the groups that were listed last. Gateways read a group in small pages, and finding all of its
//! services again for each page would take time in the square of their number.

use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use lru::LruCache;
use model::auth::Accounts;
use model::config::NamespaceId;
use model::naming::{KeySetVersion, ServiceKey};
use parking_lot::Mutex;

const GROUPS_MAX: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// A group as one user sees it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GroupView {
    pub user: Option<String>,
    pub namespace: NamespaceId,
    pub group: String,
}

/// What a view was computed from.
pub struct Basis {
    pub services: KeySetVersion,
    pub accounts: Weak<Accounts>,
}

pub struct GroupCache(Mutex<LruCache<GroupView, (Basis, Members)>>);

type Members = Arc<[ServiceKey]>;

impl GroupCache {
    pub fn new() -> Self {
        Self(LruCache::new(GROUPS_MAX).into())
    }

    pub fn get(&self, view: &GroupView, basis: &Basis) -> Option<Members> {
        let mut groups = self.0.lock();
        let (known, keys) = groups.get(view)?;
        (known.services.is(&basis.services) && known.accounts.ptr_eq(&basis.accounts)).then(|| keys.clone())
    }

    pub fn put(&self, view: GroupView, basis: Basis, keys: Members) {
        self.0.lock().put(view, (basis, keys));
    }
}
