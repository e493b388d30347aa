//! The list of a namespace's configs.

use axum::response::IntoResponse;
use maud::{Markup, html};
use model::config::{ConfigEntry, Filter, KeyPattern, NamespaceId, Pattern};
use serde::Deserialize;
use service::{KeyState, NamespaceChoice};

use crate::console::context::{PageQuery, RequestContext};
use crate::console::cookies::CookieName;
use crate::console::error::{PageError, PageResult};
use crate::console::links::{link, link_to};
use crate::console::page::{Section, page};
use crate::console::parts;
use crate::console::parts::{
    author, empty, field, namespace_select, pager, search_input, search_pattern, size, table, time,
    variant_badge,
};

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
    /// Returns the namespace to list and all that the user may choose.
    pub async fn resolve_namespace(
        &self,
        cx: &RequestContext,
    ) -> Result<(NamespaceId, Vec<NamespaceChoice>), PageError> {
        let choices = cx.services.namespaces.namespace_choices(&cx.caller).await?;
        Ok((cx.chosen_namespace(&self.namespace, &choices)?, choices))
    }

    pub fn filter(&self, namespace: &NamespaceId) -> Filter {
        let keys = KeyPattern {
            group: search_pattern(&self.group, ""),
            data_id: search_pattern(&self.data_id, "*"),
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

    pub fn fields(
        &self,
        cx: &RequestContext,
        namespace: &NamespaceId,
        choices: &[NamespaceChoice],
    ) -> Markup {
        html! {
            span data-submits { (field(cx.t("Namespace", "命名空间"), namespace_select("namespace", choices, namespace))) }
            (field("Data ID", search_input("data_id", &self.data_id, cx.t("Any part, or *.yaml", "任意部分，或 *.yaml"))))
            (field(cx.t("Group", "分组"), search_input("group", &self.group, cx.t("Name, or SHOP_*", "名称，或 SHOP_*"))))
            (field(cx.t("Content", "内容"), search_input("content", &self.content, cx.t("Any text", "任意文本"))))
        }
    }
}

pub async fn list(PageQuery(cx, search): PageQuery<Search>) -> PageResult {
    let (title, (namespace, choices)) = (cx.t("Configs", "配置"), search.resolve_namespace(&cx).await?);
    if choices.is_empty() {
        let advice = html! { p { (cx.t("Ask the admin for a grant on a namespace.", "请联系管理员为你授权命名空间。")) } };
        return Ok(page(
            Section::Configs,
            title,
            empty(cx.t("You have no access yet", "你还没有任何权限"), advice),
        ));
    }
    let may_read = cx.may.read_in(&namespace);
    let found = match may_read {
        true => Some(
            cx.services
                .releases
                .browse(&cx.caller, search.filter(&namespace), parts::paging(search.page), false)
                .await?
                .found,
        ),
        false => None,
    };
    let (query, namespace_query) = (search.query(&namespace), [("namespace", namespace.as_str())]);
    let may_write = cx.may.write_in(&namespace);
    let body = html! {
        div.heading {
            h1 { (title) }
            div.actions {
                @if may_read {
                    a.button href=(link("compare", &[("left", namespace.as_str())])) { (cx.t("Compare", "对比")) }
                    a.button href=(link("export", &query)) { (cx.t("Export", "导出")) }
                }
                @if may_write {
                    a.button href=(link("import", &namespace_query)) { (cx.t("Import", "导入")) }
                    a.button.primary href=(link("edit", &namespace_query)) { (cx.t("New config", "新建配置")) }
                }
            }
        }
        form.filters action="./" role="search" {
            (search.fields(&cx, &namespace, &choices))
            button { (cx.t("Search", "搜索")) }
        }
        @match &found {
            None => (empty(cx.t("You may not read here", "你无权读取此命名空间"), html! {
                p { (cx.t("Choose another namespace, or ask the admin for a grant.", "请选择其他命名空间，或联系管理员授权。")) }
            })),
            Some(found) if found.total > 0 => {
                (rows(&cx, &found.items))
                (pager(&cx, found, ["config", "configs", "个配置"], "./", &query))
            },
            Some(_) if query[1..].iter().any(|(_, value)| !value.is_empty()) => (empty(cx.t("No config matches", "没有匹配的配置"), html! {
                p { (cx.t("Case counts, and * stands for any text.", "搜索区分大小写，* 代表任意文本。")) }
                a.button href=(link("./", &namespace_query)) { (cx.t("Clear the search", "清除搜索条件")) }
            })),
            Some(_) => (empty(cx.t("No configs here yet", "这里还没有配置"), html! {
                @if may_write {
                    p { (cx.t("Create the first, or import a ZIP file from Nacos.", "新建第一个配置，或导入 Nacos 的 ZIP 文件。")) }
                    a.button.primary href=(link("edit", &namespace_query)) { (cx.t("Create a config", "创建配置")) }
                } @else {
                    p { (cx.t("Choose another namespace above.", "请在上方选择其他命名空间。")) }
                }
            })),
        }
    };
    Ok((cx.set_cookie(CookieName::Namespace, namespace.as_str()), page(Section::Configs, title, body))
        .into_response())
}

pub fn rows(cx: &RequestContext, states: &[KeyState]) -> Markup {
    let headings = cx.t(
        ["Data ID", "Group", "Type", "#Size", "Changed", "By"],
        ["Data ID", "分组", "类型", "#大小", "修改时间", "修改人"],
    );
    let configs = states.iter().filter_map(|state| Some((state, state.entries.base()?)));
    table(
        &headings,
        html! {
            @for (KeyState { key, entries, .. }, config) in configs {
                tr {
                    td.main {
                        a href=(link_to("config", key)) { (key.data_id()) }
                        @for name in entries.iter().filter_map(ConfigEntry::name) { " " (variant_badge(cx.language, &name)) }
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
