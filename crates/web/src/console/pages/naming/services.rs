//! The list of a namespace's services.

use std::sync::Arc;

use axum::response::IntoResponse;
use itertools::Itertools;
use maud::{Markup, html};
use model::config::{KeyPattern, NamespaceId};
use model::naming::{InstanceCounts, Service, ServiceKey};
use serde::Deserialize;
use service::NamespaceChoice;

use super::heading::Tab;
use crate::console::context::{PageQuery, RequestContext};
use crate::console::cookies::CookieName;
use crate::console::error::PageResult;
use crate::console::links::link;
use crate::console::page::{Section, page};
use crate::console::parts::{
    empty, field, namespace_select, pager, paging, search_input, search_pattern, table,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    namespace: String,
    name: String,
    group: String,
    page: Option<usize>,
}

pub async fn list(PageQuery(cx, search): PageQuery<Search>) -> PageResult {
    let all = cx.services.naming.catalog.services(&cx.caller, KeyPattern::ANY).await?.services;
    let known = cx.services.namespaces.namespace_choices(&cx.caller).await?;
    // Providers may register in a namespace that nobody has created.
    let in_use = all.iter().map(|(key, _)| key.namespace()).dedup();
    let in_use = in_use.map(|id| NamespaceChoice { id: NamespaceId::from_stored(id), name: None });
    let choices = known.into_iter().chain(in_use).unique_by(|choice| choice.id.clone()).collect_vec();
    let namespace = cx.chosen_namespace(&search.namespace, &choices)?;

    let pattern = KeyPattern {
        group: search_pattern(&search.group, ""),
        data_id: search_pattern(&search.name, "*"),
        ..KeyPattern::all_in(&namespace)
    };
    let found = paging(search.page).of(all.into_iter().filter(|(key, _)| pattern.matches(key)));
    let query = [("namespace", namespace.as_str()), ("name", &search.name), ("group", &search.group)];
    let title = cx.t("Services", "服务");
    let body = html! {
        div.heading {
            h1 { (title) }
            @if cx.may.write_services_in(&namespace) {
                a.button href=(link("new-service", &query[..1])) { (cx.t("New service", "新建服务")) }
            }
        }
        form.filters action="services" role="search" {
            span data-submits { (field(cx.t("Namespace", "命名空间"), namespace_select("namespace", &choices, &namespace))) }
            (field(cx.t("Name", "服务名"), search_input("name", &search.name, cx.t("Any part, or order-*", "任意部分，或 order-*"))))
            (field(cx.t("Group", "分组"), search_input("group", &search.group, cx.t("Name, or SHOP_*", "名称，或 SHOP_*"))))
            button { (cx.t("Search", "搜索")) }
        }
        @if found.total > 0 {
            (rows(&cx, &found.items))
            (pager(&cx, &found, ["service", "services", "个服务"], "services", &query))
        } @else if query[1..].iter().any(|(_, value)| !value.is_empty()) {
            (empty(cx.t("No service matches", "没有匹配的服务"), html! {
                p { (cx.t("Case counts, and * stands for any text.", "搜索区分大小写，* 代表任意文本。")) }
                a.button href=(link("services", &query[..1])) { (cx.t("Clear the search", "清除搜索条件")) }
            }))
        } @else {
            (empty(cx.t("No services here yet", "这里还没有服务"), html! {
                p { (cx.t("A service appears when its first instance registers.", "第一个实例注册后，服务即会出现。")) }
            }))
        }
    };
    let remembered = cx.set_cookie(CookieName::Namespace, namespace.as_str());
    Ok((remembered, page(Section::Services, title, body)).into_response())
}

fn rows(cx: &RequestContext, services: &[(ServiceKey, Arc<Service>)]) -> Markup {
    let headings = cx.t(
        ["Name", "Group", "#Instances", "#Healthy", "#Disabled"],
        ["服务名", "分组", "#实例数", "#健康", "#已下线"],
    );
    table(
        &headings,
        html! {
            @for (key, service) in services {
                @let InstanceCounts { all, healthy, disabled, persistent, .. } = service.counts();
                tr {
                    td.main {
                        a href=(Tab::Instances.link(key)) { (key.name()) }
                        @if persistent > 0 { " " span.badge { (cx.t("persistent", "持久")) } }
                        @if service.is_protected() { " " span.badge.bad { (cx.t("protected", "已触发保护")) } }
                    }
                    td { (key.group()) }
                    td.number { (all) }
                    td.number { @if healthy < all { span.badge.bad { (healthy) } } @else { (healthy) } }
                    td.number { @if disabled > 0 { span.badge.warm { (disabled) } } @else { span.muted { "—" } } }
                }
            }
        },
    )
}
