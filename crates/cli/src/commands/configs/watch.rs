//! `watch`. When its node fails it goes on at another, from the last revision that it has seen.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use client::types::{Failure, Progress, Release};
use client::{Client, Exit, Repeat, with_query};
use futures::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio::time::{sleep, timeout};
use tokio_util::io::StreamReader;

use super::arguments::{SCOPE_HELP, Scope};
use super::history::in_words;
use super::read::to_the_second;
use crate::output::Output;
use crate::terminal::{printable, printable_json, printable_text, remark, write_out};

/// A node says something every five seconds.
const SILENCE_MAX: Duration = Duration::from_secs(20);
const OUTAGE_MAX: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Watch {
    #[arg(default_value = "*", help = SCOPE_HELP)]
    scope: Scope,
    /// Begin with the changes after this revision [default: now]
    #[arg(long, value_name = "REVISION", group = "start")]
    after: Option<u64>,
    /// Begin with the oldest change that is kept
    #[arg(long, group = "start")]
    from_oldest: bool,
    /// Print the content too
    #[arg(long)]
    content: bool,
    /// End on reaching the present
    #[arg(long, requires = "start")]
    no_follow: bool,
}

impl Watch {
    pub async fn run(mut self, client: &Client, output: Output) -> Result<()> {
        // The past of a namespace that has been emptied and removed is still of use.
        if self.after.is_none() && !self.from_oldest {
            self.scope.check_namespace(client).await?;
        }
        let mut last_heard = None;
        loop {
            let Err(error) = self.follow(client, output, &mut last_heard).await else {
                return Ok(());
            };
            if Exit::of(&error) == Exit::NotFound && self.after.is_some() {
                return Err(error.context("--from-oldest prints all that is kept"));
            } else if Exit::of(&error) != Exit::Unavailable {
                return Err(error);
            } else if last_heard.is_none_or(|heard| heard.elapsed() > OUTAGE_MAX) {
                return Err(match self.after {
                    Some(revision) => error.context(format!("go on later with --after {revision}")),
                    None => error,
                });
            }
            client.move_on();
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn follow(
        &mut self,
        client: &Client,
        output: Output,
        last_heard: &mut Option<Instant>,
    ) -> Result<()> {
        let from_oldest = (self.from_oldest && self.after.is_none()).then_some(true);
        let query = self
            .scope
            .within(json!({"after": self.after, "from_oldest": from_oldest, "content": self.content, "follow": !self.no_follow}));
        let opened = timeout(
            SILENCE_MAX,
            client.send(Method::GET, "/feed", Repeat::Safe, |request| with_query(request, &query)),
        );
        let response = opened.await.map_err(|_| Exit::Unavailable.because("the node gives no answer"))??;
        let pieces = tokio_stream::StreamExt::timeout(
            response.bytes_stream().map_err(std::io::Error::other),
            SILENCE_MAX,
        );
        let mut events = StreamReader::new(Box::pin(tokio_stream::StreamExt::map(pieces, |piece| piece?)));
        loop {
            let (name, data) = next_event(&mut events)
                .await
                .ok_or_else(|| Exit::Unavailable.because("the feed broke off"))?;
            let unreadable = "the feed is not that of raftconf; check --server";
            match name.as_str() {
                "release" => {
                    let release: Release = serde_json::from_str(&data).context(unreadable)?;
                    let shown = if output.is_json { printable_json(&data) } else { in_lines(&release) };
                    if !write_out(shown.as_bytes())? {
                        return Ok(());
                    }
                    self.after = Some(release.revision);
                }
                "progress" => {
                    let Progress { revision } = serde_json::from_str(&data).context(unreadable)?;
                    if last_heard.is_none() && !self.no_follow {
                        remark(format_args!("Watching {} after revision {revision}", self.scope));
                    }
                    self.after = Some(revision);
                }
                "failure" => {
                    let Failure { error, code, .. } = serde_json::from_str(&data).context(unreadable)?;
                    return Err(Exit::from(code).because(printable(error)));
                }
                "end" => return Ok(()),
                _ => {}
            }
            *last_heard = Some(Instant::now());
        }
    }
}

/// Its name and its data. `None` if the stream ends before the event does.
async fn next_event(stream: &mut (impl AsyncBufRead + Unpin)) -> Option<(String, String)> {
    let (mut lines, mut event) = (stream.lines(), <(String, String)>::default());
    loop {
        match lines.next_line().await.ok()??.as_str() {
            "" => return Some(event),
            line => match line.split_once(": ") {
                Some(("event", name)) => event.0 = name.into(),
                Some(("data", data)) => event.1 = data.into(),
                _ => {}
            },
        }
    }
}

fn in_lines(Release { revision, origin, changes }: &Release) -> String {
    let lines = changes.iter().map(|change| {
        let fields =
            [&to_the_second(&origin.time), &in_words(change), &change.key, &origin.author, &origin.message];
        let line = fields
            .into_iter()
            .filter(|field| !field.is_empty())
            .fold(revision.to_string(), |line, field| line + "  " + field);
        printable(line) + "\n" + &change.content.as_deref().map(printable_text).unwrap_or_default()
    });
    lines.collect()
}
