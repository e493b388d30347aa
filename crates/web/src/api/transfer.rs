//! Export and import, in the ZIP files of Nacos.

use archive::{Layout, Unpacked};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base::blocking;
use client::types::Imported;
use model::FailureKind;
use model::config::{ConfigKey, Filter, KeyPattern, NamespaceId, Paging};
use serde::Deserialize;
use service::{ConflictPolicy, ImportOptions, ImportReport, Selection, Validation};
use utoipa::{IntoParams, ToSchema};

use super::call::{Call, Uploaded, sized};
use super::problem::Problem;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Export {
    #[param(example = "public")]
    namespace: String,
    /// In these two, `*` stands for any text. One that is left out matches all.
    group: Option<String>,
    data_id: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Import {
    /// It must exist.
    #[param(example = "public")]
    namespace: String,
    /// What to do about configs that exist.
    #[serde(default)]
    #[param(inline)]
    existing: Existing,
    #[serde(default = "client::types::yes")]
    #[param(default = true)]
    validate: bool,
    #[serde(default)]
    author: String,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Existing {
    #[default]
    Abort,
    Skip,
    Overwrite,
}

/// Export the configs of one namespace
#[utoipa::path(get, path = "/export", params(Export), responses((status = OK, description = "An archive in the second layout of Nacos", content_type = "application/zip")))]
pub async fn export(Call { services, caller, parameters }: Call<Export>) -> Result<Response, Problem> {
    let Export { namespace, group, data_id } = parameters;
    let keys = KeyPattern::parse([Some(NamespaceId::new(&namespace)?.to_string()), group, data_id])?;
    let selection = Selection::Matching(Filter { keys, ..Filter::default() });
    let records = services.search.search(&caller, selection, Paging::ALL).await?.items;
    if records.is_empty() {
        return Err(Problem::new(FailureKind::NotFound, "no config matches, so there is nothing to export"));
    }
    let zip =
        blocking::long(move || archive::pack(Layout::V2, records)).await.map_err(Problem::bad_request)?;
    Ok(([(header::CONTENT_TYPE, "application/zip")], zip).into_response())
}

/// Import an archive as one release
#[utoipa::path(
    post,
    path = "/import",
    params(Import),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = OK, description = "What became of each config", body = Imported)),
)]
pub async fn import(Uploaded(call, import, zip): Uploaded<Import>) -> Result<Response, Problem> {
    let to = ImportOptions {
        previewed_at: None,
        namespace: NamespaceId::new(&import.namespace)?,
        policy: match import.existing {
            Existing::Abort => ConflictPolicy::Abort,
            Existing::Skip => ConflictPolicy::Skip,
            Existing::Overwrite => ConflictPolicy::Overwrite,
        },
        author: import.author,
        message: String::new(),
        validation: if import.validate { Validation::On } else { Validation::Off },
    };
    call.services.namespaces.check_namespace(&call.caller, to.namespace.clone()).await?;
    let Unpacked { configs, ignored } = blocking::long(move || archive::unpack(&zip))
        .await
        .map_err(|flaw| Problem::new(flaw.kind(), flaw))?;
    let ImportReport { written, skipped, conflicts } =
        call.services.imports.import(&call.caller, to, configs).await?;
    if let Some(first) = conflicts.first() {
        let cause = format!(
            "{} of the configs exist, such as {first}; choose to skip or to overwrite those",
            conflicts.len()
        );
        return Err(Problem::new(FailureKind::Conflict, cause));
    }
    let names = |keys: Vec<ConfigKey>| keys.iter().map(ToString::to_string).collect();
    let count = written.len() + skipped.len();
    Ok(sized(count, 0, move || Imported { written: names(written), skipped: names(skipped), ignored }).await)
}
