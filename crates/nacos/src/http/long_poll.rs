//! How 1.x clients listen. A held poll is a listener like any other, for the length of one request.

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

use super::Answer;
use super::api::{plain_text, url_encoded};
use super::call::Call;
use super::problem::{Kind, Problem};
use crate::listens::keep_valid;

const KEYS_MAX: usize = 10_000;
const RECORD_END: char = '\u{1}';
const FIELD_END: char = '\u{2}';

/// A poll ends this much before the time that the client names.
const HOLD_MARGIN: Duration = Duration::from_millis(500);
const HOLD_MIN: Duration = Duration::from_secs(10);
const HOLD_MAX: Duration = Duration::from_secs(300);

pub async fn poll(mut call: Call) -> Answer {
    let probe = call.form.values.remove("Listening-Configs").unwrap_or_default();
    let listens = blocking::sized(probe.len(), move || parse(&probe)).await?;
    let timeout =
        call.header("Long-Pulling-Timeout").map(|ms| ms.parse().map(Duration::from_millis)).transpose();
    let timeout = timeout
        .map_err(|_| Kind::INVALID.because("Long-Pulling-Timeout must be a number of milliseconds"))?;
    let may_hold = call.header("Long-Pulling-Timeout-No-Hangup") != Some("true");

    let (services, listener) = (call.services.clone(), call.services.listens.new_listener(ClientKind::Poll));
    let ListenResult { mut changed, freshness, .. } =
        services.listens.listen(&call.caller, &listener, listens).await?;
    // From here on it counts as a connection and as its listens alone.
    drop(call);
    Savepoint::START.rewind();
    if let Some(timeout) = timeout.filter(|_| may_hold && changed.is_empty()) {
        tokio::select! {
            news = listener.next_pushes() => changed.extend(news.notifications.into_iter().map(|notice| notice.key)),
            cause = services.availability.disconnect(ClientKind::Poll) => return Err(cause.into()),
            () = sleep(timeout.saturating_sub(HOLD_MARGIN).clamp(HOLD_MIN, HOLD_MAX)) => {}
        }
    }

    let records = url_encoded(&changed.iter().map(record).join(""));
    let mut headers =
        Vec::from_iter((freshness == Freshness::Stale).then(|| ("raftconf-stale", "true".into())));
    // Clients from before long polling look here.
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

fn parse(probe: &str) -> Result<Vec<Listen>, Problem> {
    // Some clients encode it twice.
    let probe = percent_decode_str(probe).decode_utf8().map_err(|_| malformed("it is not valid UTF-8"))?;
    let (records, _) =
        probe.rsplit_once(RECORD_END).ok_or_else(|| malformed("Listening-Configs has no record"))?;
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
    Ok(keep_valid(listens)?.0)
}

fn record(spelled: &RawKey) -> String {
    let fields = [spelled.key().data_id(), spelled.key().group(), spelled.namespace()];
    fields.into_iter().filter(|field| !field.is_empty()).join(&FIELD_END.to_string())
        + &RECORD_END.to_string()
}

fn malformed(cause: impl std::fmt::Display) -> Problem {
    Kind::INVALID.because(format_args!("invalid probeModify; {cause}"))
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_probes_name_only_keys_that_they_hold() {
        fuzz::run_on_text(
            &["a\u{2}G\u{2}\u{1}名\u{2}G\u{2}0cc175b9c0f1b6a831c399e269772661\u{2}dev\u{1}", "a%02G%02%01"],
            |probe| {
                let decoded = percent_decode_str(probe).decode_utf8_lossy();
                for Listen { key, .. } in parse(probe).unwrap_or_default() {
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
