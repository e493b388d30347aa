//! Export, import and clone. Nacos reports a refused import or clone in the body of a 200.

use archive::{ArchiveError, Layout, Unpacked};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base::blocking;
use model::config::{ConfigId, ConfigKey, NamespaceId, Paging};
use model::{ApplyError, BulkLimits, deserialize_bounded};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use service::{
    CloneSource, ConflictPolicy, ImportOptions, ImportReport, Selection, ServiceError, Validation,
};

use super::api::{Api, envelope};
use super::call::Call;
use super::problem::{Kind, Problem};
use super::{Answer, search, shapes};
use crate::parameters::Parameters;

const NO_NAMESPACE: u32 = 100_001;
const BAD_METADATA: u32 = 100_002;
const BAD_CONFIG: u32 = 100_003;
const UNREADABLE: u32 = 100_004;
const NO_CONFIGS: u32 = 100_005;
const NONE_SELECTED: u32 = 100_006;

pub async fn export(call: Call) -> Answer {
    let layout = if call.api == Api::V1 && !call.is("exportV2", "true") { Layout::V1 } else { Layout::V2 };
    let ids = call.ids()?;
    let selection = if ids.is_empty() { search::selection(&call)? } else { Selection::Ids(ids) };
    let records = call.services.search.search(&call.caller, selection, Paging::ALL).await?.items;
    let archive = blocking::long(move || archive::pack(layout, records))
        .await
        .map_err(|cause| Kind::INVALID.because(cause))?;
    let name = jiff::Timestamp::now()
        .strftime("attachment;filename=nacos_config_export_%Y%m%d%H%M%S.zip")
        .to_string();
    Ok(([(header::CONTENT_TYPE, "application/zip".into()), (header::CONTENT_DISPOSITION, name)], archive)
        .into_response())
}

pub async fn import(mut call: Call) -> Answer {
    let to = destination(&call)?;
    call.services.authorizer.check_user(&call.caller).await?;
    let Some(file) = call.form.file.take() else {
        return Ok(refused(
            NO_CONFIGS,
            "there is no archive; send it as the part \"file\" of a multipart form",
        ));
    };
    let Unpacked { configs, ignored } = match blocking::long(move || archive::unpack(&file)).await {
        Ok(unpacked) => unpacked,
        Err(ArchiveError::OverBudget(cause)) => return Err(ServiceError::from(cause).into()),
        Err(flaw) => return Ok(refused(code_of(&flaw), flaw)),
    };
    answer(call.api, "import success", call.services.imports.import(&call.caller, to, configs).await, ignored)
        .await
}

pub async fn clone(call: Call) -> Answer {
    // Left out by a slip, it would mean the default namespace.
    call.required("tenant")?;
    let (to, json) = (destination(&call)?, call.form.json.clone());
    call.services.authorizer.check_user(&call.caller).await?;
    let Choices(chosen) = match blocking::sized(json.len(), move || serde_json::from_slice(&json)).await {
        Ok(choices) => choices,
        Err(error) if error.to_string().starts_with(&model::OverBulkLimit.to_string()) => {
            return Ok(refused(UNREADABLE, model::OverBulkLimit));
        }
        Err(error) => {
            let cause = format!("the body is no list of configs: {:.300}", error.to_string());
            return Err(Kind::INVALID.because(cause));
        }
    };
    if chosen.is_empty() {
        return Ok(refused(NONE_SELECTED, "the list of configs to clone is empty"));
    }
    let given = |name: Option<String>| name.filter(|name| !name.trim().is_empty());
    let originals = chosen.into_iter().map(|Chosen { id, group, data_id }| CloneSource {
        id,
        group: given(group),
        data_id: given(data_id),
    });
    let cloned = call.services.imports.clone_configs(&call.caller, to, originals.collect()).await;
    answer(call.api, "Clone Completed Successfully", cloned, Vec::new()).await
}

struct Choices(Vec<Chosen>);

impl<'de> Deserialize<'de> for Choices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_bounded(deserializer, BulkLimits::CONFIGS_MAX, model::OverBulkLimit).map(Self)
    }
}

#[derive(Deserialize)]
struct Chosen {
    #[serde(rename = "cfgId", alias = "configId", deserialize_with = "number_or_digits")]
    id: ConfigId,
    #[serde(alias = "targetGroupName")]
    group: Option<String>,
    #[serde(rename = "dataId", alias = "targetDataId")]
    data_id: Option<String>,
}

/// Lists give ids as strings, and callers pass them on as they are.
fn number_or_digits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ConfigId, D::Error> {
    let number = <&RawValue>::deserialize(deserializer)?.get().trim_matches('"').parse();
    number.map(ConfigId).map_err(|_| de::Error::custom("an id must be a whole number"))
}

fn destination(call: &Call) -> Result<ImportOptions, Problem> {
    let policy = match call.text("policy").to_ascii_uppercase().as_str() {
        "" | "ABORT" => ConflictPolicy::Abort,
        "SKIP" => ConflictPolicy::Skip,
        "OVERWRITE" => ConflictPolicy::Overwrite,
        _ => return Err(Kind::INVALID.because("policy must be ABORT, SKIP or OVERWRITE")),
    };
    // Only the import of v1 calls it `namespace`.
    let namespace =
        call.given("namespace").filter(|_| call.is("import", "true")).unwrap_or(call.text("tenant"));
    Ok(ImportOptions {
        previewed_at: None,
        namespace: NamespaceId::new(namespace)?,
        policy,
        author: call.text("src_user").into(),
        message: String::new(),
        validation: Validation::ByNamespace,
    })
}

async fn answer(
    api: Api,
    message: &'static str,
    outcome: Result<ImportReport, ServiceError>,
    ignored: Vec<String>,
) -> Answer {
    let error = match outcome {
        Ok(report) => {
            let count = report.written.len() + report.skipped.len() + report.conflicts.len();
            return Ok(
                shapes::sized(count, 0, move || api.wrapped(Some(message), show(report, ignored))).await
            );
        }
        Err(error) => error,
    };
    let code = match error {
        ServiceError::Refused(ApplyError::NoSuchNamespace(_)) if api == Api::V1 => NO_NAMESPACE,
        ServiceError::Refused(ApplyError::NoSuchNamespace(_)) => Kind::NO_NAMESPACE.1,
        ServiceError::Invalid(_) => BAD_CONFIG,
        ServiceError::OverBulkLimit(_) => UNREADABLE,
        ServiceError::NoSuchId(_) => NO_CONFIGS,
        _ => return Err(error.into()),
    };
    Ok(refused(code, error))
}

fn show(ImportReport { written, skipped, conflicts }: ImportReport, ignored: Vec<String>) -> Value {
    let mut shown = json!({"succCount": written.len(), "skipCount": skipped.len()});
    let item = |key: &ConfigKey| json!({"dataId": key.data_id(), "group": key.group()});
    for (name, keys) in [("succData", written), ("skipData", skipped), ("failData", conflicts)] {
        if !keys.is_empty() {
            shown[name] = keys.iter().map(item).collect();
        }
    }
    if !ignored.is_empty() {
        shown["ignoredData"] = ignored.iter().map(|name| json!({"itemName": name})).collect();
    }
    shown
}

fn code_of(flaw: &ArchiveError) -> u32 {
    match flaw {
        ArchiveError::NoZip(_) | ArchiveError::Empty => NO_CONFIGS,
        ArchiveError::TooLarge | ArchiveError::OverBudget(_) => UNREADABLE,
        ArchiveError::Metadata { .. } => BAD_METADATA,
        ArchiveError::Entry { .. } => BAD_CONFIG,
    }
}

fn refused(code: u32, cause: impl ToString) -> Response {
    envelope(code, Some(&cause.to_string()), json!({"succCount": 0}))
}
