//! Follows the change feed of the parts, and resumes from its last event on one node after another.

use std::time::Duration;

use model::config::{ChangeSummary, KeyPattern, Pattern, Release};
use model::{FailureKind, Revision as StoredRevision};
use promises::feed::{Change, Event, Resumption};
use promises::operation::{Key, PARTS, Value};
use promises::release::Revision;
use service::{FeedFilter, FeedStart, ServiceError};
use tokio::time::{sleep, timeout};

use crate::workload::client::Client;
use crate::workload::connection::Connection;
use crate::workload::target::ended;
use crate::world::os::now;

/// A reader is away for most of the time, so that it has events to catch up on.
const CONNECTION_TIME_MAX: Duration = Duration::from_secs(1);
const INTERVAL_MAX: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(300);

pub async fn run(client: Client) {
    let (world, mut cursor) = (&client.target.world, None);
    loop {
        let before = cursor;
        if let Some(connection) = Connection::open(&client.target.cluster, client.target.any_node()) {
            timeout(world.up_to(CONNECTION_TIME_MAX), follow(&client, &connection, &mut cursor)).await.ok();
        }
        sleep(if cursor > before { world.up_to(INTERVAL_MAX) } else { RETRY_INTERVAL }).await;
    }
}

async fn follow(
    Client { target, who, .. }: &Client,
    connection: &Connection,
    cursor: &mut Option<Revision>,
) -> Option<()> {
    let after = match *cursor {
        Some(last) => last,
        None => *cursor.insert(epoch_start(connection).await?),
    };
    let start = now();
    let record = |event| {
        target.recorder.history().feed.push(ended(
            start,
            *who,
            connection.node,
            Resumption::After(after),
            event,
        ));
    };
    let record_failure = |error: &ServiceError| match error.kind() {
        FailureKind::Unavailable => {}
        FailureKind::Gone if target.cluster.may_expire_history() => {
            target.recorder.history().is_feed_cut_short = true
        }
        _ => record(Event::Malformed(error.to_string())),
    };

    let (group, data_id) = (Pattern::Exact(target.group.into()), Pattern::with_wildcards("part-*"));
    let filter =
        FeedFilter { keys: KeyPattern { group, data_id, ..KeyPattern::default() }, with_content: true };
    let opened = connection.call(async move |services, caller| {
        services.feeds.open(&caller, filter, FeedStart::After(StoredRevision(after.0))).await
    });
    let mut feed = opened.await.ok()?.inspect_err(record_failure).ok()?;
    loop {
        let page;
        (page, feed) = connection.call(async move |_, _| (feed.next_page().await, feed)).await.ok()?;
        page.inspect_err(record_failure).ok()?.releases.iter().map(event_of).for_each(record);
        record(Event::Progress(*cursor.insert(Revision(feed.cursor().0))));
    }
}

/// A feed cannot begin before the last restore or forced recovery.
async fn epoch_start(connection: &Connection) -> Option<Revision> {
    let read = connection
        .call(async |services, caller| services.releases.read_batch(&caller, Vec::new(), false).await);
    Some(Revision(read.await.ok()?.ok()?.counters.epoch_start.0))
}

fn event_of(release: &Release) -> Event {
    let change = |ChangeSummary { key, content, previous, .. }: &ChangeSummary| {
        Some(Change {
            part: (0..PARTS).find(|part| Key::Part(*part).to_string() == key.data_id())?,
            value: content.as_ref().map_or(Some(None), |content| Value::of(content.as_str()).map(Some))?,
            previous: previous.map(|previous| Revision(previous.0)),
        })
    };
    match release.changes.iter().map(change).collect() {
        Some(changes) => Event::Release(Revision(release.revision.0), changes),
        None => Event::Malformed("a change that no one made".into()),
    }
}
