//! The changes in order. They are read from the history, which is the same on all nodes, so a reader
//! can go on anywhere from the last revision that it has seen, and nothing queues for a slow one.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{ClientKind, Obstacle, Service, ServiceError, Unavailable};
use crate::access::{Need, Permit};
use crate::domain::{Caller, KeyPattern, Release, Revision};
use crate::storage::View;

static FEEDS: Semaphore = Semaphore::const_new(1000);
/// Feeds wait for each other, and not in front of reads.
static PAGE_READS: Semaphore = Semaphore::const_new(2);
/// Each may take as much memory as the largest release.
static LARGE_PAGES: Semaphore = Semaphore::const_new(4);

/// A page ends with the revision that takes it past one of these.
const EVENTS_SCANNED_MAX: usize = 1000;
const SMALL_PAGE_BYTES_MAX: u64 = 128 << 10;
/// About what a change takes besides its content.
const CHANGE_BYTES: u64 = 512;

/// After this long with no change at all, a feed gives an empty page.
const QUIET_MAX: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct FeedFilter {
    pub keys: KeyPattern,
    pub with_content: bool,
}

pub struct Feed {
    service: Arc<Service>,
    caller: Caller,
    filter: FeedFilter,
    cursor: Revision,
    present: Revision,
    _place: SemaphorePermit<'static>,
}

/// Keep it until it is sent.
#[derive(Default)]
pub struct FeedPage {
    /// Each is whole, but for what the filter or the caller's grants leave out.
    pub releases: Vec<Release>,
    end: Revision,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Service {
    /// A feed of the changes after the revision `after`, or else of those to come.
    pub async fn feed(
        self: Arc<Self>,
        caller: &Caller,
        filter: FeedFilter,
        after: Option<Revision>,
    ) -> Result<Feed, ServiceError> {
        self.check_serving()?;
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Browse(&filter.keys.namespace))?;
        let place = FEEDS.try_acquire().map_err(|_| Unavailable::TooManyFeeds)?;
        let checked = self.look_up(move |view| {
            let present = view.counters()?.revision;
            let cursor = after.unwrap_or(present);
            check_cursor(view, cursor).map(|()| (cursor, present))
        });
        let (cursor, present) = checked.await?;
        Ok(Feed { caller: permit.caller().clone(), service: self, filter, cursor, present, _place: place })
    }
}

impl Feed {
    /// All changes up to this revision have been given out.
    pub fn cursor(&self) -> Revision {
        self.cursor
    }

    /// Whether it has given out all that had happened when it was opened.
    pub fn has_caught_up(&self) -> bool {
        self.cursor >= self.present
    }

    /// After an error the reader should go on at another node, from [`Self::cursor`].
    pub async fn next_page(&mut self) -> Result<FeedPage, ServiceError> {
        let service = &self.service;
        let reached = tokio::select! {
            biased;
            cause = service.dismissal(ClientKind::Poll) => return Err(cause.into()),
            reached = timeout(QUIET_MAX, service.consensus.reach(Revision(self.cursor.0 + 1))) => reached,
        };
        // Else a reader would stay for ever with a node that is cut off, and hear nothing.
        service.availability.check_vouching()?;
        let until = reached.unwrap_or(self.cursor);

        let mut page = self.read(until, None).await?;
        if page.end == self.cursor && until > self.cursor {
            page = self.read(until, LARGE_PAGES.acquire().await.ok()).await?;
        }
        self.cursor = page.end;
        Ok(page)
    }

    async fn read(
        &self,
        until: Revision,
        turn: Option<SemaphorePermit<'static>>,
    ) -> Result<FeedPage, ServiceError> {
        // It is taken after `until` was applied, so it shows no change that follows a revocation.
        let permit = self.service.access.permit(&self.caller).await;
        permit.check(Need::Browse(&self.filter.keys.namespace))?;
        let (filter, cursor) = (self.filter.clone(), self.cursor);
        self.service
            .with_view(&PAGE_READS, move |view, _| read_page(view, &permit, &filter, cursor, until, turn))
            .await
    }
}

/// Without a turn, the page ends before a revision that would make it large.
fn read_page(
    view: &View,
    permit: &Permit,
    filter: &FeedFilter,
    cursor: Revision,
    until: Revision,
    turn: Option<SemaphorePermit<'static>>,
) -> Result<FeedPage, ServiceError> {
    check_cursor(view, cursor)?;
    let (mut releases, mut end) = (Vec::<Release>::new(), until);
    let (mut bytes, mut last_scanned) = (0, cursor);
    for (scanned, event) in view.events_from(Revision(cursor.0 + 1)).enumerate() {
        let event = event?;
        let revision = event.version.revision;
        let is_full = scanned >= EVENTS_SCANNED_MAX || bytes > SMALL_PAGE_BYTES_MAX;
        if revision > until || (is_full && revision > last_scanned) {
            end = until.min(Revision(revision.0 - 1));
            break;
        }
        last_scanned = revision;
        if !(filter.keys.matches(&event.key) && permit.may_read(&event.key)) {
            continue;
        }
        let wanted = event.after.as_ref().filter(|_| filter.with_content).map(|after| &after.config);
        bytes += CHANGE_BYTES + wanted.map_or(0, |config| config.bytes);
        if bytes > SMALL_PAGE_BYTES_MAX && turn.is_none() {
            releases.pop_if(|release| release.revision == revision);
            end = Revision(revision.0 - 1);
            break;
        }
        let content = wanted.map(|config| view.content(config)).transpose()?;
        match releases.last_mut().filter(|release| release.revision == revision) {
            Some(release) => release.add(event, content),
            None => releases.push(Release::of(event, content)),
        }
    }
    Ok(FeedPage { releases, end, _turn: turn })
}

fn check_cursor(view: &View, cursor: Revision) -> Result<(), ServiceError> {
    let counters = view.counters()?;
    let (earliest, latest) = (view.last_forgotten()?.max(counters.epoch_start), counters.revision);
    if (earliest..=latest).contains(&cursor) {
        Ok(())
    } else {
        Err(Obstacle::CursorLost { cursor, earliest, latest }.into())
    }
}
