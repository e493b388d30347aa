//! Which clients have fetched which version, live.

use std::time::Duration;

use maud::{Markup, html};
use model::config::{ConfigKey, Rule};
use service::{CanaryReach, ListenerStatus, Rollout, RolloutTarget};

use super::{Keyed, canary};
use crate::console::Answer;
use crate::console::frame::{Section, page};
use crate::console::parts::{Tab, config_heading, empty, link_to, table, tabs, variant_badge};
use crate::console::side::Side;
use crate::console::visit::{Asked, Visit};

const LISTED_MAX: usize = 200;

pub async fn show(Asked(v, asked): Asked<Keyed>) -> Answer {
    let key = &ConfigKey::parse(&asked.key)?;
    let (running, rollout) = (
        Side::canary(key).find(&v).await?,
        v.services.rollouts.rollout(&v.caller, RolloutTarget::Config(key.clone()), Duration::ZERO).await?,
    );
    let holdings = v.services.releases.read_batch(&v.caller, vec![key.clone()], false).await?.found;
    let has_base = holdings.iter().any(|holding| holding.entries.base().is_some());
    let body = html! {
        (config_heading(&v, key, html! {}))
        (tabs(&v, key, Tab::Rollout))
        div #steering data-live {
            @if let Some(version) = &running {
                @if let Some(Rule::Canary(rule)) = &version.record.rule { (canary::panel(&v, key, version, &rule.audience, has_base)) }
            } @else if has_base && v.may.write(key) {
                p.muted {
                    (v.t("No canary is running. To start one, ", "当前没有灰度。如需灰度，请"))
                    a href=(link_to("edit", key)) { (v.t("edit the config", "编辑配置")) }
                    (v.t(" and choose some clients when you review.", "，并在预览时选择客户端。"))
                }
            }
        }
        div #listeners data-live data-refresh { (listeners(&v, &rollout)) }
    };
    Ok(page(Section::Configs, key.data_id(), body))
}

fn listeners(v: &Visit, rollout @ Rollout { listens, current, listed, silent, .. }: &Rollout) -> Markup {
    let (all, silent) = (v.language.count(*listens, ["client", "clients", "个客户端"]), silent.join(", "));
    let headings = v.t(
        ["Application", "State", "Fetched", "Address", "Node", "SDK"],
        ["应用", "状态", "已拉取", "地址", "节点", "SDK"],
    );
    html! {
        @if !silent.is_empty() {
            div.notice.warm { (v.t(format!("No answer from {silent}. The clients there are not shown."), format!("{silent} 无响应，其上的客户端未显示。"))) }
        }
        @if *listens == 0 {
            (empty(v.t("No client is listening", "没有客户端在监听"), html! {
                p { (v.t("An application appears here once its SDK adds a listener for this config.", "应用的 SDK 为此配置添加监听后，就会显示在这里。")) }
            }))
        } @else {
            @if rollout.is_key_unknown {
                div.notice.warm { (v.t("These clients listen to a config that does not exist.", "这些客户端监听的配置不存在。")) }
            } @else if let Some(canary) = &rollout.canary {
                (canary_tally(v, canary, &all, rollout.is_complete()))
            } @else {
                (tally(v, &v.t(format!("Fetched by {current} of {all}."), format!("{all}中有 {current} 个已拉取。")), (*current, *listens), rollout.is_complete()))
            }
            (table(&headings, html! { @for follower in listed.iter().take(LISTED_MAX) { (row(v, follower)) } }))
            @if *listens > LISTED_MAX as u64 {
                p.muted { (v.t("Those that are behind come first, and the rest are left out. raftconf rollout lists more.", "落后的客户端排在最前，其余已省略。可用 raftconf rollout 查看更多。")) }
            }
        }
    }
}

/// While a canary runs, the bar counts its clients alone. The others have nothing to state.
fn canary_tally(v: &Visit, canary: &CanaryReach, all: &str, is_complete: bool) -> Markup {
    let CanaryReach { listens, current, is_lower_bound } = canary;
    let bound = if *is_lower_bound { v.t("At least ", "至少 ") } else { "" };
    let reach = v.t(
        format!("{bound}{listens} of {all} are in the canary."),
        format!("{all}中有 {bound}{listens} 个在灰度中。"),
    );
    if *listens == 0 {
        return html! { div.notice.warm { strong { (reach) } " " (v.t("Check its labels, or widen it.", "请检查标签，或扩大范围。")) } };
    }
    let fetched =
        v.t(format!(" Fetched by {current} of those {listens}."), format!("其中 {current} 个已拉取。"));
    tally(v, &(reach + &fetched), (*current, *listens), is_complete)
}

fn tally(v: &Visit, words: &str, (current, all): (u64, u64), is_complete: bool) -> Markup {
    html! {
        div.tally {
            p {
                strong { (words) } " "
                span.muted { (v.t("A server cannot know whether they have applied it.", "服务端无法得知应用是否已使之生效。")) }
            }
            progress.complete[is_complete] value=(current) max=(all) aria-hidden="true" {}
        }
    }
}

fn row(v: &Visit, ListenerStatus { node, state, version }: &ListenerStatus) -> Markup {
    html! {
        tr {
            td.name { @if state.app.is_empty() { span.muted { "—" } } @else { (state.app) } }
            td {
                @if let Some(cause) = state.cut_off { span.badge.bad { (v.t("denied", "已被拒绝")) } " " span.muted lang="en" { (cause) } }
                @else if state.is_current() { span.badge.good { (v.t("current", "最新")) } } @else { span.badge.warm { (v.t("behind", "落后")) } }
            }
            td {
                @match (version, state.held) {
                    (Some((revision, variant)), _) => {
                        (v.t("Revision ", "版本 ")) (revision)
                        @if let Some(name) = variant { " " (variant_badge(v.language, name)) }
                    },
                    (None, Some(md5)) => code { (format!("{:.8}", md5.to_string())) },
                    (None, None) => span.muted { (v.t("Nothing", "无")) },
                }
            }
            td { (state.address) }
            td { (node) }
            td.muted { (state.sdk) }
        }
    }
}
