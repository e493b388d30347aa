//! `cluster add`, `promote`, `remove` and `transfer`. Each prints its plan before it changes anything.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use client::types::Plan;
use client::{CALL_TIMEOUT, Client, RetryPolicy};
use indicatif::HumanBytes;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use super::status;
use crate::output::Output;
use crate::terminal::{print_line, printable, spinner};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Installing a large snapshot shows no progress for a while.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(120);

pub struct MembershipChanges<'a> {
    client: &'a Client,
    output: Output,
    done: Plan,
}

impl<'a> MembershipChanges<'a> {
    pub fn new(client: &'a Client, output: Output, dry_run: bool) -> Self {
        Self { client, output, done: Plan { dry_run, ..Plan::default() } }
    }

    pub async fn add(mut self, name: &str, address: &str, promotes: bool) -> Result<()> {
        self.plan_and_apply(Method::POST, "/cluster/members", &[("name", name), ("address", address)])
            .await?;
        if !self.done.dry_run {
            self.wait_for_catch_up(name).await?;
        }
        if promotes && self.done.dry_run {
            self.print_plan(Plan {
                steps: vec![format!("give {name} a vote once it has caught up")],
                ..Plan::default()
            });
        } else if promotes {
            return self.promote(name).await;
        }
        self.finish()
    }

    pub async fn promote(mut self, name: &str) -> Result<()> {
        self.plan_and_apply(Method::POST, "/cluster/voters", &[("name", name)]).await?;
        self.finish()
    }

    pub async fn remove(mut self, name: &str) -> Result<()> {
        self.plan_and_apply(Method::DELETE, "/cluster/members", &[("name", name)]).await?;
        self.finish()
    }

    pub async fn transfer(mut self, to: Option<&str>) -> Result<()> {
        self.plan_and_apply(Method::POST, "/cluster/leader", &Vec::from_iter(to.map(|name| ("name", name))))
            .await?;
        self.finish()
    }

    async fn plan_and_apply(
        &mut self,
        method: Method,
        path: &str,
        parameters: &[(&str, &str)],
    ) -> Result<()> {
        let client = self.client;
        let call = async |dry_run: bool, repeat| {
            let fill = |request: reqwest::RequestBuilder| {
                request.query(parameters).query(&[("dry_run", dry_run)]).timeout(CALL_TIMEOUT)
            };
            client.json::<Plan>(method.clone(), path, repeat, fill).await
        };
        let plan = call(true, RetryPolicy::Safe).await?;
        let is_needed = !plan.steps.is_empty() && !self.done.dry_run;
        self.print_plan(plan);
        if is_needed {
            call(false, RetryPolicy::Never).await?;
        }
        Ok(())
    }

    fn print_plan(&mut self, Plan { steps, notes, .. }: Plan) {
        let verb = if self.done.dry_run { "Would" } else { "Will" };
        steps.iter().for_each(|step| self.output.info(format_args!("{verb} {step}")));
        notes.iter().for_each(|note| self.output.info(format_args!("Note: {note}")));
        self.done.steps.extend(steps);
        self.done.notes.extend(notes);
    }

    async fn wait_for_catch_up(&self, name: &str) -> Result<()> {
        let (waiting, mut last_seen, mut progressed) = (spinner("Copying the data"), None, Instant::now());
        loop {
            let cluster = status::fetch(self.client)
                .await
                .with_context(|| format!("{name} is added, and may still be catching up"))?;
            let report = cluster.members.into_iter().find(|report| report.member.name == name);
            if report.as_ref().is_some_and(|report| ["ok", "clock-skew"].contains(&report.state.as_str())) {
                return Ok(());
            }
            let seen = report.as_ref().map(|report| (report.revision, report.snapshot_bytes));
            if std::mem::replace(&mut last_seen, seen) != seen {
                progressed = Instant::now();
            }
            ensure!(
                progressed.elapsed() < PROGRESS_TIMEOUT,
                "{name} is added, but does not catch up; read its log, and run this again"
            );
            waiting.set_message(
                match report.map(|report| (report.snapshot_bytes, report.lag, report.state)) {
                    Some((Some(bytes @ 1..), ..)) => {
                        format!("{name} has received {} of a snapshot", HumanBytes(bytes))
                    }
                    Some((_, Some(lag), _)) => format!("{name} is {lag} entries behind"),
                    Some((.., state)) => printable(format_args!("{name} is {state}")),
                    None => format!("{name} is joining"),
                },
            );
            sleep(POLL_INTERVAL).await;
        }
    }

    fn finish(self) -> Result<()> {
        self.output.end(&self.done, |done| {
            print_line(if done.dry_run || done.steps.is_empty() { "Nothing was changed" } else { "Done" })
        })
    }
}
