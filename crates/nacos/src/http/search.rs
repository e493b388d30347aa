//! Exact and wildcard search.

use model::config::{ConfigType, Filter, KeyPattern, Pattern};
use service::Selection;

use super::api::Api;
use super::call::Call;
use super::error::{ErrorKind, HttpError, HttpResult};
use super::render;
use crate::parameters::{Parameters, split_list};

/// The response has no envelope, not even in v2.
pub async fn with_content(call: Call) -> HttpResult {
    let page = call.services.search.search(&call.caller, selection(&call)?, call.paging(usize::MAX)?).await?;
    let bytes = page.items.iter().map(|record| record.config.bytes).sum();
    let to_json = |record| render::with_content(Api::V1, record);
    Ok(render::offload(page.items.len(), bytes, move || Api::V1.bare(render::page(page, to_json))).await)
}

pub async fn without_content(call: Call) -> HttpResult {
    let (api, page) = (
        call.api,
        call.services.search.list(&call.caller, selection(&call)?, call.paging(usize::MAX)?).await?,
    );
    let to_json = move |(key, config)| render::summary(api, &key, &config);
    Ok(render::offload(page.items.len(), 0, move || api.bare(render::page(page, to_json))).await)
}

/// Reads the search filters. An empty filter matches everything, but an empty namespace means the default.
pub fn selection(call: &Call) -> Result<Selection, HttpError> {
    let exact = |text: &str| Pattern::Exact(text.into());
    let is_fuzzy = !call.is("search", "accurate");
    call.services.metrics.nacos.fuzzy_searches.add(is_fuzzy.into());
    let by_name = if is_fuzzy { Pattern::with_wildcards } else { exact };
    let pattern = |name, read: fn(&str) -> Pattern| call.non_blank(name).map(read).unwrap_or_default();
    let namespace = match pattern("tenant", by_name) {
        wildcards @ Pattern::Wildcards(_) if call.is("search", "blur") => wildcards,
        _ => exact(call.namespace()?.as_str()),
    };
    let types = split_list("types", call.text("types"))?.into_iter().map(|name| {
        ConfigType::from_name(&name)
            .ok_or_else(|| ErrorKind::INVALID.with_cause(format_args!("there is no type \"{name:.40}\"")))
    });
    Ok(Selection::Matching(Filter {
        keys: KeyPattern { namespace, group: pattern("group", by_name), data_id: pattern("dataId", by_name) },
        app_name: pattern("appName", exact),
        tags: split_list("tags", call.text("config_tags"))?,
        types: types.collect::<Result<_, _>>()?,
        content: pattern("config_detail", Pattern::with_wildcards),
    }))
}
