//! The patterns and pushes of Nacos 3's fuzzy watch.

use itertools::{Either, Itertools};
use model::ValidationError;
use model::config::{KeyPattern, NamespaceId, Pattern};
use serde_json::{Value, json};
use service::{KeyEvent, SyncKind, Watch, WatchDelta};

use super::pb::Payload;
use super::replies::payload;
use crate::group_key;

const PATTERN_CHARS_MAX: usize = 1024;
const BATCH_CONFIGS: usize = 20;

/// Prefixes the pattern in the id of an initial sync's last push, so that the ack says which watch to finish.
const LAST_PUSH_ID: &str = "last:";
/// The id of a push whose ack is ignored.
const OTHER_PUSH_ID: &str = "watch";

/// Reads `namespace>>group>>dataId`.
pub fn parse(text: &str) -> Result<Watch, ValidationError> {
    let length = text.chars().count();
    if length > PATTERN_CHARS_MAX {
        return Err(ValidationError::TooLong { field: "groupKeyPattern", length, limit: PATTERN_CHARS_MAX });
    }
    let parts = text.split(">>").collect_tuple();
    let (namespace, group, data_id) =
        parts.ok_or(ValidationError::Missing { field: "a part of namespace>>group>>dataId" })?;
    let pattern = KeyPattern {
        group: part(group),
        data_id: part(data_id),
        ..KeyPattern::all_in(&NamespaceId::new(namespace)?)
    };
    Ok(Watch { name: text.into(), pattern })
}

/// The SDK matches each push again, and treats `*` as a wildcard only at either end. This does the same.
fn part(text: &str) -> Pattern {
    if text.trim_matches('*').contains('*') {
        Pattern::Exact(text.into())
    } else {
        Pattern::with_wildcards(text)
    }
}

pub fn pushes(WatchDelta { watch, kind, configs }: &WatchDelta) -> impl Iterator<Item = Payload> {
    let sync_type = match kind {
        SyncKind::Change => return Either::Left(configs.iter().map(change)),
        SyncKind::Start => "FUZZY_WATCH_INIT_NOTIFY",
        SyncKind::Renewal => "FUZZY_WATCH_DIFF_SYNC_NOTIFY",
    };
    let total = configs.len().div_ceil(BATCH_CONFIGS);
    let batches = (1..).zip(configs.chunks(BATCH_CONFIGS)).map(move |(number, batch)| {
        let contexts = batch.iter().map(|KeyEvent { key, exists }| {
            let changed_type = if *exists { "ADD_CONFIG" } else { "DELETE_CONFIG" };
            json!({"groupKey": group_key::encode(key, key.namespace()), "changedType": changed_type})
        });
        let is_last = *kind == SyncKind::Start && number == total;
        let id = if is_last { format!("{LAST_PUSH_ID}{watch}") } else { OTHER_PUSH_ID.into() };
        let mut body = sync(&id, watch, sync_type);
        (body["totalBatch"], body["currentBatch"]) = (total.into(), number.into());
        body["contexts"] = contexts.collect();
        payload("ConfigFuzzyWatchSyncRequest", &body)
    });
    Either::Right(batches.chain((*kind == SyncKind::Start && total == 0).then(|| finish(watch))))
}

/// Returns the push that follows the ack of `id`, if any.
pub fn after_ack(id: &str) -> Option<Payload> {
    id.strip_prefix(LAST_PUSH_ID).map(finish)
}

fn finish(watch: &str) -> Payload {
    payload("ConfigFuzzyWatchSyncRequest", &sync(OTHER_PUSH_ID, watch, "FINISH_FUZZY_WATCH_INIT_NOTIFY"))
}

fn sync(id: &str, watch: &str, sync_type: &str) -> Value {
    json!({
        "headers": {},
        "module": "config",
        "requestId": id,
        "groupKeyPattern": watch,
        "syncType": sync_type,
    })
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

#[cfg(test)]
mod tests {
    use base::fuzz;
    use model::config::ConfigKey;

    use super::*;

    #[test]
    fn fuzzed_patterns_stay_in_one_namespace_and_under_their_prefix() {
        let key = ConfigKey::new("", "G", "app.名").unwrap();
        fuzz::run_on_text(&["public>>G>>app*", ">>*>>*名", "public>>*G*>>app.名"], |text| {
            if let Ok(Watch { pattern, .. }) = parse(text) {
                assert!(matches!(pattern.namespace, Pattern::Exact(_)));
                assert!(
                    !pattern.matches(&key)
                        || format!("{}\0", key.joined()).starts_with(&pattern.joined_prefix())
                );
            }
        });
    }
}
