//! The timeline of a config.

use maud::{Markup, html};
use model::Version;
use model::config::{ChangeKind, ConfigEntry, ConfigKey, Event};

use super::Keyed;
use crate::console::frame::{Section, page};
use crate::console::parts::{
    Tab, author, config_heading, empty, field, hidden, link, pager, tabs, time, variant_badge,
};
use crate::console::side::Side;
use crate::console::visit::{Asked, Visit};
use crate::console::{Answer, parts};

pub async fn timeline(Asked(v, asked): Asked<Keyed>) -> Answer {
    let key = ConfigKey::parse(&asked.key)?;
    let events = v.services.history.list(&v.caller, key.clone(), parts::paging(asked.page)).await?;
    let holdings = v.services.releases.read_batch(&v.caller, vec![key.clone()], false).await?.found;
    let current = holdings.first().and_then(|holding| holding.entries.base()).map(|config| config.version);
    let versions: Vec<_> =
        events.items.iter().filter(|event| event.after.is_some()).map(|event| event.version).collect();
    let body = html! {
        (config_heading(&v, &key, html! {}))
        (tabs(&v, &key, Tab::History))
        @if events.total == 0 {
            (empty(v.t("No history", "没有历史记录"), html! { p { (v.t("No config has had this name. Check its group and namespace.", "从未有过此名称的配置，请检查分组和命名空间。")) } }))
        } @else {
            form #compare action="diff" {
                ol.card.timeline {
                    @for event in &events.items { (entry(&v, event, current, &versions)) }
                }
                @if versions.len() > 1 {
                    div.actions {
                        button { (v.t("Compare A with B", "对比 A 与 B")) }
                        span.muted { (v.t("Pick any two versions on the left.", "在左侧任选两个版本。")) }
                    }
                }
            }
            @if events.count() > 1 {
                form.filters action="diff" {
                    (hidden("of", &key))
                    @for (name, label) in [("old", v.t("Or from revision", "或从版本")), ("new", v.t("to revision", "到版本"))] {
                        (field(label, html! { input type="number" name=(name) min="1" required; }))
                    }
                    button { (v.t("Compare", "对比")) }
                }
            }
            (pager(&v, &events, ["change", "changes", "次变更"], "history", &[("key", &asked.key)]))
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

/// The two ends of what an event did.
fn sides(event: &Event) -> [String; 2] {
    let side = |entry: &ConfigEntry| Side {
        key: event.key.clone(),
        variant: entry.name(),
        revision: Some(entry.config.version.revision),
    };
    [&event.before, &event.after]
        .map(|entry| entry.as_ref().map(|entry| side(entry).to_string()).unwrap_or_default())
}

/// Of the `versions` on the page, the latest two are picked at first.
fn entry(v: &Visit, event: &Event, current: Option<Version>, versions: &[Version]) -> Markup {
    let ([old, new], revision) = (sides(event), event.version.revision.to_string());
    let (class, verb) = match (&event.before, &event.after) {
        (_, None) if event.variant().is_some() => ("ended", v.t("Ended", "结束")),
        (_, None) => ("removed", v.t("Deleted", "删除")),
        (None, _) => ("created", v.t("Created", "创建")),
        _ => ("updated", v.t("Updated", "更新")),
    };
    let is_current = current == Some(event.version);
    html! {
        li class=(class) {
            span.picks {
                @for (name, letter, place) in [("old", "A", 1), ("new", "B", 0)].into_iter().filter(|_| event.after.is_some() && versions.len() > 1) {
                    label {
                        input type="radio" name=(name) value=(new) checked[versions.get(place) == Some(&event.version)] aria-label={ (letter) " " (revision) };
                        span aria-hidden="true" { (letter) }
                    }
                }
            }
            div.what {
                p {
                    strong { @if let Some(kind) = ChangeKind::of(event) { (parts::change_kind(v.language, &kind)) } @else { (verb) } } " "
                    @if let Some(name) = event.variant() { (variant_badge(v.language, &name)) " " }
                    @if is_current { span.badge.good { (v.t("current", "当前")) } " " }
                    (event.origin.message)
                }
                p.muted {
                    a href=(link("release", &[("revision", &revision)])) { (v.t("Revision ", "版本 ")) (revision) }
                    " · " (author(&event.origin)) " · " (time(&event.origin))
                }
            }
            div.actions {
                @if event.after.is_some() && event.variant().is_none() && !is_current && v.may.write(&event.key) {
                    a.button href=(link("rollback", &[("to", &new)])) {
                        (if current.is_some() { v.t("Roll back to this", "回滚到此版本") } else { v.t("Restore this", "恢复此版本") })
                    }
                }
                a.button href=(link("diff", &[("old", &old), ("new", &new)])) { (v.t("Changes", "查看变更")) }
            }
        }
    }
}
