//! The difference between two versions, and between two namespaces.

use maud::{Markup, html};
use model::config::NamespaceId;
use serde::Deserialize;
use service::{Comparison, Mismatch};

use crate::console::frame::{Section, page};
use crate::console::parts::{
    byline, config_heading, difference, empty, field, link, link_to, namespace_select, pager, table,
    variant_badge,
};
use crate::console::side::{Side, Version};
use crate::console::visit::{Asked, Visit};
use crate::console::{Answer, Trouble, parts};

/// One that is left out is absent.
#[derive(Deserialize)]
pub struct Versions {
    old: Option<String>,
    new: Option<String>,
    /// If it is given, the other two are revisions of this config.
    of: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Namespaces {
    left: String,
    right: String,
    page: Option<usize>,
}

pub async fn versions(Asked(v, asked): Asked<Versions>) -> Answer {
    let prefix = asked.of.map(|key| key + "@").unwrap_or_default();
    let [old, new] = [asked.old, asked.new].map(|side| side.map(|side| format!("{prefix}{side}")));
    let (old, new) = (load(&v, old).await?, load(&v, new).await?);
    let key = &new.as_ref().or(old.as_ref()).ok_or_else(|| Trouble::malformed("no version is chosen"))?.0.key;
    let [old_text, new_text] = [&old, &new].map(|side| side.as_ref().map(|(_, version)| version.text()));
    let body = html! {
        (config_heading(&v, key, html! { a.button href=(link_to("history", key)) { (v.t("History", "历史")) } }))
        section.card {
            div.sides { (describe(&v, "−", &old)) (describe(&v, "+", &new)) }
            (difference(v.language, old_text, new_text).await)
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

pub async fn namespaces(Asked(v, asked): Asked<Namespaces>) -> Answer {
    let mut choices = v.services.namespaces.namespace_choices(&v.caller).await?;
    choices.retain(|choice| v.may.read_in(&choice.id));
    let left = NamespaceId::new(&asked.left)?;
    let right = match choices.iter().find(|choice| choice.id != left) {
        Some(other) if asked.right.is_empty() => other.id.clone(),
        None if asked.right.is_empty() => left.clone(),
        _ => NamespaceId::new(&asked.right)?,
    };
    let Comparison { alike, mismatches } = v
        .services
        .comparisons
        .compare(&v.caller, [left.clone(), right.clone()], parts::paging(asked.page))
        .await?;
    let (title, alike) = (
        v.t("Compare namespaces", "对比命名空间"),
        v.language.count(alike, ["config is", "configs are", "个配置"]),
    );
    let alike = v.t(format!("{alike} the same in both."), format!("{alike}在两边相同。"));
    let body = html! {
        div.heading { h1 { (title) } }
        form.filters action="compare" data-submits {
            (field("A", namespace_select("left", &choices, &left)))
            (field("B", namespace_select("right", &choices, &right)))
            button { (v.t("Compare", "对比")) }
        }
        @if left == right {
            (empty(v.t("Choose two namespaces", "请选择两个不同的命名空间"), html! { p { (v.t("This shows what differs between, say, staging and production.", "可用于查看预发与生产等环境之间的差异。")) } }))
        } @else if mismatches.total == 0 {
            (empty(v.t("Nothing differs", "没有差异"), html! { p { (alike) } }))
        } @else {
            p.muted { (alike) }
            (table(&v.t(["Data ID", "Group", "Difference"], ["Data ID", "分组", "差异"]), html! { @for mismatch in &mismatches.items { (row(&v, mismatch)) } }))
            (pager(&v, &mismatches, ["difference", "differences", "处差异"], "compare", &[("left", left.as_str()), ("right", right.as_str())]))
        }
    };
    Ok(page(Section::Configs, title, body))
}

fn row(v: &Visit, Mismatch { keys }: &Mismatch) -> Markup {
    let [old, new] = keys.each_ref().map(|key| key.as_ref().map(ToString::to_string).unwrap_or_default());
    html! {
        @if let Some(key) = keys.iter().flatten().next() {
            tr {
                td.main { a href=(link("diff", &[("old", &old), ("new", &new)])) { (key.data_id()) } }
                td { (key.group()) }
                td {
                    @if keys.iter().all(Option::is_some) {
                        span.badge.warm { (v.t("content differs", "内容不同")) }
                    } @else {
                        span.badge { (v.t(format!("only in {}", key.namespace()), format!("仅在 {} 中", key.namespace()))) }
                    }
                }
            }
        }
    }
}

async fn load(v: &Visit, side: Option<String>) -> Result<Option<(Side, Version)>, Trouble> {
    let Some(side) = side.as_deref().map(Side::parse).transpose()? else {
        return Ok(None);
    };
    Ok(Some((side.clone(), side.load(v).await?)))
}

fn describe(v: &Visit, sign: &str, side: &Option<(Side, Version)>) -> Markup {
    html! {
        p {
            span.sign { (sign) }
            @if let Some((side, version)) = side {
                @let config = &version.record.config;
                a href=(link("config", &[("key", &side.to_string())])) { (side.key.namespace()) (v.t(", revision ", "，版本 ")) (version.revision) } " "
                @if let Some(name) = &side.variant { (variant_badge(v.language, name)) " " }
                span.muted { (config.config_type.name()) " · " (byline(&config.origin)) }
            } @else {
                span.muted { (v.t("Absent", "不存在")) }
            }
        }
    }
}
