//! The middleware around every page. It creates the request context, redirects to the login, and adds the
//! navigation, the status banner and the security headers.

use std::sync::{Arc, LazyLock};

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

use super::context::RequestContext;
use super::cookies::CookieName;
use super::error::PageError;
use super::links::link;
use super::page::{Page, Section};
use super::parts::{hidden, post_form};

const SECURITY_HEADERS: [(&str, &str); 4] = [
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

/// Marks a URL whose browser history entry holds unsaved text. A redirect would discard that entry.
pub const UNSAVED_TEXT_SUFFIX: &str = "&typed";

/// The query parameters that a redirect carries after a successful change.
#[derive(Deserialize)]
struct DoneQuery {
    done: String,
    #[serde(default)]
    cut_off: u64,
}

pub async fn middleware(State(services): State<Arc<Services>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let (cx, is_get) = (RequestContext::new(services, &head).await, head.method != Method::POST);
    // A POST reaches its handler even without a login, so that the handler can return the typed text. The
    // service still refuses the change.
    let may_redirect = is_get && head.uri.path().rsplit('/').next() != Some(LOGIN);
    if may_redirect && cx.must_log_in() {
        return (SECURITY_HEADERS, login_required(&cx)).into_response();
    }
    let new_csrf = CookieName::Csrf
        .read(&head.headers)
        .is_none()
        .then(|| AppendHeaders(cx.set_cookie(CookieName::Csrf, &cx.csrf)));
    head.extensions.insert(cx.clone());
    let (mut head, body) = next.run(Request::from_parts(head, body)).await.into_parts();
    // The node may learn of a logout elsewhere only at the handler's read barrier.
    if may_redirect && head.status == StatusCode::FORBIDDEN && cx.must_log_in_now().await {
        return (SECURITY_HEADERS, login_required(&cx)).into_response();
    }

    let error = head.extensions.remove::<Arc<PageError>>().map(|error| Arc::new(error_page(&cx, &error)));
    let Some(page) = error.or(head.extensions.remove()) else {
        return (head, SECURITY_HEADERS, body).into_response();
    };
    // The gateway may reject a large response only if the request changed nothing, as after a client error.
    if head.status.is_client_error() {
        head.extensions.insert(ReadOnly);
    }
    let html =
        blocking::sized(page.body.0.len(), move || cx.long_texts.stream_page(layout(&cx, &page, is_get)))
            .await;
    (head, SECURITY_HEADERS, new_csrf, html).into_response()
}

fn login_required(cx: &RequestContext) -> Response {
    if !cx.current_url.ends_with(UNSAVED_TEXT_SUFFIX) {
        return Redirect::to(&link(LOGIN, &[("next", &cx.current_url)])).into_response();
    }
    let advice =
        cx.t(", and then reload this page. Your text is kept.", "，然后刷新此页面。你的输入已保留。");
    let page = Page {
        section: Section::None,
        title: cx.t("Log in", "登录").into(),
        body: session_ended(cx, advice),
    };
    // Hide the preference buttons, as submitting one would also leave the history entry with the text.
    (StatusCode::FORBIDDEN, Html(layout(cx, &page, false).into_string())).into_response()
}

pub fn session_ended(cx: &RequestContext, advice: &str) -> Markup {
    html! {
        div.notice.warm role="alert" {
            strong { (cx.t("Your session has ended", "登录已过期")) }
            p { a href=(LOGIN) target="_blank" { (cx.t("Log in again in another tab", "请在新标签页中重新登录")) } (advice) }
        }
    }
}

fn error_page(cx: &RequestContext, error: &PageError) -> Page {
    let body = html! {
        div.narrow {
            (error.notice(cx.language))
            div.actions {
                button type="button" data-back hidden { (cx.t("Go back", "返回")) }
                @if cx.must_log_in() {
                    a.button href=(LOGIN) { (cx.t("Log in", "登录")) }
                } @else {
                    a.button href="./" { (cx.t("All configs", "配置列表")) }
                }
            }
        }
    };
    Page { section: Section::None, title: error.headline(cx.language).into(), body }
}

fn layout(cx: &RequestContext, Page { section, title, body }: &Page, is_get: bool) -> Markup {
    let sections = [
        (Section::Configs, "./", cx.t("Configs", "配置"), true),
        (Section::Services, "services", cx.t("Services", "服务"), cx.may.list_services()),
        (
            Section::RocketMq,
            "brokers",
            "RocketMQ",
            cx.services.routes.admin.is_in_use() && cx.may.administer(),
        ),
        (Section::Namespaces, "namespaces", cx.t("Namespaces", "命名空间"), true),
        (Section::Cluster, "cluster", cx.t("Cluster", "集群"), true),
        (
            Section::Accounts,
            "accounts",
            cx.t("Access", "权限"),
            cx.may.manage_accounts() || !cx.services.accounts.has_accounts(),
        ),
    ];
    html! {
        (DOCTYPE)
        html lang=(cx.language.tag()) data-theme=(cx.theme) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · raftconf" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href={ "style.css?" (*ASSETS_DIGEST) };
                script defer src={ "script.js?" (*ASSETS_DIGEST) } {}
            }
            body {
                a.skip href="#main" { (cx.t("Skip to content", "跳到正文")) }
                header.top {
                    a.brand href="./" { img src="icon.svg" alt="" width="20" height="20"; "raftconf" }
                    nav aria-label=(cx.t("Sections", "主导航")) {
                        @for (item, path, name, _) in sections.into_iter().filter(|(.., is_shown)| *is_shown && !cx.must_log_in()) {
                            a href=(path) aria-current=[(item == *section).then_some("page")] { (name) }
                        }
                    }
                    (user_menu(cx, is_get))
                }
                div #banner data-live role="status" { (banner(cx)) }
                div #offline .banner role="status" hidden {
                    (cx.t("This node does not answer. What you see may be out of date.", "本节点无响应，页面内容可能已过时。"))
                }
                main #main {
                    (confirmation(cx))
                    (body)
                }
            }
        }
    }
}

/// The preference buttons and the user's menu. The response to a POST has no URL to return to, so it offers
/// no preferences.
fn user_menu(cx: &RequestContext, is_get: bool) -> Markup {
    let (next_theme, theme) = match cx.theme {
        "auto" => ("light", cx.t("Theme: auto", "主题：自动")),
        "light" => ("dark", cx.t("Theme: light", "主题：浅色")),
        _ => ("auto", cx.t("Theme: dark", "主题：深色")),
    };
    html! {
        div.personal {
            @if is_get {
                (post_form(cx, "preferences", html! {
                    (hidden("next", &cx.current_url))
                    button.quiet name="theme" value=(next_theme) { (theme) }
                    button.quiet name="language" value=(cx.t("zh", "en")) lang=(cx.t("zh-CN", "en")) { (cx.t("中文", "English")) }
                }))
            }
            @if let Some(user) = cx.may.user() {
                a.user href="password" title=(cx.t("Change your password", "修改密码")) { (user) }
                (post_form(cx, "logout", html! { button.quiet { (cx.t("Log out", "退出")) } }))
            } @else if cx.services.accounts.has_accounts() && !cx.must_log_in() {
                a.user href=(LOGIN) { (cx.t("Log in", "登录")) }
            }
        }
    }
}

fn banner(cx: &RequestContext) -> Markup {
    let text = match cx.services.cluster.check_ready() {
        Err(Unavailable::Fenced(_)) => cx.t(
            "This node is shut out of its cluster, and serves no one. Use another node.",
            "本节点已被排除在集群之外，不再提供服务。请使用其他节点。",
        ),
        Err(Unavailable::Behind) => cx.t("This node is catching up with its cluster. Use another node meanwhile.", "本节点正在追赶集群进度，请暂时使用其他节点。"),
        _ if cx.services.cluster.status().leader.is_none() => cx.t(
            "This node has no quorum. Configs cannot be shown or changed here until it reaches a majority of its cluster.",
            "本节点未达到多数派。在与集群多数节点恢复联系之前，无法在此查看或修改配置。",
        ),
        _ => return html! {},
    };
    html! { div.banner { (text) } }
}

fn confirmation(cx: &RequestContext) -> Markup {
    let query = cx
        .current_url
        .split_once('?')
        .and_then(|(_, query)| serde_urlencoded::from_str::<DoneQuery>(query).ok());
    let text = match query.as_ref().map(|outcome| outcome.done.as_str()) {
        Some("published") => cx.t("Published.", "已发布。"),
        Some("removed") => {
            cx.t("Deleted. You can restore any version below.", "已删除。可在下方恢复任一版本。")
        }
        Some("rolled-back") => cx.t("Rolled back.", "已回滚。"),
        Some("started") => cx.t("The canary has started.", "灰度已开始。"),
        Some("widened") => cx.t("The canary is widened.", "灰度范围已扩大。"),
        Some("promoted") => cx.t("The canary is now the content for all clients.", "灰度内容已全量发布。"),
        Some("aborted") => cx.t("The canary has ended.", "灰度已终止。"),
        Some("saved") => cx.t("Saved.", "已保存。"),
        _ => return html! {},
    };
    let cut_off = query.map(|outcome| outcome.cut_off).filter(|count| *count > 0);
    html! {
        div.notice.good role="status" data-done { (text) }
        @if let Some(clients) = cut_off.map(|count| cx.language.count(count, ["connected client", "connected clients", "个已连接的客户端"])) {
            div.notice.warm role="alert" data-done {
                (cx.t(format!("This cuts off {clients}. They keep what they have and hear of no change."), format!("{clients}因此被拒绝。它们保留现有内容，不再收到变更。")))
            }
        }
    }
}
