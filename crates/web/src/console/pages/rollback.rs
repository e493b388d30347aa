//! Rolling back a config, and showing a release and rolling it back.

use maud::{Markup, html};
use model::Revision;
use model::config::{ChangeSummary, Release};
use serde::Deserialize;
use service::{RollbackRequest, RolloutTarget};

use crate::console::frame::{Section, done, page};
use crate::console::parts::{
    Trimmings, ask_first, byline, change_kind, config_heading, difference, hidden, link, link_to,
    message_field, other_changes, post_form, reach, table, variant_badge,
};
use crate::console::side::{Side, Version, as_shown};
use crate::console::visit::{Asked, Sent, Visit};
use crate::console::{Answer, Trouble};

/// Of a release. The rest are counted.
const CHANGES_LISTED_MAX: usize = 500;
const DIFFS_SHOWN_MAX: usize = 20;
const DIFFS_BYTES_MAX: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct ToVersion {
    to: String,
    /// The revision that the diff was made from. `None` if the config was absent.
    from: Option<u64>,
    #[serde(default)]
    message: String,
}

#[derive(Deserialize)]
pub struct OfRelease {
    revision: u64,
    #[serde(default)]
    message: String,
    #[serde(default)]
    confirmed: bool,
}

impl ToVersion {
    fn side(&self) -> Result<Side, Trouble> {
        match Side::parse(&self.to)? {
            side @ Side { variant: None, revision: Some(_), .. } => Ok(side),
            _ => Err(Trouble::malformed("a rollback needs a revision, and not one of a variant")),
        }
    }
}

pub async fn review_config(Asked(v, asked): Asked<ToVersion>) -> Answer {
    let side = asked.side()?;
    let (key, target, current) = (&side.key, side.load(&v).await?, Side::current(&side.key).find(&v).await?);
    v.offer(v.may.write(key))?;
    let body = html! {
        (config_heading(&v, key, html! {}))
        section.card {
            h2 { (v.t("Roll back to revision ", "回滚到版本 ")) (target.revision) }
            (other_changes(&v, current.as_ref().map(|now| &now.record.config), &Trimmings::of_version(&target.record.config)))
            (difference(v.language, current.as_ref().map(Version::text), Some(target.text())).await)
        }
        div.card.padded {
            (reach(&v, RolloutTarget::Config(key.clone()), None).await?)
            (post_form(&v, "rollback", html! {
                (hidden("to", &asked.to))
                @if let Some(current) = &current { (hidden("from", current.revision)) }
                (message_field(&v, ""))
                div.actions {
                    button.primary { (v.t("Roll back", "回滚")) }
                    a.button href=(link_to("history", key)) { (v.t("Cancel", "取消")) }
                }
            }))
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

pub async fn config(Sent(v, sent): Sent<ToVersion>) -> Answer {
    let Side { key, revision, .. } = sent.side()?;
    let condition = as_shown(sent.from);
    v.services
        .rollbacks
        .roll_back(
            &v.caller,
            RollbackRequest::Config { key: key.clone(), revision, condition },
            v.note(&sent.message),
            false,
        )
        .await?;
    Ok(done("history", &[("key", &key.to_string())], "rolled-back"))
}

pub async fn review_release(Asked(v, asked): Asked<OfRelease>) -> Answer {
    let Release { revision, origin, changes } =
        v.services.releases.released(&v.caller, Revision(asked.revision)).await?;
    let (title, listed) = (
        format!("{}{revision}", v.t("Revision ", "版本 ")),
        &changes[..changes.len().min(CHANGES_LISTED_MAX)],
    );
    let may_undo =
        listed.iter().any(|one| one.variant.is_none()) && listed.iter().all(|one| v.may.write(&one.key));
    let body = html! {
        div.heading {
            div { h1 { (title) } p.muted { (byline(&origin)) } }
            @if may_undo {
                (post_form(&v, "release", html! {
                    (hidden("revision", revision))
                    button.wary { (v.t("Roll back this release", "回滚此次发布")) }
                }))
            }
        }
        (table(&v.t(["Config", "Change"], ["配置", "变更"]), html! { @for one in listed { (row(&v, revision, one)) } }))
        p.muted {
            (v.language.count(changes.len() as u64, ["change", "changes", "项变更"]))
            @if listed.len() < changes.len() { (v.t(", of which these are the first", "，此处仅列出前一部分")) }
        }
    };
    Ok(page(Section::Configs, title, body))
}

pub async fn release(Sent(v, sent): Sent<OfRelease>) -> Answer {
    let revision = Revision(sent.revision);
    v.offer(v.may.write_anywhere())?;
    let undo = RollbackRequest::Release { revision, overrides: false };
    let undone =
        v.services.rollbacks.roll_back(&v.caller, undo, v.note(&sent.message), !sent.confirmed).await?;
    if let Some(made) = undone.revision {
        return Ok(done("release", &[("revision", &made.to_string())], "rolled-back"));
    }
    let (mut diffs, mut bytes) = (Vec::new(), 0);
    for (key, restored) in undone.restored.iter().take(DIFFS_SHOWN_MAX) {
        let now = Side::current(key).find(&v).await?;
        let then = match restored {
            Some(revision) => Some(Side::current(key).at(*revision).load(&v).await?),
            None => None,
        };
        let [now_text, then_text] = [&now, &then].map(|version| version.as_ref().map(Version::text));
        diffs.push(html! {
            section.card {
                h2 { (key) }
                @if let Some(then) = &then {
                    (other_changes(&v, now.as_ref().map(|now| &now.record.config), &Trimmings::of_version(&then.record.config)))
                }
                (difference(v.language, now_text, then_text).await)
            }
        });
        bytes += now.iter().chain(&then).map(|version| version.record.config.bytes).sum::<u64>();
        if bytes > DIFFS_BYTES_MAX {
            break;
        }
    }
    let more = (undone.restored.len() - diffs.len()) as u64;
    let consequence = html! {
        @for diff in diffs { (diff) }
        @if more > 0 { p { (v.t("And ", "以及另外 ")) (v.language.count(more, ["more config.", "more configs.", "个配置。"])) } }
        (reach(&v, RolloutTarget::Release(revision), None).await?)
    };
    let fields = html! { (hidden("revision", revision)) (message_field(&v, "")) };
    let words = v.t(["Roll back this whole release?", "Roll back"], ["回滚此次发布的全部变更？", "回滚"]);
    Ok(ask_first(&v, words, consequence, fields, &link("release", &[("revision", &revision.to_string())])))
}

fn row(
    v: &Visit,
    revision: Revision,
    ChangeSummary { key, variant, kind, previous, published, .. }: &ChangeSummary,
) -> Markup {
    let [old, new] = [*previous, published.as_ref().map(|_| revision)].map(|revision| {
        revision
            .map(|_| Side { key: key.clone(), variant: variant.clone(), revision }.to_string())
            .unwrap_or_default()
    });
    let verb = match (previous, published) {
        (_, None) => v.t("Deleted", "删除"),
        (None, _) => v.t("Created", "创建"),
        _ => v.t("Updated", "更新"),
    };
    html! {
        tr {
            td.main {
                a href=(link_to("config", key)) { (key) }
                @if let Some(name) = variant { " " (variant_badge(v.language, name)) }
            }
            td { a href=(link("diff", &[("old", &old), ("new", &new)])) { @if let Some(kind) = kind { (change_kind(v.language, kind)) } @else { (verb) } } }
        }
    }
}
