//! Follows the change feed of the parts, and resumes from its last event on one node after another.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use itertools::Itertools;
use promises::feed::{Event, Resumption};
use promises::operation::{ClientId, NodeIndex};
use promises::release::Revision;
use rand::prelude::*;
use reqwest::RequestBuilder;
use tokio::time::{sleep, timeout};

use super::api::Api;
use super::event_stream;
use super::target::Target;
use crate::plan::NegativeControl;

/// Most readers switch nodes this often, to exercise resumption.
const SHORT_CONNECTION_MS_MAX: u64 = 250;
/// The first reader stays for long enough to see what a fault does to an open feed.
const LONG_CONNECTION_MS_MAX: u64 = 20_000;
/// A reader waits between connections, so that it has events to catch up on.
const INTERVAL_MS_MAX: u64 = 150;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// A node reports its progress, or its failure, after about 5 s of quiet.
const STALL_TIMEOUT: Duration = Duration::from_secs(7);

pub struct FeedReader {
    number: usize,
    rng: StdRng,
    control: Option<NegativeControl>,
    last_id: Revision,
    /// It doubles after a connection that has brought nothing new. On a busy machine, a short connection may
    /// always end before its first page has arrived.
    short_ms_max: u64,
}

impl FeedReader {
    pub fn new(number: usize, rng: StdRng, control: Option<NegativeControl>) -> Self {
        Self { number, rng, control, last_id: Revision::ZERO, short_ms_max: SHORT_CONNECTION_MS_MAX }
    }

    pub async fn run(mut self, target: Arc<Target>) {
        let api = |node| Api::new(&target, ClientId::FeedReader(self.number), NodeIndex(node));
        let nodes = (0..target.addresses.len()).map(api).collect_vec();
        for api in nodes.iter().cycle().skip(self.number) {
            self.follow(api).await;
            sleep(Duration::from_millis(self.rng.random_range(0..=INTERVAL_MS_MAX))).await;
        }
    }

    /// Returns when the feed fails or stalls, or at a random time, possibly in the middle of an event.
    async fn follow(&mut self, api: &Api) -> Option<()> {
        let recorder = &api.target.recorder;
        let (start, resumption) = (recorder.now(), self.resumption());
        let record = |event| recorder.history().feed.push(api.record(start, resumption, event));

        let response = timeout(CONNECT_TIMEOUT, request(api, resumption).send()).await.ok()?.ok()?;
        match response.status().as_u16() {
            200 => {}
            503 => return None,
            status => {
                let body = timeout(CONNECT_TIMEOUT, response.text()).await.ok().and_then(Result::ok);
                record(Event::Malformed(format!("HTTP {status}: {}", body.unwrap_or_default())));
                return None;
            }
        }

        let lifetime_ms_max = if self.number == 0 { LONG_CONNECTION_MS_MAX } else { self.short_ms_max };
        let lifetime = Duration::from_millis(self.rng.random_range(0..=lifetime_ms_max));
        let (mut events, resumed_after) = (event_stream::events(response), self.last_id);
        let following = async {
            while let Ok(Some(event)) = timeout(STALL_TIMEOUT, events.next()).await {
                self.last_id = event.id().unwrap_or(self.last_id);
                record(event);
            }
        };
        let ended = timeout(lifetime, following).await.ok();
        self.short_ms_max = match self.last_id > resumed_after {
            true => SHORT_CONNECTION_MS_MAX,
            false => (2 * self.short_ms_max).min(LONG_CONNECTION_MS_MAX),
        };
        ended
    }

    fn resumption(&mut self) -> Resumption {
        match self.control {
            Some(NegativeControl::SkippingFeed) if self.last_id > Revision::ZERO => Resumption::FromNow,
            Some(NegativeControl::RepeatingFeed) => {
                Resumption::After(Revision(self.last_id.0.saturating_sub(1)))
            }
            _ if self.rng.random() => Resumption::After(self.last_id),
            _ => Resumption::LastEventId(self.last_id),
        }
    }
}

fn request(api: &Api, resumption: Resumption) -> RequestBuilder {
    let request = api.http.request("GET", "/api/v1/feed?prefix=part-&content=true");
    match resumption {
        Resumption::After(revision) => request.query(&[("after", revision)]),
        // A browser reconnects with its original URL, so the header must take precedence.
        Resumption::LastEventId(id) => request.query(&[("after", 0)]).header("last-event-id", id.0),
        Resumption::FromNow => request,
    }
}
