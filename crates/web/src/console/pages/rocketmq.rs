//! Read-only lists of RocketMQ's brokers and topics.

use axum::response::Response;
use maud::{Markup, html};
use model::routes::{BrokerId, Group};
use serde::Deserialize;

use crate::console::context::{PageQuery, RequestContext};
use crate::console::error::PageResult;
use crate::console::page::{Section, page};
use crate::console::parts::{empty, field, pager, paging, search_input, search_pattern, table, time_at};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    name: String,
    page: Option<usize>,
}

pub async fn brokers(PageQuery(cx, search): PageQuery<Search>) -> PageResult {
    let routes = cx.services.routes.admin.view(&cx.caller).await?;
    let found = paging(search.page).of(routes.groups().values());
    let headings = cx.t(
        ["Group", "Cluster", "Role", "Address", "Zone", "#Topics", "Since"],
        ["Broker 名称", "集群", "角色", "地址", "区域", "#Topic 数", "注册时间"],
    );
    let body = html! {
        @if found.total > 0 {
            (table(&headings, html! { @for group in &found.items { (broker_rows(&cx, group)) } }))
            (pager(&cx, &found, ["group", "groups", "个 Broker 组"], "brokers", &[]))
        } @else {
            (empty(cx.t("No brokers yet", "还没有 Broker"), html! {
                p { (cx.t("Put the --namesrv-listen address of each node in a broker's namesrvAddr.", "请把每个节点的 --namesrv-listen 地址写入 Broker 的 namesrvAddr。")) }
            }))
        }
    };
    Ok(tab(&cx, "brokers", body))
}

pub async fn topics(PageQuery(cx, search): PageQuery<Search>) -> PageResult {
    let pattern = search_pattern(&search.name, "*");
    let found = cx.services.routes.admin.topics(&cx.caller, pattern, paging(search.page)).await?;
    let headings = cx.t(
        ["Topic", "Group", "#Read queues", "#Write queues", "Permission"],
        ["Topic", "Broker 名称", "#读队列", "#写队列", "权限"],
    );
    let rows = html! {
        @for (name, shares) in &found.items {
            @for (position, (group, queues)) in shares.iter().enumerate() {
                tr {
                    td.main { @if position == 0 { (name) } }
                    td { (group) }
                    td.number { (queues.read) }
                    td.number { (queues.write) }
                    td { span.badge.warm[!queues.perm.is_writable()] { (queues.perm) } }
                }
            }
        }
    };
    let body = html! {
        form.filters action="topics" role="search" {
            (field(cx.t("Name", "名称"), search_input("name", &search.name, cx.t("Any part, or order-*", "任意部分，或 order-*"))))
            button { (cx.t("Search", "搜索")) }
        }
        @if found.total > 0 {
            (table(&headings, rows))
            (pager(&cx, &found, ["topic", "topics", "个 Topic"], "topics", &[("name", &search.name)]))
        } @else {
            (empty(cx.t("No topic matches", "没有匹配的 Topic"), html! {
                p { (cx.t("A topic appears when a broker registers it. Case counts in a search.", "Broker 注册后，Topic 即会出现。搜索区分大小写。")) }
            }))
        }
    };
    Ok(tab(&cx, "topics", body))
}

fn broker_rows(cx: &RequestContext, group: &Group) -> Markup {
    html! {
        @for (position, (id, broker)) in group.brokers.iter().enumerate() {
            tr {
                td.main {
                    @if position == 0 {
                        (broker.info.key.group)
                        @if group.master().is_none() { " " span.badge.bad { (cx.t("no master", "无主节点")) } }
                    }
                }
                td { (broker.info.cluster) }
                td {
                    @if *id == BrokerId::MASTER { span.badge.accent { (cx.t("master", "主节点")) } }
                    @else { (cx.t("slave", "从节点")) " " (id.0) }
                }
                td { (broker.info.key.address) }
                td.muted { (broker.info.zone.as_deref().unwrap_or("—")) }
                td.number { (group.topics.len()) }
                td.muted { (time_at(broker.joined_ms)) }
            }
        }
    }
}

fn tab(cx: &RequestContext, current: &str, body: Markup) -> Response {
    let tabs = [("brokers", cx.t("Brokers", "Broker")), ("topics", cx.t("Topics", "Topic"))];
    let body = html! {
        div.heading { h1 { "RocketMQ" } }
        nav.tabs aria-label="RocketMQ" {
            @for (path, name) in tabs { a href=(path) aria-current=[(path == current).then_some("page")] { (name) } }
        }
        (body)
    };
    page(Section::RocketMq, "RocketMQ", body)
}
