//! One config: its content, and deleting it.

use maud::{Markup, html};
use model::Revision;
use model::config::{ConfigEntry, ConfigKey, Record};
use serde::Deserialize;
use service::{ReleaseRequest, ReleaseStep, RolloutTarget};

use super::Keyed;
use crate::console::Answer;
use crate::console::frame::{Section, done, page};
use crate::console::parts::{
    Tab, ask_first, author, code, config_heading, empty, hidden, link, link_to, message_field, post_form,
    reach, size, tabs, time, variant_badge,
};
use crate::console::side::{Side, Version, as_shown};
use crate::console::visit::{Asked, Sent, Visit};

#[derive(Deserialize)]
pub struct Removal {
    key: String,
    revision: u64,
    #[serde(default)]
    message: String,
    #[serde(default)]
    confirmed: bool,
}

/// `key` may name a variant or an earlier version.
pub async fn show(Asked(v, Keyed { key, .. }): Asked<Keyed>) -> Answer {
    let side = Side::parse(&key)?;
    let (key, found) = (&side.key, side.find(&v).await?);
    let holdings = v.services.releases.read_batch(&v.caller, vec![key.clone()], false).await?.found;
    let variants: Vec<_> =
        holdings.iter().flat_map(|holding| holding.entries.iter().filter_map(ConfigEntry::name)).collect();
    let is_current = side.revision.is_none() && side.variant.is_none();
    let content = match &found {
        Some(Version { record, .. }) => {
            Some(code(&v, &record.content, record.config.config_type.or_extension(key.data_id())).await)
        }
        None => None,
    };
    let body = html! {
        (config_heading(&v, key, html! { @if let Some(version) = found.as_ref().filter(|_| is_current) { (actions(&v, key, version.revision)) } }))
        (tabs(&v, key, Tab::Content))
        @if !is_current {
            div.notice {
                @match (&side.variant, side.revision) {
                    (Some(name), None) => { (v.t("This is the content of the ", "当前显示的是：")) (variant_badge(v.language, name)) " " },
                    _ => (v.t("This is a version from the history. ", "这是一个历史版本。")),
                }
                a href=(link_to("config", key)) { (v.t("See the current content", "查看当前内容")) }
            }
        } @else if !variants.is_empty() {
            div.notice.warm {
                (v.t("Some clients get other content: ", "部分客户端使用其他内容："))
                @for name in &variants {
                    @let variant = Side { variant: Some(name.clone()), ..side.clone() };
                    a href=(link("config", &[("key", &variant.to_string())])) { (variant_badge(v.language, name)) } " "
                }
            }
        }
        @match found.as_ref().zip(content) {
            Some((version, content)) => div.split {
                div.card { (content) }
                (facts(&v, version))
            },
            None => (empty(v.t("There is no such config now", "该配置当前不存在"), html! {
                p { (v.t("If it was deleted, its history can bring it back.", "如果它已被删除，可以从历史中恢复。")) }
                a.button href=(link_to("history", key)) { (v.t("Open the history", "查看历史")) }
            })),
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

pub async fn remove(Sent(v, removal): Sent<Removal>) -> Answer {
    let key = ConfigKey::parse(&removal.key)?;
    if !removal.confirmed {
        let consequence = html! {
            p { code { (key) } }
            (reach(&v, RolloutTarget::Config(key.clone()), None).await?)
            p { (v.t("SDKs erase their own copies. The history keeps it, and can bring it back.", "SDK 会清除本地副本。历史中仍会保留，可随时恢复。")) }
        };
        let fields =
            html! { (hidden("key", &key)) (hidden("revision", removal.revision)) (message_field(&v, "")) };
        let words = v.t(["Delete this config?", "Delete"], ["删除此配置？", "删除"]);
        return Ok(ask_first(&v, words, consequence, fields, &link_to("config", &key)));
    }
    let steps = vec![ReleaseStep { key, condition: as_shown(Some(removal.revision)), patch: None }];
    let request = ReleaseRequest { note: v.note(&removal.message), steps, validates: true, dry_run: false };
    v.services.releases.release(&v.caller, request).await?;
    Ok(done("history", &[("key", &removal.key)], "removed"))
}

fn actions(v: &Visit, key: &ConfigKey, revision: Revision) -> Markup {
    html! {
        @if v.may.write_anywhere() {
            a.button href=(link("edit", &[("source", &key.to_string())])) { (v.t("Clone", "克隆")) }
        }
        @if v.may.write(key) {
            (post_form(v, "remove-config", html! {
                (hidden("key", key)) (hidden("revision", revision))
                button.wary { (v.t("Delete", "删除")) }
            }))
            a.button.primary href=(link_to("edit", key)) { (v.t("Edit", "编辑")) }
        }
    }
}

fn facts(v: &Visit, Version { revision, record: Record { config, .. } }: &Version) -> Markup {
    let notes = [
        (v.t("Message", "变更说明"), config.origin.message.clone()),
        (v.t("Description", "描述"), config.details.description.clone()),
        (v.t("Application", "归属应用"), config.details.app_name.clone()),
        (v.t("Tags", "标签"), config.details.tags.join(", ")),
    ];
    html! {
        dl.facts {
            dt { (v.t("Revision", "版本号")) } dd { (revision) }
            dt { (v.t("Changed", "修改时间")) } dd { (time(&config.origin)) }
            dt { (v.t("By", "修改人")) } dd { (author(&config.origin)) }
            @for (name, text) in notes.iter().filter(|(_, text)| !text.is_empty()) { dt { (name) } dd { (text) } }
            dt { (v.t("Type and size", "类型与大小")) } dd { (config.config_type.name()) ", " (size(config.bytes)) }
            dt { "MD5" } dd { code { (config.md5) } }
        }
    }
}
