//! The audit log: one JSON object a line, written by a thread of its own.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::Rate;
use super::recent::Recent;
use crate::domain::{ConfigKey, Md5};
use crate::metrics::METRICS;

const LINES_QUEUED_MAX: usize = 10_000;
/// Only the admin's actions may use the rest of the queue.
const OTHER_LINES_QUEUED_MAX: usize = 9000;
const NAMED_MAX: usize = 5;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// No client must be able to fill a disk or crowd others out of the log.
const ENTRIES_PER_CLIENT: NonZeroU32 = NonZeroU32::new(50).unwrap();
const FAILURES_IN_ALL: NonZeroU32 = NonZeroU32::new(500).unwrap();
/// An application that would be refused asks again and again, some poll a list, and some send their
/// password with each call.
const REPEAT_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Happening {
    Login,
    Refusal,
    WouldRefuse,
    Admin,
    Write,
    Export,
}

impl Happening {
    /// Whether a stranger can cause it, and so must be held to a rate.
    fn needs_no_right(self) -> bool {
        matches!(self, Self::Login | Self::Refusal | Self::WouldRefuse)
    }
}

/// It never holds content or credentials.
#[derive(Serialize)]
pub struct Entry {
    #[serde(rename = "event")]
    pub happening: Happening,
    pub user: Option<String>,
    /// `None` for what the node does by itself.
    pub address: Option<IpAddr>,
    pub action: String,
    pub failure: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    node: &'a str,
    #[serde(flatten)]
    entry: &'a Entry,
}

enum Job {
    Write(String),
    Flush(oneshot::Sender<()>),
}

pub struct Audit {
    node: String,
    jobs: mpsc::Sender<Job>,
    per_client: Rate,
    in_all: Rate,
    written: Recent<Md5, Option<Instant>>,
}

impl Audit {
    pub fn spawn(node: String, mut out: impl Write + Send + 'static) -> io::Result<Self> {
        let (jobs, mut queue) = mpsc::channel(LINES_QUEUED_MAX);
        std::thread::Builder::new().name("audit".into()).spawn(move || {
            while let Some(job) = queue.blocking_recv() {
                match job {
                    Job::Write(line) => {
                        _ = out.write_all(line.as_bytes()).inspect_err(|_| _ = METRICS.audit_dropped.inc())
                    }
                    Job::Flush(done) => _ = done.send(()),
                }
            }
        })?;
        let (per_client, in_all) = (Rate::new(ENTRIES_PER_CLIENT), Rate::new(FAILURES_IN_ALL));
        Ok(Self { node, jobs, per_client, in_all, written: Recent::new() })
    }

    /// It never waits. What cannot be written is counted.
    pub fn write(&self, entry: Entry) {
        let is_repeated = matches!(entry.happening, Happening::WouldRefuse | Happening::Export);
        self.write_if_new(entry, is_repeated);
    }

    /// Leaves out an entry that equals one of the last minute.
    pub fn write_once_a_minute(&self, entry: Entry) {
        self.write_if_new(entry, true);
    }

    fn write_if_new(&self, entry: Entry, is_repeated: bool) {
        if entry.failure.is_some() && entry.happening.needs_no_right() {
            METRICS.refusals.inc();
        }
        let repeat_key = is_repeated.then(|| Md5::of(to_json(&entry).as_bytes()));
        if repeat_key
            .is_some_and(|key| self.written.with(key, |at| at.is_some_and(|at| at.elapsed() < REPEAT_PAUSE)))
        {
            return;
        }
        let queue = || {
            let line =
                Line { time: format!("{:.3}", jiff::Timestamp::now()), node: &self.node, entry: &entry };
            self.jobs.try_send(Job::Write(to_json(&line) + "\n")).is_ok()
        };
        if !(self.has_room_for(&entry) && queue()) {
            METRICS.audit_dropped.inc();
        } else if let Some(key) = repeat_key {
            self.written.with(key, |at| *at = Some(Instant::now()));
        }
    }

    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.jobs.try_send(Job::Flush(done)).is_ok() {
            timeout(FLUSH_TIMEOUT, flushed).await.ok();
        }
    }

    fn has_room_for(&self, entry: &Entry) -> bool {
        let queued = LINES_QUEUED_MAX - self.jobs.capacity();
        if queued >= OTHER_LINES_QUEUED_MAX && entry.happening != Happening::Admin {
            return false;
        }
        let client = entry.address.filter(|_| entry.happening.needs_no_right());
        client.is_none_or(|client| {
            let admits = |rate: &Rate, address| rate.admit(address, tokio::time::Instant::now()).is_some();
            admits(&self.per_client, client)
                && (entry.failure.is_none() || admits(&self.in_all, Ipv4Addr::UNSPECIFIED.into()))
        })
    }
}

/// Names a few configs, or else their number and their namespaces.
pub fn name_some<'a>(mut keys: impl ExactSizeIterator<Item = &'a ConfigKey>) -> String {
    match keys.len() {
        0 => "no config".into(),
        1..=NAMED_MAX => keys.join(", "),
        count => {
            let namespaces = keys.map(ConfigKey::namespace).unique().collect_vec();
            let more = if namespaces.len() > NAMED_MAX { ", and others" } else { "" };
            format!("{count} configs in {}{more}", namespaces.iter().take(NAMED_MAX).join(", "))
        }
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these are objects with string keys")
}
