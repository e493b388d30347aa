use maud::{Markup, html};
use model::config::ConfigKey;

use super::{link, link_to};
use crate::console::visit::Visit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Content,
    History,
    Rollout,
}

pub fn config_heading(v: &Visit, key: &ConfigKey, actions: Markup) -> Markup {
    let namespace = ("namespace", key.namespace());
    html! {
        div.heading {
            div {
                nav.crumbs aria-label=(v.t("Place", "位置")) {
                    a href=(link("./", &[namespace])) { (key.namespace()) }
                    " / "
                    a href=(link("./", &[namespace, ("group", key.group())])) { (key.group()) }
                }
                h1 { a href=(link_to("config", key)) { (key.data_id()) } }
            }
            div.actions { (actions) }
        }
    }
}

pub fn tabs(v: &Visit, key: &ConfigKey, current: Tab) -> Markup {
    let tabs = [
        (Tab::Content, "config", v.t("Content", "内容")),
        (Tab::History, "history", v.t("History", "历史")),
        (Tab::Rollout, "rollout", v.t("Canary and rollout", "灰度与下发")),
    ];
    html! {
        nav.tabs aria-label=(v.t("This config", "当前配置")) {
            @for (tab, path, name) in tabs {
                a href=(link_to(path, key)) aria-current=[(tab == current).then_some("page")] { (name) }
            }
        }
    }
}
