//! The pushes of a fuzzy watch on configs.

use serde_json::json;
use service::{KeyEvent, SyncKind, WatchDelta};

use crate::group_key;
use crate::grpc::fuzzy_watch::{Dialect, OTHER_PUSH_ID};
use crate::grpc::pb::Payload;
use crate::grpc::replies::payload;

pub const CONFIGS: Dialect = Dialect {
    module: "config",
    sync_request: "ConfigFuzzyWatchSyncRequest",
    last_push_id: "last:",
    batch_keys: 20,
};

pub fn of_watch(WatchDelta { watch, kind, events }: &WatchDelta) -> Vec<Payload> {
    if *kind == SyncKind::Change {
        return events.iter().map(change).collect();
    }
    let contexts = events.iter().map(|KeyEvent { key, exists }| {
        let changed_type = if *exists { "ADD_CONFIG" } else { "DELETE_CONFIG" };
        json!({"groupKey": group_key::encode(key, key.namespace()), "changedType": changed_type})
    });
    CONFIGS.sync(watch, *kind, contexts.collect())
}

fn change(KeyEvent { key, exists }: &KeyEvent) -> Payload {
    let body = json!({
        "headers": {},
        "module": "config",
        "requestId": OTHER_PUSH_ID,
        "groupKey": group_key::encode(key, key.namespace()),
        "changeType": if *exists { "CONFIG_CHANGED" } else { "DELETE_CONFIG" },
    });
    payload("ConfigFuzzyWatchChangeNotifyRequest", &body)
}
