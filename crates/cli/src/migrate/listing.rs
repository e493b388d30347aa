//! Lists all configs of a namespace, page by page.
//!
//! Concurrent edits shift the pages, so a listing may miss a config. It only selects the configs to read.

use std::collections::BTreeMap;

use model::config::Md5;
use serde_json::Value;

use super::model::Key;
use super::nacos_client::{Error, text};
use super::server::Server;

/// Pages include content, so a server may fail on a large one. The next size is then tried.
const PAGE_SIZES: [usize; 3] = [500, 50, 5];
const CONFIGS_MAX: usize = 10_000_000;

/// Each config with its md5, if the server returns the md5 or the content.
pub type Listing = BTreeMap<Key, Option<Md5>>;

/// The namespace `*` lists all namespaces, with their ids as the server spells them.
pub async fn list(server: &Server, namespace: &str) -> Result<Listing, Error> {
    let mut listed = list_by(server, namespace, PAGE_SIZES[0]).await;
    for &size in &PAGE_SIZES[1..] {
        if matches!(listed, Err(Error::Invalid(_) | Error::Denied(_) | Error::Other(_))) {
            listed = list_by(server, namespace, size).await;
        }
    }
    listed
}

pub async fn count(server: &Server, namespace: &str) -> Result<usize, Error> {
    Ok(parts(server, &server.page(namespace, 1, 1).await?)?.0)
}

async fn list_by(server: &Server, namespace: &str, size: usize) -> Result<Listing, Error> {
    let (mut listing, role) = (Listing::new(), server.role());
    for (number, before) in (1..).zip((0..CONFIGS_MAX).step_by(size)) {
        let page = server.page(namespace, number, size).await?;
        let (total, items) = parts(server, &page)?;
        let (expected, known) = (total.saturating_sub(before).min(size), listing.len());
        listing.extend(items.iter().map(|item| entry(namespace, item)));
        if items.len() != expected {
            return Err(Error::Other(format!(
                "page {number} of the {role} has {} of its {expected} configs",
                items.len()
            )));
        }
        if before + size >= total {
            return Ok(listing);
        }
        if listing.len() == known {
            return Err(Error::Other(format!("page {number} of the {role} repeats earlier pages")));
        }
    }
    Err(Error::Other(format!("the {role} has over {CONFIGS_MAX} configs")))
}

fn parts<'a>(server: &Server, page: &'a Value) -> Result<(usize, &'a [Value]), Error> {
    let parts = page["totalCount"].as_u64().zip(page["pageItems"].as_array());
    let (total, items) = parts
        .ok_or_else(|| Error::Other(format!("the {} answers with no page of configs", server.role())))?;
    Ok((total as usize, items))
}

fn entry(namespace: &str, item: &Value) -> (Key, Option<Md5>) {
    let either = |v1, v3| item[v1].as_str().unwrap_or(text(item, v3)).to_owned();
    let key = Key {
        namespace: if namespace == "*" { either("tenant", "namespaceId") } else { namespace.into() },
        group: either("group", "groupName"),
        data_id: text(item, "dataId").into(),
    };
    let of_content = item["content"].as_str().map(|content| Md5::of(content.as_bytes()));
    (key, of_content.or_else(|| Md5::claimed(text(item, "md5"))))
}
