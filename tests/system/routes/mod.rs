//! The status, headers and whole body of each route, in each version. Export, import and clone are
//! in `archives`, and the long poll in `long_poll`.

mod configs;
mod history;
mod listeners;
mod namespaces;
mod search;
mod server;

use harness::md5;
use serde_json::{Value, json};

use crate::call::{NOW, with};

/// One config in the namespace `dev`, as each version names it.
const V1_KEY: &str = "tenant=dev&group=G&dataId=app";
const V2_KEY: &str = "namespaceId=dev&group=G&dataId=app";
const V3_KEY: &str = "namespaceId=dev&groupName=G&dataId=app";

/// That config in a list of v1 or v2, if it is the first, is YAML, and belongs to the app `shop`.
fn info(content: &str) -> Value {
    let names = json!({"tenant": "dev", "group": "G", "content": content, "encryptedDataKey": ""});
    with(names, common(content))
}

/// The same in v3.
fn basic(content: &str) -> Value {
    with(
        json!({"namespaceId": "dev", "groupName": "G", "createTime": NOW, "modifyTime": NOW}),
        common(content),
    )
}

fn common(content: &str) -> Value {
    json!({"id": "1", "dataId": "app", "md5": md5(content), "type": "yaml", "appName": "shop"})
}

fn only_page<const N: usize>(items: [Value; N]) -> Value {
    json!({"totalCount": N, "pageNumber": 1, "pagesAvailable": 1, "pageItems": items.as_slice()})
}
