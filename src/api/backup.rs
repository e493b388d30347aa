use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use serde::Deserialize;

use super::call::Call;
use super::problem::Problem;
use super::shapes;
use crate::doors::discard;
use crate::service::Restored;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    #[serde(default)]
    stale: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    #[serde(default)]
    dry_run: bool,
    /// The size of the file, for a dry run.
    #[serde(default)]
    bytes: u64,
}

pub async fn backup(call: Call<Backup>) -> Result<impl IntoResponse, Problem> {
    let file = call.service.backup(&call.caller, call.parameters.stale).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "no-store")],
        Body::from_stream(file),
    ))
}

/// A body that breaks off or stalls counts as a file that is cut short.
pub async fn restore(
    call: Call<Restore>,
    body: Body,
    patience: Duration,
) -> Result<Json<shapes::Restored>, Problem> {
    let mut body = scopeguard::guard(body, discard);
    if call.parameters.dry_run {
        call.service.check_restore(&call.caller, call.parameters.bytes).await?;
        return Ok(Json(shapes::Restored { dry_run: true, ..Default::default() }));
    }
    let file = stream::unfold(&mut *body, move |body| async move {
        let frame = tokio::time::timeout(patience, body.frame()).await.ok()??.ok()?;
        Some((frame.into_data().ok()?, body))
    });
    let Restored { label, revision } = call.service.restore(&call.caller, file.boxed()).await?;
    Ok(Json(shapes::Restored { dry_run: false, backup: Some(label), revision: Some(revision.0) }))
}
