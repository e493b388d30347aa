//! The status, headers and whole body of each Nacos route, in each API version. Export, import and clone are
//! in `archives`, and the long poll is in `long_poll`.

mod configs;
mod history;
mod listeners;
mod namespaces;
mod search;
mod server;

use harness::md5;
use serde_json::{Value, json};

use crate::call::{NOW, with};

/// The key of one config in the namespace `dev`, in the parameters of each API version.
const V1_KEY: &str = "tenant=dev&group=G&dataId=app";
const V2_KEY: &str = "namespaceId=dev&group=G&dataId=app";
const V3_KEY: &str = "namespaceId=dev&groupName=G&dataId=app";

/// That config as a v1 or v2 list item, with id 1, the type YAML and the application `shop`.
fn v1_item(content: &str) -> Value {
    let names = json!({"tenant": "dev", "group": "G", "content": content, "encryptedDataKey": ""});
    with(names, common(content))
}

/// The same config as a v3 list item.
fn v3_item(content: &str) -> Value {
    with(
        json!({"namespaceId": "dev", "groupName": "G", "createTime": NOW, "modifyTime": NOW}),
        common(content),
    )
}

fn common(content: &str) -> Value {
    json!({"id": "1", "dataId": "app", "md5": md5(content), "type": "yaml", "appName": "shop"})
}

fn single_page<const N: usize>(items: [Value; N]) -> Value {
    json!({"totalCount": N, "pageNumber": 1, "pagesAvailable": 1, "pageItems": items.as_slice()})
}
