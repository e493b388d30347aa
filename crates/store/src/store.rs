//! The handle on a node's state, which readers and the state machine share.

use std::io;
use std::sync::Arc;

use base::engine::Engine;
use parking_lot::Mutex;

use crate::batch::StateBatch;
use crate::generation::Generation;
use crate::view::StateView;

/// Its methods, and those of the views that it returns, may wait for the disk.
#[derive(Clone)]
pub struct Store {
    engine: Arc<dyn Engine>,
    /// The state machine holds this lock from a write until it has notified the observers.
    applying: Arc<Mutex<()>>,
}

impl Store {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        Self { engine, applying: Arc::default() }
    }

    pub fn engine(&self) -> &dyn Engine {
        &*self.engine
    }

    pub fn view(&self) -> io::Result<StateView> {
        StateView::of_live(self.engine.clone().snapshot())
    }

    /// Runs `work` while the state does not change and the observers are up to date. This blocks apply, so
    /// `work` must be short.
    pub fn between_applies<T>(&self, work: impl FnOnce() -> T) -> T {
        let _guard = self.applying.lock();
        work()
    }

    /// Like [`Self::between_applies`], but `work` gets a store that fails rather than wait for the disk. Returns
    /// `None` if anything would have had to wait.
    pub(crate) fn without_blocking<T>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some((_guard, engine)) = self.applying.try_lock().zip(self.engine.non_blocking()) else {
            return Ok(None);
        };
        match work(&Self { engine, applying: self.applying.clone() }) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            result => result.map(Some),
        }
    }

    pub(crate) fn view_of(&self, generation: Generation) -> StateView {
        StateView::of(self.engine.clone().snapshot(), generation)
    }

    pub(crate) fn batch(&self, generation: Generation) -> StateBatch<'_> {
        StateBatch::new(&*self.engine, generation)
    }

    /// Deletes what a failed transfer or a crash left of the next generation, and returns that generation. If
    /// a restore completed during the transfer, the leftovers are in the previous generation.
    pub(crate) fn discard_staging(&self) -> io::Result<Generation> {
        // An install must not make the next generation live between the check and the deletion.
        self.between_applies(|| {
            let live = self.view()?.generation();
            live.previous().into_iter().chain([live.next()]).try_for_each(|unused| self.discard(unused))?;
            Ok(live.next())
        })
    }

    pub(crate) fn discard(&self, generation: Generation) -> io::Result<()> {
        if self.view_of(generation).records_from(&[]).next().is_none() {
            return Ok(());
        }
        let mut batch = self.batch(generation);
        batch.delete_all();
        batch.write()
    }
}
