//! `get` and `ls`.

use anyhow::Result;
use clap::Args;
use client::types::{Batch, BatchRead, Config, Listing, Origin};
use client::{Client, Exit, RetryPolicy};
use model::BulkLimits;
use reqwest::Method;
use serde_json::json;

use super::arguments::{KEY_HELP, SCOPE_HELP, Scope, key};
use crate::output::Output;
use crate::terminal::{eprint_line, print_line, print_table, write_content};

#[derive(Args)]
pub struct Get {
    #[arg(required = true, value_name = "KEY", value_parser = key, help = KEY_HELP)]
    keys: Vec<String>,
    /// The version that this revision published
    #[arg(short, long, value_name = "N")]
    revision: Option<u64>,
    /// Print this variant instead of the base content: canary, beta or tag_TAG
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

#[derive(Args)]
pub struct List {
    #[arg(default_value = "*", help = SCOPE_HELP)]
    scope: Scope,
}

impl Get {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        if let [key] = &self.keys[..] {
            let config = version(client, key, self.variant.as_deref(), self.revision).await?;
            return match output.is_json {
                true => output.end(&config, |_| ()),
                false => write_content(&config.content.unwrap_or_default()).map(drop),
            };
        } else if self.revision.is_some() || self.variant.is_some() {
            return Err(Exit::Usage.because("--revision and --variant are for one key"));
        }
        let batch = batch(client, self.keys, true).await?;
        output.end(&batch, |_| ())?;
        for Config { key, content, .. } in batch.configs.iter().filter(|_| !output.is_json) {
            let text = content.as_deref().unwrap_or_default();
            print_line(format_args!("==> {key} <=="));
            write_content(&format!("{text}{}", if text.ends_with('\n') { "" } else { "\n" }))?;
        }
        match batch.absent.is_empty() {
            true => Ok(()),
            false => {
                Err(Exit::NotFound.because(format_args!("there is no config {}", batch.absent.join(", "))))
            }
        }
    }
}

impl List {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let listing = list(client, &self.scope).await?;
        if listing.configs.is_empty() {
            self.scope.check_namespace(client).await?;
        }
        output.end(&listing, |listing| {
            if listing.configs.is_empty() {
                return eprint_line(format_args!("No config matches {}", self.scope));
            }
            let row = |config: &Config| {
                [
                    config.key.clone(),
                    config.r#type.0.name().into(),
                    config.bytes.to_string(),
                    config.revision.to_string(),
                    truncate_to_seconds(&config.origin.time),
                    config.variants.join(","),
                ]
            };
            let headings = ["KEY", "TYPE", "BYTES", "REVISION", "CHANGED", "VARIANTS"].map(String::from);
            print_table([headings].into_iter().chain(listing.configs.iter().map(row)));
        })
    }
}

pub async fn version(
    client: &Client,
    key: &str,
    variant: Option<&str>,
    revision: Option<u64>,
) -> Result<Config> {
    client.get("/config", json!({"key": key, "variant": variant, "revision": revision})).await
}

pub async fn batch(client: &Client, keys: Vec<String>, content: bool) -> Result<Batch> {
    client.submit(Method::POST, "/read", RetryPolicy::Safe, &BatchRead { keys, content }).await
}

/// Lists configs without their content. If there are several pages, the revision is that of the first.
async fn list(client: &Client, scope: &Scope) -> Result<Listing> {
    let page = |page| {
        client.get::<Listing>(
            "/configs",
            scope.add_to(json!({"page": page, "page_size": BulkLimits::CONFIGS_MAX})),
        )
    };
    let mut listing = page(1).await?;
    for number in 2..=listing.total.div_ceil(BulkLimits::CONFIGS_MAX) {
        listing.configs.extend(page(number).await?.configs);
    }
    // A config that is created between two pages pushes another onto the next page, which then repeats it.
    listing.configs.dedup_by(|one, other| one.key == other.key);
    Ok(listing)
}

/// Who made a change, when and why.
pub fn format_origin(Origin { author, address, time, message }: &Origin) -> String {
    let why = if message.is_empty() { "with no message".into() } else { format!("saying \"{message}\"") };
    format!("{} on {}, {why}", if author.is_empty() { address } else { author }, truncate_to_seconds(time))
}

pub fn truncate_to_seconds(time: &str) -> String {
    format!("{time:.19}Z")
}
