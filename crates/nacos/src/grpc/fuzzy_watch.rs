//! The patterns and the syncs of Nacos 3's fuzzy watch, which are alike for configs and for services.

use itertools::Itertools;
use model::ValidationError;
use model::config::{KeyPattern, NamespaceId, Pattern};
use serde_json::{Value, json};
use service::{SyncKind, Watch};

use super::pb::Payload;
use super::replies::payload;

const PATTERN_CHARS_MAX: usize = 1024;

/// The id of a push whose ack is ignored.
pub const OTHER_PUSH_ID: &str = "watch";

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

/// The names in which the two kinds of watch differ.
pub struct Dialect {
    pub module: &'static str,
    pub sync_request: &'static str,
    /// Prefixes the pattern in the id of an initial sync's last push, so that the ack says which watch to finish.
    pub last_push_id: &'static str,
    pub batch_keys: usize,
}

impl Dialect {
    /// Returns the pushes that bring the client's keys up to date.
    pub fn sync(&self, watch: &str, kind: SyncKind, contexts: Vec<Value>) -> Vec<Payload> {
        let (is_start, total) = (kind == SyncKind::Start, contexts.len().div_ceil(self.batch_keys));
        let sync_type = if is_start { "FUZZY_WATCH_INIT_NOTIFY" } else { "FUZZY_WATCH_DIFF_SYNC_NOTIFY" };
        let batches = (1..).zip(contexts.chunks(self.batch_keys)).map(|(number, batch)| {
            let id = if is_start && number == total {
                format!("{}{watch}", self.last_push_id)
            } else {
                OTHER_PUSH_ID.into()
            };
            let mut body = self.body(&id, watch, sync_type);
            (body["totalBatch"], body["currentBatch"], body["contexts"]) =
                (total.into(), number.into(), batch.into());
            payload(self.sync_request, &body)
        });
        batches.chain((is_start && total == 0).then(|| self.finish(watch))).collect()
    }

    /// Returns the push that follows the ack of `id`, if any.
    pub fn after_ack(&self, id: &str) -> Option<Payload> {
        id.strip_prefix(self.last_push_id).map(|watch| self.finish(watch))
    }

    fn finish(&self, watch: &str) -> Payload {
        payload(self.sync_request, &self.body(OTHER_PUSH_ID, watch, "FINISH_FUZZY_WATCH_INIT_NOTIFY"))
    }

    fn body(&self, id: &str, watch: &str, sync_type: &str) -> Value {
        json!({"headers": {}, "module": self.module, "requestId": id, "groupKeyPattern": watch, "syncType": sync_type})
    }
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
