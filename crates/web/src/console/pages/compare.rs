//! Comparing two versions of a config, or two namespaces.

use maud::{Markup, html};
use model::config::NamespaceId;
use serde::Deserialize;
use service::{Comparison, Mismatch};

use crate::console::context::{PageQuery, RequestContext};
use crate::console::error::{PageError, PageResult};
use crate::console::links::{link, link_to};
use crate::console::page::{Section, page};
use crate::console::parts;
use crate::console::parts::{
    byline, config_heading, empty, field, namespace_select, pager, render_diff, table, variant_badge,
};
use crate::console::version::{Version, VersionRef};

/// The versions to compare. An omitted one is shown as an absent config.
#[derive(Deserialize)]
pub struct DiffQuery {
    old: Option<String>,
    new: Option<String>,
    /// A config key. If it is given, `old` and `new` are revisions of that config.
    of: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CompareQuery {
    left: String,
    right: String,
    page: Option<usize>,
}

pub async fn versions(PageQuery(cx, query): PageQuery<DiffQuery>) -> PageResult {
    let prefix = query.of.map(|key| key + "@").unwrap_or_default();
    let [old, new] = [query.old, query.new].map(|given| given.map(|text| format!("{prefix}{text}")));
    let (old, new) = (load(&cx, old).await?, load(&cx, new).await?);
    let key =
        &new.as_ref().or(old.as_ref()).ok_or_else(|| PageError::malformed("no version is chosen"))?.0.key;
    let [old_text, new_text] = [&old, &new].map(|loaded| loaded.as_ref().map(|(_, version)| version.text()));
    let body = html! {
        (config_heading(&cx, key, html! { a.button href=(link_to("history", key)) { (cx.t("History", "历史")) } }))
        section.card {
            div.sides { (describe(&cx, "−", &old)) (describe(&cx, "+", &new)) }
            (render_diff(cx.language, old_text, new_text).await)
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

pub async fn namespaces(PageQuery(cx, query): PageQuery<CompareQuery>) -> PageResult {
    let mut choices = cx.services.namespaces.namespace_choices(&cx.caller).await?;
    choices.retain(|choice| cx.may.read_in(&choice.id));
    let left = NamespaceId::new(&query.left)?;
    let right = match choices.iter().find(|choice| choice.id != left) {
        Some(other) if query.right.is_empty() => other.id.clone(),
        None if query.right.is_empty() => left.clone(),
        _ => NamespaceId::new(&query.right)?,
    };
    let Comparison { alike, mismatches } = cx
        .services
        .comparisons
        .compare(&cx.caller, [left.clone(), right.clone()], parts::paging(query.page))
        .await?;
    let (title, alike) = (
        cx.t("Compare namespaces", "对比命名空间"),
        cx.language.count(alike, ["config is", "configs are", "个配置"]),
    );
    let alike = cx.t(format!("{alike} the same in both."), format!("{alike}在两边相同。"));
    let body = html! {
        div.heading { h1 { (title) } }
        form.filters action="compare" data-submits {
            (field("A", namespace_select("left", &choices, &left)))
            (field("B", namespace_select("right", &choices, &right)))
            button { (cx.t("Compare", "对比")) }
        }
        @if left == right {
            (empty(cx.t("Choose two namespaces", "请选择两个不同的命名空间"), html! { p { (cx.t("This shows what differs between, say, staging and production.", "可用于查看预发与生产等环境之间的差异。")) } }))
        } @else if mismatches.total == 0 {
            (empty(cx.t("Nothing differs", "没有差异"), html! { p { (alike) } }))
        } @else {
            p.muted { (alike) }
            (table(&cx.t(["Data ID", "Group", "Difference"], ["Data ID", "分组", "差异"]), html! { @for mismatch in &mismatches.items { (row(&cx, mismatch)) } }))
            (pager(&cx, &mismatches, ["difference", "differences", "处差异"], "compare", &[("left", left.as_str()), ("right", right.as_str())]))
        }
    };
    Ok(page(Section::Configs, title, body))
}

fn row(cx: &RequestContext, Mismatch { keys }: &Mismatch) -> Markup {
    let [old, new] = keys.each_ref().map(|key| key.as_ref().map(ToString::to_string).unwrap_or_default());
    html! {
        @if let Some(key) = keys.iter().flatten().next() {
            tr {
                td.main { a href=(link("diff", &[("old", &old), ("new", &new)])) { (key.data_id()) } }
                td { (key.group()) }
                td {
                    @if keys.iter().all(Option::is_some) {
                        span.badge.warm { (cx.t("content differs", "内容不同")) }
                    } @else {
                        span.badge { (cx.t(format!("only in {}", key.namespace()), format!("仅在 {} 中", key.namespace()))) }
                    }
                }
            }
        }
    }
}

async fn load(
    cx: &RequestContext,
    reference: Option<String>,
) -> Result<Option<(VersionRef, Version)>, PageError> {
    let Some(reference) = reference.as_deref().map(VersionRef::parse).transpose()? else {
        return Ok(None);
    };
    Ok(Some((reference.clone(), reference.load(cx).await?)))
}

fn describe(cx: &RequestContext, sign: &str, reference: &Option<(VersionRef, Version)>) -> Markup {
    html! {
        p {
            span.sign { (sign) }
            @if let Some((reference, version)) = reference {
                @let config = &version.record.config;
                a href=(link("config", &[("key", &reference.to_string())])) { (reference.key.namespace()) (cx.t(", revision ", "，版本 ")) (version.revision) } " "
                @if let Some(name) = &reference.variant { (variant_badge(cx.language, name)) " " }
                span.muted { (config.config_type.name()) " · " (byline(&config.origin)) }
            } @else {
                span.muted { (cx.t("Absent", "不存在")) }
            }
        }
    }
}
