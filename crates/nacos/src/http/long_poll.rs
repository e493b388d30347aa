//! Long polling, by which 1.x clients listen. A pending poll is an ordinary listener for one request.

use std::time::Duration;

use axum::Extension;
use axum::response::{AppendHeaders, IntoResponse};
use base::blocking;
use base::budget::Savepoint;
use gateway::ReadOnly;
use itertools::Itertools;
use model::config::{Md5, RawKey};
use percent_encoding::percent_decode_str;
use service::{ClientKind, Freshness, Listen, ListenResult};
use tokio::time::sleep;

use super::api::{plain_text, url_encoded};
use super::call::Call;
use super::error::{ErrorKind, HttpError, HttpResult};
use crate::listens::partition_valid;

const KEYS_MAX: usize = 10_000;
const RECORD_END: char = '\u{1}';
const FIELD_END: char = '\u{2}';

/// A poll is answered this long before the client's timeout.
const HOLD_MARGIN: Duration = Duration::from_millis(500);
const HOLD_MIN: Duration = Duration::from_secs(10);
const HOLD_MAX: Duration = Duration::from_secs(300);

pub async fn poll(mut call: Call) -> HttpResult {
    let listening_configs = call.form.values.remove("Listening-Configs").unwrap_or_default();
    let listens = blocking::sized(listening_configs.len(), move || parse(&listening_configs)).await?;
    let timeout =
        call.header("Long-Pulling-Timeout").map(|ms| ms.parse().map(Duration::from_millis)).transpose();
    let timeout = timeout.map_err(|_| {
        ErrorKind::INVALID.with_cause("Long-Pulling-Timeout must be a number of milliseconds")
    })?;
    let may_hold = call.header("Long-Pulling-Timeout-No-Hangup") != Some("true");

    let (services, listener) = (call.services.clone(), call.services.listens.new_listener(ClientKind::Poll));
    let ListenResult { mut changed, freshness, .. } =
        services.listens.listen(&call.caller, &listener, listens).await?;
    // Release the request's memory. While the poll waits, only its connection and its listens are counted.
    drop(call);
    Savepoint::START.rewind();
    if let Some(timeout) = timeout.filter(|_| may_hold && changed.is_empty()) {
        tokio::select! {
            batch = listener.next_pushes() => {
                changed.extend(batch.notifications.into_iter().map(|notification| notification.key));
            }
            cause = services.availability.disconnect(ClientKind::Poll) => return Err(cause.into()),
            () = sleep(timeout.saturating_sub(HOLD_MARGIN).clamp(HOLD_MIN, HOLD_MAX)) => {}
        }
    }

    let records = url_encoded(&changed.iter().map(record).join(""));
    let mut headers =
        Vec::from_iter((freshness == Freshness::Stale).then(|| ("raftconf-stale", "true".into())));
    // Clients that predate long polling read the result from these headers.
    if timeout.is_none() {
        let names =
            changed.iter().map(|changed| format!("{}:{};", changed.key().data_id(), changed.key().group()));
        headers.extend([
            ("probe-modify-response", names.collect()),
            ("probe-modify-response-new", records.clone()),
        ]);
    }
    let body = if changed.is_empty() { records } else { records + "\n" };
    Ok((Extension(ReadOnly), AppendHeaders(headers), plain_text(body)).into_response())
}

fn parse(listening_configs: &str) -> Result<Vec<Listen>, HttpError> {
    // Some clients URL-encode the value twice.
    let listening_configs = percent_decode_str(listening_configs)
        .decode_utf8()
        .map_err(|_| malformed("it is not valid UTF-8"))?;
    let (records, _) = listening_configs
        .rsplit_once(RECORD_END)
        .ok_or_else(|| malformed("Listening-Configs has no record"))?;
    let mut listens = Vec::new();
    for record in records.split(RECORD_END) {
        if listens.len() == KEYS_MAX {
            return Err(malformed(format_args!("it has over {KEYS_MAX} keys")));
        }
        let (data_id, group, md5, namespace) = match record.splitn(5, FIELD_END).collect_vec()[..] {
            [data_id, group, md5] => (data_id, group, md5, ""),
            [data_id, group, md5, namespace] => (data_id, group, md5, namespace),
            _ => return Err(malformed("a record must have a data id, a group, an md5 and perhaps a tenant")),
        };
        listens
            .push(RawKey::new(namespace, group, data_id).map(|key| Listen { key, held: Md5::claimed(md5) }));
    }
    Ok(partition_valid(listens)?.0)
}

fn record(raw_key: &RawKey) -> String {
    let fields = [raw_key.key().data_id(), raw_key.key().group(), raw_key.namespace()];
    fields.into_iter().filter(|field| !field.is_empty()).join(&FIELD_END.to_string())
        + &RECORD_END.to_string()
}

fn malformed(cause: impl std::fmt::Display) -> HttpError {
    ErrorKind::INVALID.with_cause(format_args!("invalid probeModify; {cause}"))
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_polls_yield_only_keys_in_the_input() {
        fuzz::run_on_text(
            &["a\u{2}G\u{2}\u{1}名\u{2}G\u{2}0cc175b9c0f1b6a831c399e269772661\u{2}dev\u{1}", "a%02G%02%01"],
            |listening_configs| {
                let decoded = percent_decode_str(listening_configs).decode_utf8_lossy();
                for Listen { key, .. } in parse(listening_configs).unwrap_or_default() {
                    assert!(decoded.contains(&format!(
                        "{}{FIELD_END}{}{FIELD_END}",
                        key.key().data_id(),
                        key.key().group()
                    )));
                }
            },
        );
    }
}
