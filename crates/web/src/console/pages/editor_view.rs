//! The page of the editor.

use axum::http::StatusCode;
use axum::response::Response;
use base::blocking;
use maud::{Markup, html};
use model::config::{ConfigKey, ConfigType, NamespaceId};

use super::editor::Form;
use crate::console::Trouble;
use crate::console::frame::{HOLDS_TEXT, Section, page, session_ended};
use crate::console::parts::{
    byline, code, config_heading, field, hidden, link, link_to, namespace_select, post_form,
};
use crate::console::side::Version;
use crate::console::visit::Visit;

pub const ACTION: &str = "edit";

/// Why the form comes back.
pub enum Obstruction {
    Trouble(Trouble),
    /// Someone else has published meanwhile, and made these changes.
    Overtaken {
        theirs: Box<Version>,
        changes: Markup,
    },
    Deleted,
    /// The name of a new config.
    Taken(Box<Version>),
}

impl<T: Into<Trouble>> From<T> for Obstruction {
    fn from(trouble: T) -> Self {
        Self::Trouble(trouble.into())
    }
}

impl Obstruction {
    pub fn status(&self) -> StatusCode {
        if let Self::Trouble(trouble) = self { trouble.status() } else { StatusCode::CONFLICT }
    }

    fn theirs(&self) -> Option<&Version> {
        match self {
            Self::Overtaken { theirs, .. } | Self::Taken(theirs) => Some(theirs),
            Self::Trouble(_) | Self::Deleted => None,
        }
    }

    fn notice(&self, v: &Visit) -> Markup {
        let warn = |headline: &str, advice: Markup| html! { div.notice.warm role="alert" { strong { (headline) } p { (advice) } } };
        match self {
            Self::Trouble(_) if v.must_log_in() => session_ended(
                v,
                v.t(", and then go on here. Your text is kept.", "，然后回到此处继续。你的输入已保留。"),
            ),
            Self::Trouble(trouble) => trouble.notice(v.language),
            Self::Overtaken { changes, .. } => html! {
                (warn(v.t("Someone else has published while you were editing", "在你编辑期间，其他人发布了新版本"), html! {
                    (v.t("Nothing was published, and your text is kept. Take over what you need of their changes, and review again.",
                        "你的修改尚未发布，输入已保留。请合并对方的变更后重新预览。"))
                }))
                section.card #their-changes { h2 { (v.t("What they changed", "对方的变更")) } (changes) }
            },
            Self::Deleted => warn(
                v.t("Someone else has deleted this config", "其他人已删除此配置"),
                html! {
                    (v.t("Your text is kept. To publish it creates the config again.", "你的输入已保留。继续发布将重新创建该配置。"))
                },
            ),
            Self::Taken(theirs) => warn(
                v.t("A config of that name exists", "同名配置已存在"),
                html! {
                    (v.t("Choose another namespace, group or data ID, or ", "请更换命名空间、分组或 Data ID，或者"))
                    a href=(link_to(ACTION, &theirs.record.key)) target="_blank" { (v.t("edit that one", "编辑已有配置")) }
                },
            ),
        }
    }
}

pub async fn editor(v: &Visit, form: Form, obstruction: Option<Obstruction>) -> Response {
    let key = form.base.and_then(|_| ConfigKey::new(&form.namespace, &form.group, &form.data_id).ok());
    let names = if key.is_some() { fixed_names(&form) } else { name_fields(v, &form).await };
    let their_content = match obstruction.as_ref().and_then(Obstruction::theirs) {
        Some(Version { record, .. }) => code(v, &record.content, record.config.config_type).await,
        None => html! {},
    };
    let v = v.clone();
    blocking::sized(form.content.len() + their_content.0.len(), move || {
        render(&v, key, &form, obstruction, [names, their_content])
    })
    .await
}

fn render(
    v: &Visit,
    key: Option<ConfigKey>,
    form: &Form,
    obstruction: Option<Obstruction>,
    [names, their_content]: [Markup; 2],
) -> Response {
    let title = match (&key, &form.source) {
        (Some(key), _) => key.data_id(),
        (None, Some(_)) => v.t("Clone a config", "克隆配置"),
        (None, None) => v.t("New config", "新建配置"),
    };
    let theirs = obstruction.as_ref().and_then(Obstruction::theirs);
    let flaw = match &obstruction {
        Some(Obstruction::Trouble(trouble)) => trouble.syntax.as_ref(),
        _ => None,
    };
    let back =
        key.as_ref().map_or(link("./", &[("namespace", &form.namespace)]), |key| link_to("config", key));
    let body = html! {
        @match &key {
            Some(key) => (config_heading(v, key, html! {})),
            None => div.heading { h1 { (title) } },
        }
        @if let Some(obstruction) = &obstruction { (obstruction.notice(v)) }
        (post_form(v, ACTION, html! {
            (names) (origin(form))
            @for (name, value) in [("message", &form.message), ("labels", &form.labels), ("percent", &form.percent)] { (hidden(name, value)) }
            div.filters { (note_fields(v, form)) }
            div.pair[theirs.is_some()] {
                section.card {
                    h2 { label for="content" { (if theirs.is_some() { v.t("Your text", "你的内容") } else { v.t("Content", "内容") }) } }
                    div.editor data-address=(address(key.as_ref(), form)) data-line=[flaw.map(|flaw| flaw.line)] data-column=[flaw.map(|flaw| flaw.column)] data-unsaved[!form.is_as_opened] {
                        pre.gutter aria-hidden="true" {}
                        @if let Some(flaw) = flaw { div.flaw hidden { span lang="en" { (flaw.cause) } } }
                        // A browser drops the line end that follows the tag.
                        textarea #content name="content" required wrap="off" spellcheck="false" autocapitalize="off" autofocus[key.is_some()] {
                            "\n" (v.long_texts.show(&form.content))
                        }
                    }
                }
                @if let Some(theirs) = theirs {
                    section.card #theirs {
                        h2 { (v.t("Their version", "对方的版本")) span.aside { (byline(&theirs.record.config.origin)) } }
                        (their_content)
                    }
                }
            }
            div.actions {
                button.primary name="step" value="review" { (v.t("Review changes", "预览变更")) }
                a.button href=(back) { (v.t("Cancel", "取消")) }
                @if flaw.is_some() || form.unchecked {
                    label.check { input type="checkbox" name="unchecked" value="true" checked[form.unchecked]; (v.t("Do not check the syntax", "不检查语法")) }
                }
                span.hint { kbd { "Ctrl" } " + " kbd { "Enter" } }
            }
        }))
    };
    page(Section::Configs, title, body)
}

/// Where an editor with the fields of this one opens.
fn address(key: Option<&ConfigKey>, form: &Form) -> String {
    let opening = match (key.zip(form.base), &form.source) {
        (Some((key, base)), _) => link(ACTION, &[("key", &key.to_string()), ("base", &base.to_string())]),
        (None, Some(source)) => link(ACTION, &[("source", source)]),
        (None, None) => link(ACTION, &[("namespace", &form.namespace)]),
    };
    opening + HOLDS_TEXT
}

pub fn origin(form: &Form) -> Markup {
    html! {
        @if let Some(base) = form.base { (hidden("base", base)) }
        @if let Some(source) = &form.source { (hidden("source", source)) }
    }
}

pub fn fixed_names(form: &Form) -> Markup {
    html! { (hidden("namespace", &form.namespace)) (hidden("group", &form.group)) (hidden("data_id", &form.data_id)) }
}

async fn name_fields(v: &Visit, form: &Form) -> Markup {
    // The page must come even without them, as it may hold the only copy of the text.
    let mut choices = v.services.namespaces.namespace_choices(&v.caller).await.unwrap_or_default();
    choices.retain(|choice| v.may.write_in(&choice.id));
    html! {
        div.filters {
            (field(v.t("Namespace", "命名空间"), namespace_select("namespace", &choices, &NamespaceId::from_stored(&form.namespace))))
            (field(v.t("Group", "分组"), html! { input name="group" value=(form.group) required spellcheck="false"; }))
            (field("Data ID", html! { input name="data_id" value=(form.data_id) required autofocus spellcheck="false" autocomplete="off" placeholder="app.yaml"; }))
        }
    }
}

fn note_fields(v: &Visit, form: &Form) -> Markup {
    html! {
        (field(v.t("Type", "类型"), html! {
            select name="config_type" {
                @if form.base.is_none() { option value="" { (v.t("By the extension", "按扩展名")) } }
                @for name in ConfigType::ALL.map(ConfigType::name) { option selected[name == form.config_type] { (name) } }
            }
        }))
        (field(v.t("Application", "归属应用"), html! { input name="app_name" value=(form.app_name); }))
        (field(v.t("Description", "描述"), html! { input name="description" value=(form.description) autocomplete="off"; }))
    }
}
