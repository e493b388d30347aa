//! History as Nacos shows it: the row of an update holds what was replaced.

use model::Version;
use model::config::{ConfigEntry, ConfigId, Content, Event, Filter, KeyPattern, Paging};
use serde_json::{Map, Value, json};
use service::{HistoryDetail, Selection};

use super::api::Api;
use super::call::Call;
use super::problem::Kind;
use super::shapes::{merged, or_null};
use super::{Answer, shapes};

const PAGE_SIZE_MAX: usize = 500;

pub async fn list(call: Call) -> Answer {
    let (api, page) =
        (call.api, call.services.history.list(&call.caller, call.key()?, call.paging(PAGE_SIZE_MAX)?).await?);
    Ok(shapes::sized(page.items.len(), 0, move || api.bare(shapes::page(page, |event| row(api, &event))))
        .await)
}

pub async fn get(call: Call) -> Answer {
    answer(call.api, by_number(&call).await?, row_with_content).await
}

pub async fn previous(call: Call) -> Answer {
    let id = ConfigId(call.required_number("id")?);
    answer(
        call.api,
        call.services.history.last_replacement(&call.caller, call.key()?, id).await?,
        row_with_content,
    )
    .await
}

pub async fn both_sides(call: Call) -> Answer {
    answer(call.api, by_number(&call).await?, row_with_both_sides).await
}

/// The namespace's configs of today, for a console to choose from.
pub async fn configs(call: Call) -> Answer {
    let filter = Filter { keys: KeyPattern::all_in(&call.namespace()?), ..Filter::default() };
    let (api, page) =
        (call.api, call.services.search.list(&call.caller, Selection::Matching(filter), Paging::ALL).await?);
    let count = page.items.len();
    let shown = page.items.into_iter().map(move |(key, config)| match shapes::summary(api, &key, &config) {
        summary if api == Api::V3 => summary,
        summary => merged(summary, json!({"lastModified": config.origin.time_ms})),
    });
    Ok(shapes::sized(count, 0, move || api.bare(Value::from_iter(shown))).await)
}

async fn by_number(call: &Call) -> Result<Option<HistoryDetail>, super::Problem> {
    let version = Version::from_number(call.required_number("nid")?);
    Ok(call.services.history.event(&call.caller, call.key()?, version).await?)
}

async fn answer(api: Api, found: Option<HistoryDetail>, show: fn(Api, HistoryDetail) -> Value) -> Answer {
    match found {
        Some(revealed) => {
            let bytes = revealed.before.iter().chain(&revealed.after).map(Content::bytes).sum();
            Ok(shapes::sized(1, bytes, move || api.bare(show(api, revealed))).await)
        }
        None if api == Api::V3 => Err(Kind::NOT_FOUND.because("there is no such history entry")),
        None => Ok(api.bare(Value::Null)),
    }
}

fn row(api: Api, event: &Event) -> Value {
    let Event { key, version, origin, before, after, .. } = event;
    let Some(entry @ ConfigEntry { config, .. }) = before.as_ref().or(after.as_ref()) else {
        return Value::Null;
    };
    let common = json!({
        "id": version.number().to_string(),
        "srcIp": origin.address,
        "srcUser": or_null(&origin.author),
        "opType": if before.is_none() { "I" } else if after.is_none() { "D" } else { "U" },
        "publishType": if entry.rule.is_some() { "gray" } else { "formal" },
        "grayName": entry.name().map(|name| name.to_string()),
        "extInfo": ext_info(entry),
    });
    let times = match api {
        Api::V1 | Api::V2 => {
            json!({"lastId": -1, "createdTime": shapes::iso_time(origin.time()), "lastModifiedTime": shapes::iso_time(origin.time())})
        }
        Api::V3 => json!({"createTime": origin.time_ms, "modifyTime": origin.time_ms}),
    };
    merged(merged(shapes::summary(api, key, config), common), times)
}

fn row_with_content(api: Api, HistoryDetail { event, before, after }: HistoryDetail) -> Value {
    let mut shown = row(api, &event);
    shown["content"] = before.or(after).map(Content::into_string).into();
    shown["encryptedDataKey"] =
        event.before.or(event.after).map(|entry| entry.config.encrypted_data_key).into();
    shown
}

fn row_with_both_sides(api: Api, HistoryDetail { event, before, after }: HistoryDetail) -> Value {
    let mut shown = row(api, &event);
    shown["id"] = event.version.number().into();
    for (side, ext_name, entry, content) in [
        ("original", "originalExtInfo", event.before, before),
        ("updated", "updateExtInfo", event.after, after),
    ] {
        let field = |read: fn(&ConfigEntry) -> String| entry.as_ref().map(read).unwrap_or_default().into();
        shown[format!("{side}Content")] = content.map(Content::into_string).unwrap_or_default().into();
        shown[format!("{side}Md5")] = field(|entry| entry.config.md5.to_string());
        shown[format!("{side}EncryptedDataKey")] = field(|entry| entry.config.encrypted_data_key.clone());
        shown[ext_name] = field(ext_info);
    }
    shown
}

/// JSON in a string, with the fields that are not empty.
fn ext_info(ConfigEntry { rule, config }: &ConfigEntry) -> String {
    let details = &config.details;
    let mut fields = match rule {
        Some(rule) => vec![("gray_name", rule.name().to_string()), ("gray_rule", shapes::gray_rule(rule))],
        None => vec![
            ("type", config.config_type.name().into()),
            ("config_tags", details.tags.join(",")),
            ("c_desc", details.description.clone()),
            ("c_use", details.usage.clone()),
            ("effect", details.effect.clone()),
            ("c_schema", details.schema.clone()),
        ],
    };
    fields.push(("src_user", config.origin.author.clone()));
    let filled = fields.into_iter().filter(|(_, value)| !value.is_empty());
    Value::Object(Map::from_iter(filled.map(|(name, value)| (name.into(), value.into())))).to_string()
}
