//! Widening, promoting and aborting a canary. A canary is started from the editor.

use maud::{Markup, html};
use model::Revision;
use model::config::{Audience, ConfigKey, VariantName};
use serde::Deserialize;
use service::{CanaryStep, RolloutTarget};

use super::KeyQuery;
use crate::console::context::{CsrfForm, PageQuery, RequestContext};
use crate::console::error::{PageError, PageResult};
use crate::console::links::{link, link_to, redirect_done};
use crate::console::page::{Section, page};
use crate::console::parts::{
    Metadata, audience_badges, config_heading, confirm_page, field, hidden, impact, message_field,
    metadata_changes, number, post_form, render_diff, time,
};
use crate::console::version::{Version, VersionRef, expect_revision};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CanaryForm {
    key: String,
    /// The revision of the canary that the page showed.
    revision: u64,
    /// The revision of the base content in the promotion's diff. `None` if there was no base content.
    from: Option<u64>,
    labels: String,
    percent: String,
    message: String,
    force: bool,
    confirmed: bool,
}

pub async fn widen(CsrfForm(cx, form): CsrfForm<CanaryForm>) -> PageResult {
    form.submit(&cx, CanaryStep::Widen(audience(&form.labels, &form.percent)?), "widened").await
}

pub async fn review_promotion(PageQuery(cx, query): PageQuery<KeyQuery>) -> PageResult {
    let key = &ConfigKey::parse(&query.key)?;
    let (canary, base) =
        (VersionRef::canary(key).load(&cx).await?, VersionRef::current(key).find(&cx).await?);
    cx.require(cx.may.write(key))?;
    let is_stale = cx.services.canaries.is_canary_stale(&cx.caller, key.clone()).await?;
    let body = html! {
        (config_heading(&cx, key, html! {}))
        section.card {
            h2 { (cx.t("Promote the canary to all clients", "将灰度内容全量发布")) }
            (metadata_changes(&cx, base.as_ref().map(|current| &current.record.config), &Metadata::of_version(&canary.record.config)))
            (render_diff(cx.language, base.as_ref().map(Version::text), Some(canary.text())).await)
        }
        div.card.padded {
            (impact(&cx, RolloutTarget::Config(key.clone()), Some(VariantName::Canary)).await?)
            (post_form(&cx, "promote-canary", html! {
                (canary_fields(key, canary.revision))
                @if let Some(base) = &base { (hidden("from", base.revision)) }
                @if is_stale {
                    label.check.notice.warm {
                        input type="checkbox" name="force" value="true" required;
                        (cx.t("The config has changed since this canary began. Undo that change.", "灰度开始后，正式内容已被修改。确认覆盖该修改。"))
                    }
                }
                (message_field(&cx, ""))
                div.actions {
                    button.primary { (cx.t("Promote", "全量发布")) }
                    a.button href=(link_to("rollout", key)) { (cx.t("Cancel", "取消")) }
                }
            }))
        }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

pub async fn promote(CsrfForm(cx, form): CsrfForm<CanaryForm>) -> PageResult {
    let base = expect_revision(form.from);
    form.submit(&cx, CanaryStep::Promote { overrides: form.force, base }, "promoted").await
}

pub async fn abort(CsrfForm(cx, form): CsrfForm<CanaryForm>) -> PageResult {
    if form.confirmed {
        return form.submit(&cx, CanaryStep::Abort, "aborted").await;
    }
    let key = &ConfigKey::parse(&form.key)?;
    let consequence = html! {
        p { code { (key) } }
        p { (cx.t("Its clients get the same content as all others again.", "灰度中的客户端将恢复使用正式内容。")) }
    };
    let fields = html! { (canary_fields(key, Revision(form.revision))) (message_field(&cx, "")) };
    let labels = cx.t(["Abort this canary?", "Abort"], ["终止此次灰度？", "终止"]);
    Ok(confirm_page(&cx, labels, consequence, fields, &link_to("rollout", key)))
}

/// Shows a running canary's audience and the actions on it.
pub fn panel(
    cx: &RequestContext,
    key: &ConfigKey,
    canary: &Version,
    audience: &Audience,
    has_base: bool,
) -> Markup {
    let old = if has_base { key.to_string() } else { String::new() };
    html! {
        section.card.padded #canary {
            div.heading {
                div {
                    h2 { (cx.t("A canary is running", "灰度进行中")) }
                    p #audience {
                        (audience_badges(cx.language, audience))
                        span.muted { (cx.t("since ", "开始于 ")) (time(&canary.record.config.origin)) }
                    }
                }
                div.actions {
                    a.button href=(link("diff", &[("old", &old), ("new", &VersionRef::canary(key).to_string())])) { (cx.t("Changes", "查看变更")) }
                    @if cx.may.write(key) {
                        (post_form(cx, "abort-canary", html! { (canary_fields(key, canary.revision)) button.wary { (cx.t("Abort", "终止")) } }))
                        a.button.primary href=(link_to("promote-canary", key)) { (cx.t("Promote", "全量发布")) }
                    }
                }
            }
            @if cx.may.write(key) && audience.percent < 100 {
                (post_form(cx, "widen-canary", html! {
                    (canary_fields(key, canary.revision))
                    div.filters { (audience_fields(cx, "", "", audience.percent + 1)) button { (cx.t("Widen", "扩大范围")) } }
                }))
            }
        }
    }
}

pub fn audience_fields(cx: &RequestContext, labels: &str, percent: &str, percent_min: u8) -> Markup {
    html! {
        (field(cx.t("Clients with these labels (a comma is “and”, a semicolon “or”)", "带有这些标签的客户端（逗号表示“且”，分号表示“或”）"), html! {
            input name="labels" value=(labels) placeholder="zone=a,AppName=cart; zone=b" spellcheck="false";
        }))
        (field(cx.t("Or in this percentage of all", "另按比例选取（%）"), html! {
            input type="number" name="percent" value=(percent) min=(percent_min) max="100" placeholder={ (percent_min) "–100" };
        }))
    }
}

/// Parses the values that [`audience_fields`] submits.
pub fn audience(labels: &str, percent: &str) -> Result<Audience, PageError> {
    /// Limits the parsing work. It exceeds what a canary may have, so too many labels are still rejected.
    const LABELS_READ_MAX: usize = 100;
    let labels = labels.split([';', '；']).filter(|label| !label.trim().is_empty());
    let labels: Vec<_> = labels.take(LABELS_READ_MAX).map(String::from).collect();
    Ok(Audience::parse(&labels, number(percent)?.unwrap_or_default())?)
}

fn canary_fields(key: &ConfigKey, revision: Revision) -> Markup {
    html! { (hidden("key", key)) (hidden("revision", revision)) }
}

impl CanaryForm {
    async fn submit(&self, cx: &RequestContext, step: CanaryStep, outcome: &str) -> PageResult {
        let (key, expected) = (ConfigKey::parse(&self.key)?, Some(Revision(self.revision)));
        cx.services
            .canaries
            .update_canary(&cx.caller, key, step, expected, cx.change_meta(&self.message))
            .await?;
        Ok(redirect_done("rollout", &[("key", &self.key)], outcome))
    }
}
