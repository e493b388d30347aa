//! Logging in and out, and the visitor's preferences.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use model::auth::{Caller, Credentials, Denied, Login};
use serde::Deserialize;
use service::ServiceError;

use super::Nothing;
use crate::console::Trouble;
use crate::console::cookies::Name;
use crate::console::frame::{Section, page};
use crate::console::language::Language;
use crate::console::parts::{field, hidden, post_form};
use crate::console::visit::{Asked, Sent, THEMES, Visit};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    user: String,
    password: String,
    language: String,
    theme: String,
    /// Where to go on to.
    next: String,
}

pub async fn ask(Asked(v, form): Asked<Form>) -> Response {
    if v.may.user().is_some() || !(v.services.accounts.has_accounts() || v.must_log_in()) {
        return form.onward().into_response();
    }
    login_page(&v, &form, html! {})
}

pub async fn log_in(Sent(v, form): Sent<Form>) -> Response {
    let login = Login { user: form.user.trim().into(), password: form.password.clone() };
    let caller = Caller { credentials: Credentials::Password(Arc::new(login)), ..v.caller.clone() };
    match v.services.accounts.log_in(&caller).await {
        Ok(session) => (v.set_cookie(Name::Session, &session.token), form.onward()).into_response(),
        Err(error) => {
            let is_wrong = matches!(error, ServiceError::Denied(Denied::WrongPassword));
            let trouble = Trouble::from(error);
            let notice = match is_wrong {
                true => {
                    html! { div.notice.bad role="alert" { (v.t("The user name or the password is wrong.", "用户名或密码错误。")) } }
                }
                false => trouble.notice(v.language),
            };
            (trouble.status(), login_page(&v, &form, notice)).into_response()
        }
    }
}

pub async fn log_out(Sent(v, Nothing {}): Sent<Nothing>) -> Response {
    // The cookie goes even if its token cannot be ended now, as someone else may use this browser next.
    let ended = v.services.accounts.log_out(&v.caller).await.map_err(|error| {
        let cause = format!(
            "this browser is logged out, but a copy of its token would work until that expires or you change your password: {error}"
        );
        Trouble::new(error.kind(), cause)
    });
    (v.set_cookie(Name::Session, ""), ended.map(|()| Redirect::to("./"))).into_response()
}

pub async fn prefer(Sent(v, form): Sent<Form>) -> Response {
    let cookie = match Language::among(&form.language) {
        Some(language) => v.set_cookie(Name::Language, language.tag()),
        None => v.set_cookie(
            Name::Theme,
            THEMES.into_iter().find(|theme| *theme == form.theme).unwrap_or_default(),
        ),
    };
    (cookie, form.onward()).into_response()
}

fn login_page(v: &Visit, form: &Form, notice: Markup) -> Response {
    let title = v.t("Log in", "登录");
    let body = html! {
        div.card.dialog.login {
            h1 { (title) }
            (notice)
            (post_form(v, "login", html! {
                (hidden("next", &form.next))
                (field(v.t("User name", "用户名"), html! { input name="user" value=(form.user) required autofocus[form.user.is_empty()] autocomplete="username" autocapitalize="off" spellcheck="false"; }))
                (field(v.t("Password", "密码"), html! { input type="password" name="password" required autofocus[!form.user.is_empty()] autocomplete="current-password"; }))
                div.actions { button.primary { (title) } }
            }))
        }
    };
    page(Section::None, title, body)
}

impl Form {
    /// Only to a page of ours, so that no link can use the login to lead elsewhere.
    fn onward(&self) -> Redirect {
        let page = self.next.split('?').next().unwrap_or_default();
        let is_ours = (page == "./"
            || (!page.is_empty() && page.bytes().all(|c| c.is_ascii_lowercase() || c == b'-')))
            && self.next.bytes().all(|byte| byte.is_ascii_graphic());
        Redirect::to(if is_ours { &self.next } else { "./" })
    }
}
