//! `cluster serve-stale`.

use std::time::Duration;

use anyhow::{Result, ensure};
use base::tls::DerivedKeys;
use clap::{ArgGroup, Args};
use client::types::{PROOF_HEADER, StaleServing};
use client::{CALL_TIMEOUT, RetryPolicy};
use reqwest::{Method, RequestBuilder};

use super::remote::{NoDryRun, Remote};
use crate::secret::ClusterSecret;
use crate::terminal::{print_line, printable};
use crate::time_span::parse_span;

#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["span", "stop"]).required(true))]
pub struct ServeStale {
    /// How long to serve stale reads, up to a day
    #[arg(long = "for", value_name = "TIME", value_parser = parse_span)]
    span: Option<Duration>,
    /// Stop serving stale reads
    #[arg(long)]
    stop: bool,
    #[command(flatten)]
    secret: ClusterSecret,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
    #[command(flatten)]
    remote: Remote,
}

impl ServeStale {
    pub fn run(self) -> Result<()> {
        let derived = self.secret.read()?.as_deref().map(DerivedKeys::from_secret).transpose()?;
        let proof = derived.map(|derived| hex::encode(derived.keys().operator_proof));
        let span = self.span.unwrap_or_default();
        self.remote.run_admin(async |client, output| {
            ensure!(
                client.connection().servers.len() == 1,
                "this is for one node; name it with --server, such as the one with the highest revision in `raftconf cluster status`"
            );
            let fill = |request: RequestBuilder| {
                let request = request.query(&[("seconds", span.as_secs())]).timeout(CALL_TIMEOUT);
                proof.iter().fold(request, |request, proof| request.header(PROOF_HEADER, proof))
            };
            let done = client.json(Method::POST, "/cluster/serve-stale", RetryPolicy::Safe, fill).await?;
            output.end(&done, |StaleServing { node, has_quorum, .. }| {
                let (node, time) = (printable(node), humantime::format_duration(span));
                print_line(match has_quorum {
                    _ if span.is_zero() => format!("{node} follows its read mode again"),
                    true => format!("{node} has a quorum. If it loses that within {time}, it serves its last copy"),
                    false => format!("{node} serves its last copy for {time}, or until it has a quorum"),
                });
            })
        })
    }
}
