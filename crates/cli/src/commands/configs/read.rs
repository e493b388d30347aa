//! `get` and `ls`.

use anyhow::Result;
use clap::Args;
use client::types::{Batch, BatchRead, Config, Listing, Origin};
use client::{Client, Exit, Repeat};
use model::BulkLimits;
use reqwest::Method;
use serde_json::json;

use super::arguments::{KEY_HELP, SCOPE_HELP, Scope, key};
use crate::output::Output;
use crate::terminal::{remark, say, say_table, write_content};

#[derive(Args)]
pub struct Get {
    #[arg(required = true, value_name = "KEY", value_parser = key, help = KEY_HELP)]
    keys: Vec<String>,
    /// The version that this revision published
    #[arg(short, long, value_name = "N")]
    revision: Option<u64>,
    /// canary, beta, or tag_ and a tag, in place of the base content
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
            say(format_args!("==> {key} <=="));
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
                return remark(format_args!("No config matches {}", self.scope));
            }
            let row = |config: &Config| {
                [
                    config.key.clone(),
                    config.r#type.0.name().into(),
                    config.bytes.to_string(),
                    config.revision.to_string(),
                    to_the_second(&config.origin.time),
                    config.variants.join(","),
                ]
            };
            let headings = ["KEY", "TYPE", "BYTES", "REVISION", "CHANGED", "VARIANTS"].map(String::from);
            say_table([headings].into_iter().chain(listing.configs.iter().map(row)));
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
    client.submit(Method::POST, "/read", Repeat::Safe, &BatchRead { keys, content }).await
}

/// Without content. Where it takes several pages, its revision is that of the first.
async fn list(client: &Client, scope: &Scope) -> Result<Listing> {
    let page = |page| {
        client.get::<Listing>(
            "/configs",
            scope.within(json!({"page": page, "page_size": BulkLimits::CONFIGS_MAX})),
        )
    };
    let mut listing = page(1).await?;
    for number in 2..=listing.total.div_ceil(BulkLimits::CONFIGS_MAX) {
        listing.configs.extend(page(number).await?.configs);
    }
    // One that is created meanwhile moves another to the next page.
    listing.configs.dedup_by(|one, other| one.key == other.key);
    Ok(listing)
}

/// Who made a change, when and why.
pub fn byline(Origin { author, address, time, message }: &Origin) -> String {
    let why = if message.is_empty() { "with no message".into() } else { format!("saying \"{message}\"") };
    format!("{} on {}, {why}", if author.is_empty() { address } else { author }, to_the_second(time))
}

pub fn to_the_second(time: &str) -> String {
    format!("{time:.19}Z")
}
