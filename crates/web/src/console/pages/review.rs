//! The page between the editor and a publish.

use axum::response::Response;
use maud::{Markup, html};
use model::config::ConfigKey;

use super::canary::audience_fields;
use super::editor::Form;
use super::editor_view::{ACTION, fixed_names, origin};
use crate::console::frame::{Section, page};
use crate::console::parts::{config_heading, hidden, message_field, post_form};
use crate::console::visit::Visit;

pub struct Review {
    pub key: ConfigKey,
    pub changes: Markup,
    /// Whether the application or the description is among them.
    pub changes_notes: bool,
    pub reach: Markup,
    pub offers_canary: bool,
    /// Whether Publish was pressed with some clients named.
    pub is_torn: bool,
}

pub fn show(v: &Visit, form: &Form, review: Review) -> Response {
    let Review { key, changes, changes_notes, reach, offers_canary, is_torn } = review;
    let body = html! {
        (config_heading(v, &key, html! {}))
        @if is_torn {
            div.notice.warm role="alert" {
                strong { (v.t("Nothing is published yet", "尚未发布")) }
                p { (v.t("You have named some clients. Start a canary, or empty its fields to publish to all.", "你已指定灰度客户端。请开始灰度，或清空灰度条件后全量发布。")) }
            }
        }
        section.card { h2 { (v.t("Review your changes", "确认变更")) } (changes) }
        (post_form(v, ACTION, html! {
            (fixed_names(form)) (origin(form))
            @for (name, value) in [("config_type", &form.config_type), ("description", &form.description), ("app_name", &form.app_name)] { (hidden(name, value)) }
            (hidden("unchecked", form.unchecked))
            textarea name="content" hidden data-unsaved { "\n" (v.long_texts.show(&form.content)) }
            div.card.padded {
                (reach)
                (message_field(v, &form.message))
                div.actions {
                    button.primary name="step" value="publish" { (v.t("Publish", "发布")) }
                    button name="step" value="edit" formnovalidate { (v.t("Back to editing", "返回编辑")) }
                }
            }
            @if offers_canary {
                details.card.padded open[form.names_clients()] {
                    summary { (v.t("Or try it on some clients first", "或先在部分客户端上灰度")) }
                    @if changes_notes {
                        p.muted { (v.t("A canary does not change the application or the description, nor does its promotion.", "灰度及其全量发布不会修改归属应用和描述。")) }
                    }
                    div.filters data-enter="canary" {
                        (audience_fields(v, &form.labels, &form.percent, 1))
                        button name="step" value="canary" { (v.t("Start a canary", "开始灰度")) }
                    }
                }
            }
        }))
    };
    page(Section::Configs, key.data_id(), body)
}
