//! When and why a service's instances came, changed and went.

use maud::{Markup, html};
use model::naming::{Cause, InstanceEvent, ServiceKey, Transition};
use service::CatalogService;

use super::heading::Tab;
use crate::console::context::{PageQuery, RequestContext};
use crate::console::error::PageResult;
use crate::console::pages::KeyQuery;
use crate::console::parts::{empty, pager, paging, table, time_at};

pub async fn list(PageQuery(cx, query): PageQuery<KeyQuery>) -> PageResult {
    let key = ServiceKey::parse(&query.key)?;
    let latest =
        cx.services.naming.catalog.events(&cx.caller, key.clone(), CatalogService::EVENTS_MAX).await?;
    let found = paging(query.page).of(latest);
    let headings =
        cx.t(["Time", "Address", "Cluster", "Event", "Why"], ["时间", "地址", "集群", "事件", "原因"]);
    let body = html! {
        @if found.total == 0 {
            (empty(cx.t("No events in the last seven days", "最近七天没有事件"), html! {}))
        } @else {
            (table(&headings, html! {
                @for InstanceEvent { time_ms, instance, transition, cause, .. } in &found.items {
                    tr {
                        td.muted { (time_at(*time_ms)) }
                        td { code { (instance.address()) } }
                        td { (instance.cluster()) }
                        td { (badge(&cx, *transition)) }
                        td.main { (cx.t(cause.to_string(), in_chinese(cause))) }
                    }
                }
            }))
            (pager(&cx, &found, ["event", "events", "个事件"], Tab::Events.path(), &[("key", &query.key)]))
        }
    };
    Ok(Tab::Events.page(&cx, &key, body))
}

fn badge(cx: &RequestContext, transition: Transition) -> Markup {
    let (tone, chinese) = match transition {
        Transition::Added => ("good", "加入"),
        Transition::Removed => ("bad", "移除"),
        Transition::Disabled => ("warm", "下线"),
        Transition::Enabled => ("good", "上线"),
        Transition::Unhealthy => ("bad", "不健康"),
        Transition::Healthy => ("good", "恢复健康"),
        Transition::Changed => ("accent", "变更"),
    };
    html! { span.badge.(tone) { (cx.t(transition.name(), chinese)) } }
}

fn in_chinese(cause: &Cause) -> String {
    match cause {
        Cause::Registration => "实例已注册".into(),
        Cause::Deregistration => "实例已注销".into(),
        Cause::ConnectionClosed => "客户端关闭了连接".into(),
        Cause::ConnectionSilent => "客户端不再响应".into(),
        Cause::NoReconnection => "客户端连接断开，且未及时重连".into(),
        Cause::LeaseExpired(node) => format!("节点 {node} 失联，且客户端未及时重连"),
        Cause::Confirmation => "先前的客户端仍持有该实例".into(),
        Cause::Beat => "心跳恢复".into(),
        Cause::NoBeats => "心跳停止".into(),
        Cause::Probe => "健康检查的结果".into(),
        Cause::Operator(user) if user.is_empty() => "运维人员修改".into(),
        Cause::Operator(user) => format!("由 {user} 修改"),
    }
}
