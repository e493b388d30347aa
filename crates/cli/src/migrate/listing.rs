//! All configs of a namespace, page by page.
//!
//! Pages shift under edits, so even a sound listing may miss a config. It only says where to look.

use std::collections::BTreeMap;

use model::config::Md5;
use serde_json::Value;

use super::model::Key;
use super::nacos_client::Trouble;
use super::server::{Server, text};

/// A page holds content, so a server may fail on a large one. Then the next size is tried.
const PAGE_SIZES: [usize; 3] = [500, 50, 5];
const CONFIGS_MAX: usize = 10_000_000;

/// With the md5 of each, if the server gives it or the content.
pub type Listing = BTreeMap<Key, Option<Md5>>;

/// Under `*` it lists all namespaces, each as the server spells it.
pub async fn list(server: &Server, namespace: &str) -> Result<Listing, Trouble> {
    let mut listed = list_by(server, namespace, PAGE_SIZES[0]).await;
    for &size in &PAGE_SIZES[1..] {
        if matches!(listed, Err(Trouble::Invalid(_) | Trouble::Other(_))) {
            listed = list_by(server, namespace, size).await;
        }
    }
    listed
}

pub async fn count(server: &Server, namespace: &str) -> Result<usize, Trouble> {
    Ok(parts(server, &server.page(namespace, 1, 1).await?)?.0)
}

async fn list_by(server: &Server, namespace: &str, size: usize) -> Result<Listing, Trouble> {
    let (mut listing, role) = (Listing::new(), server.role());
    for (number, before) in (1..).zip((0..CONFIGS_MAX).step_by(size)) {
        let page = server.page(namespace, number, size).await?;
        let (total, items) = parts(server, &page)?;
        let (expected, known) = (total.saturating_sub(before).min(size), listing.len());
        listing.extend(items.iter().map(|item| entry(namespace, item)));
        if items.len() != expected {
            return Err(Trouble::Other(format!(
                "page {number} of the {role} has {} of its {expected} configs",
                items.len()
            )));
        }
        if before + size >= total {
            return Ok(listing);
        }
        if listing.len() == known {
            return Err(Trouble::Other(format!("page {number} of the {role} repeats earlier pages")));
        }
    }
    Err(Trouble::Other(format!("the {role} has over {CONFIGS_MAX} configs")))
}

fn parts<'a>(server: &Server, page: &'a Value) -> Result<(usize, &'a [Value]), Trouble> {
    let parts = page["totalCount"].as_u64().zip(page["pageItems"].as_array());
    let (total, items) = parts
        .ok_or_else(|| Trouble::Other(format!("the {} answers with no page of configs", server.role())))?;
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
