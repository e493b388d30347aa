//! What surrounds every page: the navigation, the banner, and the headers that keep it safe.

use std::sync::{Arc, LazyLock};

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect, Response};
use base::blocking;
use gateway::ReadOnly;
use maud::{DOCTYPE, Markup, html};
use model::config::Md5;
use serde::Deserialize;
use service::{Services, Unavailable};

use super::Trouble;
use super::cookies::Name;
use super::parts::{hidden, link, post_form};
use super::visit::Visit;

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

const LOGIN: &str = "login";

static ASSETS_DIGEST: LazyLock<Md5> = LazyLock::new(|| {
    Md5::of(concat!(include_str!("assets/style.css"), include_str!("assets/script.js")).as_bytes())
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Configs,
    Namespaces,
    Cluster,
    Accounts,
    None,
}

/// Ends an address whose entry in the browser's history holds typed text, which a redirect would drop.
pub const HOLDS_TEXT: &str = "&typed";

pub struct Page {
    section: Section,
    title: String,
    body: Markup,
}

/// In the link that a change leads on to.
#[derive(Deserialize)]
struct Outcome {
    done: String,
    #[serde(default)]
    cut_off: u64,
}

pub fn page(section: Section, title: impl ToString, body: Markup) -> Response {
    Extension(Arc::new(Page { section, title: title.to_string(), body })).into_response()
}

/// Leads on from a form, so that reloading does not send it again. The page there says that it is done.
pub fn done(path: &str, query: &[(&str, &str)], what: &str) -> Response {
    Redirect::to(&link(path, &[query, &[("done", what)]].concat())).into_response()
}

pub async fn surround(State(services): State<Arc<Services>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let (visit, is_link) = (Visit::new(services, &head).await, head.method != Method::POST);
    // A form goes on to its handler, which keeps what was typed. The service refuses it there.
    if is_link && visit.must_log_in() && head.uri.path().rsplit('/').next() != Some(LOGIN) {
        return (HEADERS, ask_to_log_in(&visit)).into_response();
    }
    let new_csrf = Name::Csrf
        .read(&head.headers)
        .is_none()
        .then(|| AppendHeaders(visit.set_cookie(Name::Csrf, &visit.csrf)));
    head.extensions.insert(visit.clone());
    let (mut head, body) = next.run(Request::from_parts(head, body)).await.into_parts();

    let trouble =
        head.extensions.remove::<Arc<Trouble>>().map(|trouble| Arc::new(trouble_page(&visit, &trouble)));
    let Some(page) = trouble.or(head.extensions.remove()) else {
        return (head, HEADERS, body).into_response();
    };
    // A page that answers a form can be large, and the door may then refuse it if nothing was changed.
    if head.status.is_client_error() {
        head.extensions.insert(ReadOnly);
    }
    let html = blocking::sized(page.body.0.len(), move || {
        visit.long_texts.send_within(layout(&visit, &page, is_link))
    })
    .await;
    (head, HEADERS, new_csrf, html).into_response()
}

fn ask_to_log_in(v: &Visit) -> Response {
    if !v.here.ends_with(HOLDS_TEXT) {
        return Redirect::to(&link(LOGIN, &[("next", &v.here)])).into_response();
    }
    let then = v.t(", and then reload this page. Your text is kept.", "，然后刷新此页面。你的输入已保留。");
    let page =
        Page { section: Section::None, title: v.t("Log in", "登录").into(), body: session_ended(v, then) };
    // To change a preference would also leave that entry.
    (StatusCode::FORBIDDEN, Html(layout(v, &page, false).into_string())).into_response()
}

pub fn session_ended(v: &Visit, then: &str) -> Markup {
    html! {
        div.notice.warm role="alert" {
            strong { (v.t("Your session has ended", "登录已过期")) }
            p { a href=(LOGIN) target="_blank" { (v.t("Log in again in another tab", "请在新标签页中重新登录")) } (then) }
        }
    }
}

fn trouble_page(v: &Visit, trouble: &Trouble) -> Page {
    let body = html! {
        div.narrow {
            (trouble.notice(v.language))
            div.actions {
                button type="button" data-back hidden { (v.t("Go back", "返回")) }
                @if v.must_log_in() {
                    a.button href=(LOGIN) { (v.t("Log in", "登录")) }
                } @else {
                    a.button href="./" { (v.t("All configs", "配置列表")) }
                }
            }
        }
    };
    Page { section: Section::None, title: trouble.headline(v.language).into(), body }
}

fn layout(v: &Visit, Page { section, title, body }: &Page, is_link: bool) -> Markup {
    let sections = [
        (Section::Configs, "./", v.t("Configs", "配置"), true),
        (Section::Namespaces, "namespaces", v.t("Namespaces", "命名空间"), true),
        (Section::Cluster, "cluster", v.t("Cluster", "集群"), true),
        (
            Section::Accounts,
            "accounts",
            v.t("Access", "权限"),
            v.may.manage_accounts() || !v.services.accounts.has_accounts(),
        ),
    ];
    html! {
        (DOCTYPE)
        html lang=(v.language.tag()) data-theme=(v.theme) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · raftconf" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href={ "style.css?" (*ASSETS_DIGEST) };
                script defer src={ "script.js?" (*ASSETS_DIGEST) } {}
            }
            body {
                a.skip href="#main" { (v.t("Skip to content", "跳到正文")) }
                header.top {
                    a.brand href="./" { img src="icon.svg" alt="" width="20" height="20"; "raftconf" }
                    nav aria-label=(v.t("Sections", "主导航")) {
                        @for (one, path, name, _) in sections.into_iter().filter(|(.., is_shown)| *is_shown && !v.must_log_in()) {
                            a href=(path) aria-current=[(one == *section).then_some("page")] { (name) }
                        }
                    }
                    (personal(v, is_link))
                }
                div #banner data-live role="status" { (banner(v)) }
                div #offline .banner role="status" hidden {
                    (v.t("This node does not answer. What you see may be out of date.", "本节点无响应，页面内容可能已过时。"))
                }
                main #main {
                    (outcome(v))
                    (body)
                }
            }
        }
    }
}

/// The answer to a form has no link to come back to, so it offers no preferences.
fn personal(v: &Visit, is_link: bool) -> Markup {
    let (next_theme, theme) = match v.theme {
        "auto" => ("light", v.t("Theme: auto", "主题：自动")),
        "light" => ("dark", v.t("Theme: light", "主题：浅色")),
        _ => ("auto", v.t("Theme: dark", "主题：深色")),
    };
    html! {
        div.personal {
            @if is_link {
                (post_form(v, "preferences", html! {
                    (hidden("next", &v.here))
                    button.quiet name="theme" value=(next_theme) { (theme) }
                    button.quiet name="language" value=(v.t("zh", "en")) lang=(v.t("zh-CN", "en")) { (v.t("中文", "English")) }
                }))
            }
            @if let Some(user) = v.may.user() {
                a.user href="password" title=(v.t("Change your password", "修改密码")) { (user) }
                (post_form(v, "logout", html! { button.quiet { (v.t("Log out", "退出")) } }))
            } @else if v.services.accounts.has_accounts() && !v.must_log_in() {
                a.user href=(LOGIN) { (v.t("Log in", "登录")) }
            }
        }
    }
}

fn banner(v: &Visit) -> Markup {
    let text = match v.services.admin.check_ready() {
        Err(Unavailable::Fenced(_)) => v.t(
            "This node is shut out of its cluster, and serves no one. Use another node.",
            "本节点已被排除在集群之外，不再提供服务。请使用其他节点。",
        ),
        Err(Unavailable::Behind) => v.t("This node is catching up with its cluster. Use another node meanwhile.", "本节点正在追赶集群进度，请暂时使用其他节点。"),
        _ if v.services.admin.status().leader.is_none() => v.t(
            "This node has no quorum. Configs cannot be shown or changed here until it reaches a majority of its cluster.",
            "本节点未达到多数派。在与集群多数节点恢复联系之前，无法在此查看或修改配置。",
        ),
        _ => return html! {},
    };
    html! { div.banner { (text) } }
}

fn outcome(v: &Visit) -> Markup {
    let asked =
        v.here.split_once('?').and_then(|(_, query)| serde_urlencoded::from_str::<Outcome>(query).ok());
    let text = match asked.as_ref().map(|outcome| outcome.done.as_str()) {
        Some("published") => v.t("Published.", "已发布。"),
        Some("removed") => {
            v.t("Deleted. You can restore any version below.", "已删除。可在下方恢复任一版本。")
        }
        Some("rolled-back") => v.t("Rolled back.", "已回滚。"),
        Some("started") => v.t("The canary has started.", "灰度已开始。"),
        Some("widened") => v.t("The canary is widened.", "灰度范围已扩大。"),
        Some("promoted") => v.t("The canary is now the content for all clients.", "灰度内容已全量发布。"),
        Some("aborted") => v.t("The canary has ended.", "灰度已终止。"),
        Some("saved") => v.t("Saved.", "已保存。"),
        _ => return html! {},
    };
    let cut_off = asked.map(|outcome| outcome.cut_off).filter(|count| *count > 0);
    html! {
        div.notice.good role="status" data-done { (text) }
        @if let Some(clients) = cut_off.map(|count| v.language.count(count, ["connected client", "connected clients", "个已连接的客户端"])) {
            div.notice.warm role="alert" data-done {
                (v.t(format!("This cuts off {clients}. They keep what they have and hear of no change."), format!("{clients}因此被拒绝。它们保留现有内容，不再收到变更。")))
            }
        }
    }
}
