//! The pushes of service discovery.

use bytes::Bytes;
use itertools::Itertools;
use model::config::Key;
use model::naming::ServiceKey;
use serde_json::json;
use service::{KeyEvent, Listing, SyncKind, WatchDelta};

use crate::grpc::framing::frame;
use crate::grpc::fuzzy_watch::{Dialect, OTHER_PUSH_ID};
use crate::grpc::pb::Payload;
use crate::grpc::replies::{encoded_payload, payload};
use crate::naming::hosts;

/// Prefixes the id of a listing in the id of its push.
pub const LIST_PUSH_ID: &str = "list:";
/// The id of the probe that asks whether a displaced provider is alive.
pub const PROBE_ID: &str = "probe";

pub const SERVICES: Dialect = Dialect {
    module: "naming",
    sync_request: "NamingFuzzyWatchSyncRequest",
    last_push_id: "last-service:",
    batch_keys: 10,
};

/// Returns the whole gRPC message. Even its id is the same for all subscribers, so they share the bytes.
pub fn list(listing: &Listing) -> Bytes {
    let info = hosts::for_grpc(listing);
    listing.encoded("push", |listing| {
        let head =
            json!({"headers": {}, "module": "naming", "requestId": format!("{LIST_PUSH_ID}{}", listing.id)});
        frame(&encoded_payload("NotifySubscriberRequest", hosts::with_field(&head, "serviceInfo", &info)))
    })
}

/// The SDK ignores an entry of a sync for a key that it holds, so each deletion goes as a change.
pub fn of_watch(WatchDelta { watch, kind, events }: &WatchDelta<ServiceKey>) -> Vec<Payload> {
    let (synced, changed): (Vec<_>, Vec<_>) =
        events.iter().partition(|one| one.exists && *kind != SyncKind::Change);
    let contexts =
        synced.into_iter().map(|event| json!({"serviceKey": key(event), "changedType": change_type(event)}));
    let changes = changed.into_iter().map(|event| {
        let body = json!({
            "headers": {},
            "module": "naming",
            "requestId": OTHER_PUSH_ID,
            "serviceKey": key(event),
            "changedType": change_type(event),
            "syncType": "FUZZY_WATCH_RESOURCE_CHANGED",
        });
        payload("NamingFuzzyWatchChangeNotifyRequest", &body)
    });
    changes.chain(SERVICES.sync(watch, *kind, contexts.collect_vec())).collect()
}

fn key(event: &KeyEvent<ServiceKey>) -> String {
    event.key.parts().join(ServiceKey::GROUP_SEPARATOR)
}

fn change_type(event: &KeyEvent<ServiceKey>) -> &'static str {
    if event.exists { "ADD_SERVICE" } else { "DELETE_SERVICE" }
}
