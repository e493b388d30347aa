use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::TooManyListens;

/// How many more keys this node takes, in listens and in watches.
#[derive(Clone)]
pub struct Room(Arc<AtomicUsize>);

/// What a watch takes of it, until this is dropped.
pub struct Share(Room, usize);

impl Room {
    pub fn new(keys: usize) -> Self {
        Self(Arc::new(keys.into()))
    }

    pub fn take(&self, keys: usize) -> Result<(), TooManyListens> {
        self.0
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(keys))
            .map(drop)
            .map_err(|_| TooManyListens::OnNode)
    }

    pub fn give_back(&self, keys: usize) {
        self.0.fetch_add(keys, Relaxed);
    }

    pub fn empty_share(&self) -> Share {
        Share(self.clone(), 0)
    }
}

impl Share {
    pub fn grow(&mut self, keys: usize) -> Result<(), TooManyListens> {
        self.0.take(keys).map(|()| self.1 += keys)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.give_back(self.1);
    }
}
