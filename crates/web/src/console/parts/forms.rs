use std::str::FromStr;

use axum::response::Response;
use maud::{Markup, html};
use model::FailureKind;
use model::config::NamespaceId;
use service::NamespaceChoice;

use crate::console::Trouble;
use crate::console::frame::{Section, page};
use crate::console::visit::Visit;

pub fn post_form(v: &Visit, action: &str, inside: Markup) -> Markup {
    html! { form method="post" action=(action) { (hidden("csrf", v.form_token())) (inside) } }
}

pub fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

pub fn field(label: &str, input: Markup) -> Markup {
    html! { label.field { span { (label) } (input) } }
}

pub fn message_field(v: &Visit, value: &str) -> Markup {
    field(
        v.t("Message", "变更说明"),
        html! {
            input name="message" value=(value) maxlength="1024" autocomplete="off" placeholder=(v.t("Why, for the history", "变更原因，将记入历史"));
        },
    )
}

pub fn namespace_select(name: &str, choices: &[NamespaceChoice], chosen: &NamespaceId) -> Markup {
    html! {
        select name=(name) {
            @if !choices.iter().any(|choice| choice.id == *chosen) { option selected { (chosen) } }
            @for NamespaceChoice { id, name } in choices {
                option value=(id) selected[id == chosen] {
                    @match name.as_deref().filter(|name| *name != id.as_str()) {
                        Some(name) => { (name) " (" (id) ")" },
                        None => (id),
                    }
                }
            }
        }
    }
}

/// A field that is left empty has none.
pub fn number<T: FromStr>(text: &str) -> Result<Option<T>, Trouble> {
    let unfit = || {
        Trouble::new(
            FailureKind::Invalid,
            format_args!("\"{text:.40}\" is no whole number within the range of its field"),
        )
    };
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(|text| text.parse().map_err(|_| unfit()))
        .transpose()
}

/// Asks before a destructive change. Agreeing sends `fields` here again, with `confirmed`.
pub fn ask_first(
    v: &Visit,
    [question, verb]: [&str; 2],
    consequence: Markup,
    fields: Markup,
    back: &str,
) -> Response {
    let body = html! {
        div.card.dialog {
            h1 { (question) }
            (consequence)
            (post_form(v, &v.here, html! {
                (fields)
                div.actions {
                    button.danger name="confirmed" value="true" { (verb) }
                    a.button href=(back) autofocus { (v.t("Cancel", "取消")) }
                }
            }))
        }
    };
    page(Section::None, question, body)
}
