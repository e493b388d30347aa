//! The steps of a running canary. The editor starts one.

use maud::{Markup, html};
use model::Revision;
use model::config::{Audience, ConfigKey, VariantName};
use serde::Deserialize;
use service::{CanaryStep, RolloutTarget};

use super::Keyed;
use crate::console::frame::{Section, done, page};
use crate::console::parts::{
    Trimmings, ask_first, audience_badges, config_heading, difference, field, hidden, link, link_to,
    message_field, number, other_changes, post_form, reach, time,
};
use crate::console::side::{Side, Version, as_shown};
use crate::console::visit::{Asked, Sent, Visit};
use crate::console::{Answer, Trouble};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Step {
    key: String,
    /// That of the canary which the page showed.
    revision: u64,
    /// That of the base content which a promotion's diff was made from. `None` if it had none.
    from: Option<u64>,
    labels: String,
    percent: String,
    message: String,
    force: bool,
    confirmed: bool,
}

pub async fn widen(Sent(v, step): Sent<Step>) -> Answer {
    step.take(&v, CanaryStep::Widen(audience(&step.labels, &step.percent)?), "widened").await
}

pub async fn review_promotion(Asked(v, asked): Asked<Keyed>) -> Answer {
    let key = &ConfigKey::parse(&asked.key)?;
    let (canary, base) = (Side::canary(key).load(&v).await?, Side::current(key).find(&v).await?);
    v.offer(v.may.write(key))?;
    let is_stale = v.services.canaries.is_canary_stale(&v.caller, key.clone()).await?;
    let body = html! {
        (config_heading(&v, key, html! {}))
        section.card {
            h2 { (v.t("Promote the canary to all clients", "将灰度内容全量发布")) }
            (other_changes(&v, base.as_ref().map(|now| &now.record.config), &Trimmings::of_version(&canary.record.config)))
            (difference(v.language, base.as_ref().map(Version::text), Some(canary.text())).await)
        }
        div.card.padded {
            (reach(&v, RolloutTarget::Config(key.clone()), Some(VariantName::Canary)).await?)
            (post_form(&v, "promote-canary", html! {
                (subject(key, canary.revision))
                @if let Some(base) = &base { (hidden("from", base.revision)) }
                @if is_stale {
                    label.check.notice.warm {
                        input type="checkbox" name="force" value="true" required;
                        (v.t("The config has changed since this canary began. Undo that change.", "灰度开始后，正式内容已被修改。确认覆盖该修改。"))
                    }
                }
                (message_field(&v, ""))
                div.actions {
                    button.primary { (v.t("Promote", "全量发布")) }
                    a.button href=(link_to("rollout", key)) { (v.t("Cancel", "取消")) }
                }
            }))
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

pub async fn promote(Sent(v, step): Sent<Step>) -> Answer {
    let base = as_shown(step.from);
    step.take(&v, CanaryStep::Promote { overrides: step.force, base }, "promoted").await
}

pub async fn abort(Sent(v, step): Sent<Step>) -> Answer {
    if step.confirmed {
        return step.take(&v, CanaryStep::Abort, "aborted").await;
    }
    let key = &ConfigKey::parse(&step.key)?;
    let consequence = html! {
        p { code { (key) } }
        p { (v.t("Its clients get the same content as all others again.", "灰度中的客户端将恢复使用正式内容。")) }
    };
    let fields = html! { (subject(key, Revision(step.revision))) (message_field(&v, "")) };
    let words = v.t(["Abort this canary?", "Abort"], ["终止此次灰度？", "终止"]);
    Ok(ask_first(&v, words, consequence, fields, &link_to("rollout", key)))
}

/// Who is in it, and what can be done next.
pub fn panel(v: &Visit, key: &ConfigKey, canary: &Version, audience: &Audience, has_base: bool) -> Markup {
    let old = if has_base { key.to_string() } else { String::new() };
    html! {
        section.card.padded #canary {
            div.heading {
                div {
                    h2 { (v.t("A canary is running", "灰度进行中")) }
                    p #audience {
                        (audience_badges(v.language, audience))
                        span.muted { (v.t("since ", "开始于 ")) (time(&canary.record.config.origin)) }
                    }
                }
                div.actions {
                    a.button href=(link("diff", &[("old", &old), ("new", &Side::canary(key).to_string())])) { (v.t("Changes", "查看变更")) }
                    @if v.may.write(key) {
                        (post_form(v, "abort-canary", html! { (subject(key, canary.revision)) button.wary { (v.t("Abort", "终止")) } }))
                        a.button.primary href=(link_to("promote-canary", key)) { (v.t("Promote", "全量发布")) }
                    }
                }
            }
            @if v.may.write(key) && audience.percent < 100 {
                (post_form(v, "widen-canary", html! {
                    (subject(key, canary.revision))
                    div.filters { (audience_fields(v, "", "", audience.percent + 1)) button { (v.t("Widen", "扩大范围")) } }
                }))
            }
        }
    }
}

pub fn audience_fields(v: &Visit, labels: &str, percent: &str, percent_min: u8) -> Markup {
    html! {
        (field(v.t("Clients with these labels (a comma is “and”, a semicolon “or”)", "带有这些标签的客户端（逗号表示“且”，分号表示“或”）"), html! {
            input name="labels" value=(labels) placeholder="zone=a,AppName=cart; zone=b" spellcheck="false";
        }))
        (field(v.t("Or in this percentage of all", "另按比例选取（%）"), html! {
            input type="number" name="percent" value=(percent) min=(percent_min) max="100" placeholder={ (percent_min) "–100" };
        }))
    }
}

/// As [`audience_fields`] send it.
pub fn audience(labels: &str, percent: &str) -> Result<Audience, Trouble> {
    /// More than a canary may have.
    const LABELS_READ_MAX: usize = 100;
    let labels = labels.split([';', '；']).filter(|label| !label.trim().is_empty());
    let labels: Vec<_> = labels.take(LABELS_READ_MAX).map(String::from).collect();
    Ok(Audience::parse(&labels, number(percent)?.unwrap_or_default())?)
}

fn subject(key: &ConfigKey, revision: Revision) -> Markup {
    html! { (hidden("key", key)) (hidden("revision", revision)) }
}

impl Step {
    async fn take(&self, v: &Visit, step: CanaryStep, outcome: &str) -> Answer {
        let (key, expected) = (ConfigKey::parse(&self.key)?, Some(Revision(self.revision)));
        v.services.canaries.update_canary(&v.caller, key, step, expected, v.note(&self.message)).await?;
        Ok(done("rollout", &[("key", &self.key)], outcome))
    }
}
