//! The members and the most changed configs, live. It needs no quorum.

use maud::{Markup, html};
use service::{ClusterStatus, Health, MemberStatus};

use crate::console::Answer;
use crate::console::frame::{Section, page};
use crate::console::parts::{link_to, table};
use crate::console::visit::Visit;

pub async fn show(v: Visit) -> Answer {
    let (status, most_changed) = (
        v.services.admin.probe_members(&v.caller).await?,
        v.services.exporter.most_changed(&v.caller).await?,
    );
    let (title, live) = (v.t("Cluster", "集群"), || status.members.iter().filter_map(MemberStatus::live));
    let figures = [
        (v.t("Leader", "主节点"), status.leader.clone().unwrap_or(v.t("None", "无").into())),
        (v.t("Members up", "在线节点"), format!("{} / {}", live().count(), status.members.len())),
        (v.t("Revision", "版本号"), status.revision.to_string()),
        (
            v.t("Clients", "客户端"),
            live().map(|reported| reported.clients.streams + reported.clients.polls).sum::<u64>().to_string(),
        ),
    ];
    let headings = v.t(
        ["Member", "Role", "State", "#Revision", "#Lag", "#Connections", "#Long polls", "Version", "Address"],
        ["节点", "角色", "状态", "#版本号", "#落后条数", "#连接数", "#长轮询", "软件版本", "地址"],
    );
    let body = html! {
        div.heading {
            div { h1 { (title) } p.muted { (v.t(format!("As {} sees it", status.node), format!("节点 {} 的视角", status.node))) } }
        }
        div #members data-live data-refresh {
            dl.figures { @for (name, value) in figures { div.card { dt { (name) } dd { (value) } } } }
            @if status.undecided_at.is_some() {
                div.notice.bad { (v.t("The members' states differ, and no majority agrees. Run raftconf cluster verify.", "各节点状态不一致且无多数结论，请运行 raftconf cluster verify。")) }
            }
            (table(&headings, html! { @for member in &status.members { (row(&v, &status, member)) } }))
        }
        h2.section { (v.t("Most changed configs", "变更最频繁的配置")) span.aside { (v.t("This week, since this node started", "本周，自本节点启动以来")) } }
        div #most-changed data-live {
            @if most_changed.is_empty() {
                p.muted { (v.t("None yet. Publish a config, and it is counted here.", "暂无。发布配置后会在此统计。")) }
            } @else {
                (table(&v.t(["Config", "#Changes"], ["配置", "#变更次数"]), html! {
                    @for (key, count) in &most_changed {
                        tr { td.main { a href=(link_to("history", key)) { (key) } } td.number { (count) } }
                    }
                }))
            }
        }
    };
    Ok(page(Section::Cluster, title, body))
}

fn row(v: &Visit, status: &ClusterStatus, member: &MemberStatus) -> Markup {
    let (class, health) = match status.health(member) {
        Health::Ok => ("good", v.t("ok", "正常")),
        Health::Down => ("bad", v.t("down", "离线")),
        Health::Diverged => ("bad", v.t("diverged", "状态不一致")),
        Health::ShortOfSpace => ("warm", v.t("short of space", "磁盘不足")),
        Health::Copied => ("bad", v.t("on a copied directory", "数据目录为副本")),
        Health::ClockSkew => ("warm", v.t("clock skew", "时钟偏差")),
        Health::Behind => ("warm", v.t("behind", "追赶中")),
        Health::NoQuorum => ("warm", v.t("no quorum", "未达多数派")),
    };
    let reported = member.live();
    let numbers = [
        reported.map(|reported| reported.revision),
        status.lag(member),
        reported.map(|reported| reported.clients.streams),
        reported.map(|reported| reported.clients.polls),
    ];
    html! {
        tr {
            td.name { (member.name) }
            td {
                @if status.leads(member) { span.badge.accent { (v.t("leader", "主节点")) } }
                @else if member.voter { (v.t("voter", "投票节点")) }
                @else { (v.t("non-voter", "非投票节点")) }
            }
            td { span class={ "badge " (class) } { (health) } }
            @for number in numbers { td.number { (number.map_or("—".into(), |number| number.to_string())) } }
            td.muted { (reported.map_or("—", |reported| &reported.release)) }
            td.muted { (member.address) }
        }
    }
}
