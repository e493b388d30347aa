//! The list of a namespace's configs.

use axum::response::IntoResponse;
use maud::{Markup, html};
use model::config::{ConfigEntry, Filter, KeyPattern, NamespaceId, Pattern};
use serde::Deserialize;
use service::{KeyState, NamespaceChoice};

use crate::console::cookies::Name;
use crate::console::frame::{Section, page};
use crate::console::parts::{
    author, empty, field, link, link_to, namespace_select, pager, size, table, time, variant_badge,
};
use crate::console::visit::{Asked, Visit};
use crate::console::{Answer, Trouble, parts};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub namespace: String,
    pub data_id: String,
    pub group: String,
    content: String,
    pub page: Option<usize>,
}

impl Search {
    /// The one that is asked for, or else was listed last, or else is the first that the visitor may see.
    pub async fn place(&self, v: &Visit) -> Result<(NamespaceId, Vec<NamespaceChoice>), Trouble> {
        let choices = v.services.namespaces.namespace_choices(&v.caller).await?;
        let usual =
            choices.iter().find(|choice| Some(&choice.id) == v.namespace.as_ref()).or(choices.first());
        let id = match usual {
            Some(choice) if self.namespace.is_empty() => choice.id.clone(),
            _ => NamespaceId::new(&self.namespace)?,
        };
        Ok((id, choices))
    }

    pub fn filter(&self, namespace: &NamespaceId) -> Filter {
        let keys = KeyPattern {
            group: typed(&self.group, ""),
            data_id: typed(&self.data_id, "*"),
            ..KeyPattern::all_in(namespace)
        };
        let content = Some(self.content.trim()).filter(|text| !text.is_empty());
        let content = content.map_or(Pattern::Any, |text| Pattern::with_wildcards(&format!("*{text}*")));
        Filter { keys, content, ..Filter::default() }
    }

    pub fn query<'a>(&'a self, namespace: &'a NamespaceId) -> [(&'a str, &'a str); 4] {
        [
            ("namespace", namespace.as_str()),
            ("data_id", &self.data_id),
            ("group", &self.group),
            ("content", &self.content),
        ]
    }

    pub fn fields(&self, v: &Visit, namespace: &NamespaceId, choices: &[NamespaceChoice]) -> Markup {
        let input = |name, value: &str, hint| html! { input type="search" name=(name) value=(value) placeholder=(hint) spellcheck="false"; };
        html! {
            span data-submits { (field(v.t("Namespace", "命名空间"), namespace_select("namespace", choices, namespace))) }
            (field("Data ID", input("data_id", &self.data_id, v.t("Any part, or *.yaml", "任意部分，或 *.yaml"))))
            (field(v.t("Group", "分组"), input("group", &self.group, v.t("Name, or SHOP_*", "名称，或 SHOP_*"))))
            (field(v.t("Content", "内容"), input("content", &self.content, v.t("Any text", "任意文本"))))
        }
    }
}

/// Text with no `*` of its own gets `margin` on both sides.
fn typed(text: &str, margin: &str) -> Pattern {
    match text.trim() {
        "" => Pattern::Any,
        text if text.contains('*') => Pattern::with_wildcards(text),
        text => Pattern::with_wildcards(&[margin, text, margin].concat()),
    }
}

pub async fn list(Asked(v, search): Asked<Search>) -> Answer {
    let (title, (namespace, choices)) = (v.t("Configs", "配置"), search.place(&v).await?);
    if choices.is_empty() {
        let advice = html! { p { (v.t("Ask the admin for a grant on a namespace.", "请联系管理员为你授权命名空间。")) } };
        return Ok(page(
            Section::Configs,
            title,
            empty(v.t("You have no access yet", "你还没有任何权限"), advice),
        ));
    }
    let may_read = v.may.read_in(&namespace);
    let found = match may_read {
        true => Some(
            v.services
                .releases
                .browse(&v.caller, search.filter(&namespace), parts::paging(search.page), false)
                .await?
                .found,
        ),
        false => None,
    };
    let (query, here) = (search.query(&namespace), [("namespace", namespace.as_str())]);
    let may_write = v.may.write_in(&namespace);
    let body = html! {
        div.heading {
            h1 { (title) }
            div.actions {
                @if may_read {
                    a.button href=(link("compare", &[("left", namespace.as_str())])) { (v.t("Compare", "对比")) }
                    a.button href=(link("export", &query)) { (v.t("Export", "导出")) }
                }
                @if may_write {
                    a.button href=(link("import", &here)) { (v.t("Import", "导入")) }
                    a.button.primary href=(link("edit", &here)) { (v.t("New config", "新建配置")) }
                }
            }
        }
        form.filters action="./" role="search" {
            (search.fields(&v, &namespace, &choices))
            button { (v.t("Search", "搜索")) }
        }
        @match &found {
            None => (empty(v.t("You may not read here", "你无权读取此命名空间"), html! {
                p { (v.t("Choose another namespace, or ask the admin for a grant.", "请选择其他命名空间，或联系管理员授权。")) }
            })),
            Some(found) if found.total > 0 => {
                (rows(&v, &found.items))
                (pager(&v, found, ["config", "configs", "个配置"], "./", &query))
            },
            Some(_) if query[1..].iter().any(|(_, value)| !value.is_empty()) => (empty(v.t("No config matches", "没有匹配的配置"), html! {
                p { (v.t("Case counts, and * stands for any text.", "搜索区分大小写，* 代表任意文本。")) }
                a.button href=(link("./", &here)) { (v.t("Clear the search", "清除搜索条件")) }
            })),
            Some(_) => (empty(v.t("No configs here yet", "这里还没有配置"), html! {
                @if may_write {
                    p { (v.t("Create the first, or import a ZIP file from Nacos.", "新建第一个配置，或导入 Nacos 的 ZIP 文件。")) }
                    a.button.primary href=(link("edit", &here)) { (v.t("Create a config", "创建配置")) }
                } @else {
                    p { (v.t("Choose another namespace above.", "请在上方选择其他命名空间。")) }
                }
            })),
        }
    };
    Ok((v.set_cookie(Name::Namespace, namespace.as_str()), page(Section::Configs, title, body))
        .into_response())
}

pub fn rows(v: &Visit, holdings: &[KeyState]) -> Markup {
    let headings = v.t(
        ["Data ID", "Group", "Type", "#Size", "Changed", "By"],
        ["Data ID", "分组", "类型", "#大小", "修改时间", "修改人"],
    );
    let configs = holdings.iter().filter_map(|holding| Some((holding, holding.entries.base()?)));
    table(
        &headings,
        html! {
            @for (KeyState { key, entries, .. }, config) in configs {
                tr {
                    td.main {
                        a href=(link_to("config", key)) { (key.data_id()) }
                        @for name in entries.iter().filter_map(ConfigEntry::name) { " " (variant_badge(v.language, &name)) }
                        @if !config.details.description.is_empty() { " " span.aside { (config.details.description) } }
                    }
                    td { (key.group()) }
                    td { span.badge { (config.config_type.name()) } }
                    td.number { (size(config.bytes)) }
                    td.muted { (time(&config.origin)) }
                    td.muted { (author(&config.origin)) }
                }
            }
        },
    )
}
