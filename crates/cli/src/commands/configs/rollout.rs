//! `rollout`, and the `--wait` of each command that changes a config.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{ArgGroup, Args};
use client::types::{CanaryReach, Listener, Rollout};
use client::{Client, Exit};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::{KEY_HELP, key};
use crate::output::{Output, or_dash};
use crate::terminal::{counted, printable, say, say_table, spinner};

/// Well within the time for one call.
const WAIT_PER_CALL: Duration = Duration::from_secs(10);
const LAGGARDS_NAMED_MAX: usize = 10;

#[derive(Args)]
#[command(group = ArgGroup::new("subject").args(["key", "release"]).required(true))]
pub struct Show {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: Option<String>,
    /// The configs that this revision changed
    #[arg(long, value_name = "REVISION")]
    release: Option<u64>,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Args)]
pub struct Wait {
    /// Wait until all nodes answer that their listeners have fetched it
    #[arg(long)]
    wait: bool,
    /// For how long
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = crate::time_span::parse_span)]
    timeout: Duration,
}

#[derive(Serialize)]
struct Concluded<'a, T> {
    #[serde(flatten)]
    result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<&'a Rollout>,
}

impl Show {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let rollout = self.wait.follow(client, json!({"key": self.key, "release": self.release})).await?;
        let unknown = self.key.as_ref().filter(|_| rollout.unknown_key);
        output.end(&rollout, |rollout| {
            let row = |listener: &Listener| {
                let named = |text: &String| or_dash(Some(text).filter(|text| !text.is_empty()));
                [
                    listener.key.clone(),
                    named(&listener.app),
                    listener.address.clone(),
                    named(&listener.sdk),
                    listener.node.clone(),
                    fetched(listener),
                    match &listener.denied {
                        Some(cause) => format!("denied: {cause}"),
                        None => if listener.current { "current" } else { "behind" }.into(),
                    },
                ]
            };
            if !rollout.listeners.is_empty() {
                let headings = ["KEY", "APP", "ADDRESS", "SDK", "NODE", "FETCHED", "STATE"].map(String::from);
                say_table([headings].into_iter().chain(rollout.listeners.iter().map(row)));
            }
            if unknown.is_none() {
                say(summary(rollout));
            }
        })?;
        if let Some(key) = unknown {
            return Err(
                Exit::NotFound.because(format_args!("there is no config {key}, though clients listen to it"))
            );
        }
        if self.wait.wait { self.wait.check(&rollout) } else { Ok(()) }
    }
}

impl Wait {
    pub fn is_on(&self) -> bool {
        self.wait
    }

    /// Ends a command that has made this release, or none.
    pub async fn conclude(
        &self,
        client: &Client,
        output: Output,
        release: Option<u64>,
        result: impl Serialize,
    ) -> Result<()> {
        self.conclude_all(client, output, release.map(|release| json!({"release": release})), result).await
    }

    /// Waits for each of the `subjects` in turn, and reports the last that it has come to.
    pub async fn conclude_all(
        &self,
        client: &Client,
        output: Output,
        subjects: impl IntoIterator<Item = Value>,
        result: impl Serialize,
    ) -> Result<()> {
        let mut last = None;
        for subject in subjects.into_iter().filter(|_| self.wait) {
            if !last.insert(self.follow(client, subject).await).as_ref().is_ok_and(|rollout| rollout.complete)
            {
                break;
            }
        }
        let Some(rollout) = last else {
            return output.end(&result, |_| ());
        };
        output.end(&Concluded { result, rollout: rollout.as_ref().ok() }, |_| ())?;
        // No other code may suggest that the change has failed.
        let rollout = rollout.map_err(|cause| {
            Exit::NotFetched
                .because(format_args!("the change stands, and who has fetched it is unknown: {cause:#}"))
        })?;
        self.check(&rollout).map(|()| output.tell(summary(&rollout)))
    }

    async fn follow(&self, client: &Client, mut query: Value) -> Result<Rollout> {
        let deadline = Instant::now() + if self.wait { self.timeout } else { Duration::ZERO };
        let _waiting = self.wait.then(|| spinner("Waiting for the listeners"));
        loop {
            let wait = deadline.saturating_duration_since(Instant::now()).min(WAIT_PER_CALL);
            query["wait"] = json!(wait.as_secs_f64().round() as u64);
            let rollout: Rollout = client.get("/rollout", query.clone()).await?;
            if is_settled(&rollout) || wait < WAIT_PER_CALL {
                return Ok(rollout);
            }
        }
    }

    fn check(&self, rollout: &Rollout) -> Result<()> {
        if rollout.complete {
            return Ok(());
        } else if is_settled(rollout) {
            return Err(Exit::NotFetched.because(format_args!(
                "{}. It stays until you abort it; check its labels, or widen it",
                summary(rollout)
            )));
        }
        let behind = rollout.listeners.iter().filter(|listener| !listener.current).take(LAGGARDS_NAMED_MAX);
        let mut named = behind.map(|one @ Listener { app, address, key, denied, .. }| {
            let why = denied.as_ref().map(|cause| format!(", and is denied: {cause}")).unwrap_or_default();
            format!(
                "\n  {}",
                printable(format_args!("{app} at {address} has {} of {key}{why}", fetched(one))).trim_start()
            )
        });
        let time = humantime::format_duration(self.timeout);
        Err(Exit::NotFetched.because(format_args!(
            "gave up after {time}. {}{}",
            printable(summary(rollout)),
            named.join("")
        )))
    }
}

fn fetched(listener: &Listener) -> String {
    match (listener.fetched_revision, &listener.fetched_md5) {
        (Some(revision), _) => {
            format!("{} {revision}", listener.fetched_variant.as_deref().unwrap_or("revision"))
        }
        (None, Some(md5)) => format!("md5 {md5:.8}"),
        (None, None) => "nothing".into(),
    }
}

/// Whether no more is to be waited for. It is still not complete if its canary holds no one.
fn is_settled(rollout: &Rollout) -> bool {
    rollout.current == rollout.listens && rollout.silent_nodes.is_empty()
}

pub fn canary_reach(rollout: &Rollout) -> Option<String> {
    let CanaryReach { listens, at_least, .. } = rollout.canary.as_ref()?;
    let bound = if *at_least { "At least " } else { "" };
    Some(format!("{bound}{listens} of {} are in the canary", rollout.listens))
}

fn summary(rollout @ Rollout { listens, current, silent_nodes, canary, .. }: &Rollout) -> String {
    let count = match (canary_reach(rollout).zip(canary.as_ref()), listens) {
        (Some((reach, CanaryReach { listens: 0, .. })), _) => reach,
        (Some((reach, canary)), _) => {
            let behind = (listens - current).saturating_sub(canary.listens - canary.current);
            let others =
                if behind > 0 { format!(". Of the others, {behind} are behind") } else { String::new() };
            format!("{reach}. Fetched by {} of those {}{others}", canary.current, canary.listens)
        }
        (None, 0) => "No listener was found".into(),
        _ => format!("Fetched by {current} of {}", counted(*listens, "listener")),
    };
    match silent_nodes.is_empty() {
        true => count,
        false => format!("{count}. No answer from {}, whose listeners are unknown", silent_nodes.join(", ")),
    }
}
