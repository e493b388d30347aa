//! The clients that subscribe to a service, on all nodes.

use maud::html;
use model::naming::{ServiceKey, SubscriberQuery, SubscriptionRecord};

use super::heading::Tab;
use crate::console::context::PageQuery;
use crate::console::error::PageResult;
use crate::console::pages::KeyQuery;
use crate::console::parts::{empty, pager, paging, silent_nodes, table};

pub async fn list(PageQuery(cx, query): PageQuery<KeyQuery>) -> PageResult {
    let key = ServiceKey::parse(&query.key)?;
    let all = cx.services.naming.catalog.subscriptions(&cx.caller, SubscriberQuery::To(key.clone())).await?;
    let found = paging(query.page).of(all.records);
    let headings = cx.t(["Address", "Application", "SDK", "Clusters"], ["地址", "应用", "SDK", "集群"]);
    let body = html! {
        (silent_nodes(&cx, &all.silent))
        @if found.total == 0 {
            (empty(cx.t("No subscribers", "没有订阅者"), html! {}))
        } @else {
            (table(&headings, html! {
                @for SubscriptionRecord { client, clusters, .. } in &found.items {
                    tr {
                        td.main { code title=(client.id) { (client.address) } }
                        td { (client.app) }
                        td.muted { (client.sdk) }
                        td { @if clusters.is_empty() { span.muted { (cx.t("all", "全部")) } } @else { (clusters) } }
                    }
                }
            }))
            (pager(&cx, &found, ["subscriber", "subscribers", "个订阅者"], Tab::Subscribers.path(), &[("key", &query.key)]))
        }
    };
    Ok(Tab::Subscribers.page(&cx, &key, body))
}
