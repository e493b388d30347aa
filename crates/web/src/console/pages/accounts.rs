//! Users, their roles and passwords, and the grants of those roles.

use std::convert::Infallible;

use itertools::Itertools;
use maud::{Markup, html};
use model::FailureKind;
use model::auth::{ADMIN, AccountEdit, Grant, Rights};
use model::config::Page;
use serde::Deserialize;
use service::{AccountList, AccountsChange};

use crate::console::context::{CsrfForm, PageQuery, RequestContext};
use crate::console::error::{PageError, PageResult};
use crate::console::links::{link, redirect_done};
use crate::console::page::{Section, page};
use crate::console::parts;
use crate::console::parts::{confirm_page, empty, field, hidden, pager, post_form, table};

const ACCOUNTS: &str = "accounts";
const PASSWORD: &str = "password";
const SUGGESTIONS_MAX: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ListQuery {
    /// Whether to list the grants instead of the users.
    grants: bool,
    page: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AccountForm {
    what: String,
    user: String,
    password: String,
    again: String,
    role: String,
    resource: String,
    rights: String,
    confirmed: bool,
}

pub async fn list(PageQuery(cx, query): PageQuery<ListQuery>) -> PageResult {
    let title = cx.t("Access", "权限");
    if !cx.services.accounts.has_accounts() {
        return Ok(page(
            Section::Accounts,
            title,
            empty(
                cx.t("Auth is off", "鉴权未开启"),
                html! {
                    p { (cx.t("Whoever reaches this node may do anything. To have users and grants, start the nodes with", "任何能访问本节点的人都可以执行所有操作。如需用户和授权，请在启动节点时设置")) }
                    p { code { "RAFTCONF_ADMIN_PASSWORD" } }
                },
            ),
        ));
    }
    let account_list = cx.services.accounts.list_accounts(&cx.caller).await?;
    let roles = account_list
        .bindings
        .iter()
        .filter(|(_, user)| user != ADMIN)
        .map(|(role, _)| role)
        .dedup()
        .take(SUGGESTIONS_MAX);
    let body = html! {
        div.heading { div { h1 { (title) } p.muted { (cx.t("A user has roles, and a role has grants on configs.", "用户拥有角色，角色拥有对配置的授权。")) } } }
        nav.tabs aria-label=(title) {
            a href=(ACCOUNTS) aria-current=[(!query.grants).then_some("page")] { (cx.t("Users and roles", "用户与角色")) }
            a href=(link(ACCOUNTS, &[("grants", "true")])) aria-current=[query.grants.then_some("page")] { (cx.t("Grants", "授权")) }
        }
        datalist #roles { @for role in roles { option value=(role) {} } }
        @if query.grants { (grants(&cx, paginate(&account_list.grants, query.page))) } @else { (users(&cx, &account_list, paginate(&account_list.users, query.page))) }
    };
    Ok(page(Section::Accounts, title, body))
}

pub async fn change(CsrfForm(cx, form): CsrfForm<AccountForm>) -> PageResult {
    let (user, role) = (form.user.trim().to_owned(), form.role.trim().to_owned());
    let grant = || Grant::parse(form.resource.trim(), &form.rights);
    let (edit, question) = match form.what.as_str() {
        "create" => {
            cx.services.accounts.create_user(&cx.caller, user, &form.password).await?;
            return Ok(redirect_done(ACCOUNTS, &[], "saved"));
        }
        "bind" => (AccountEdit::Bind { role, user }, None),
        "grant" => (AccountEdit::Grant { role, grant: grant()? }, None),
        "remove" => (
            AccountEdit::RemoveUser { user },
            Some(cx.t(["Delete this user?", "Delete"], ["删除此用户？", "删除"])),
        ),
        "unbind" => (
            AccountEdit::Unbind { role, user },
            Some(cx.t(["Take this role from the user?", "Take it"], ["收回该用户的此角色？", "收回"])),
        ),
        "revoke" => (
            AccountEdit::Revoke { role, grant: grant()? },
            Some(cx.t(["Revoke this grant?", "Revoke"], ["撤销此授权？", "撤销"])),
        ),
        other => return Err(PageError::malformed(other)),
    };
    let tab = [("grants", if form.resource.is_empty() { "" } else { "true" })];
    if let Some(labels) = question.filter(|_| !form.confirmed) {
        let named = [
            ("user", &form.user),
            ("role", &form.role),
            ("resource", &form.resource),
            ("rights", &form.rights),
        ];
        let consequence = html! {
            p { @for (_, value) in named.iter().filter(|(_, value)| !value.is_empty()) { code { (value) } " " } }
            p { (cx.t("It holds at once, also for applications that are running.", "立即生效，正在运行的应用也会受到影响。")) }
        };
        let fields =
            html! { (hidden("what", &form.what)) @for (name, value) in named { (hidden(name, value)) } };
        return Ok(confirm_page(&cx, labels, consequence, fields, &link(ACCOUNTS, &tab)));
    }
    let change = cx.services.accounts.edit_accounts(&cx.caller, edit).await?;
    Ok(redirect_done(ACCOUNTS, &[tab[0], ("cut_off", &count_cut_off(&cx, Some(change)).await)], "saved"))
}

pub async fn password_form(PageQuery(cx, form): PageQuery<AccountForm>) -> PageResult {
    let user = Some(form.user.as_str()).filter(|user| !user.is_empty()).or(cx.may.user()).unwrap_or_default();
    cx.require(cx.may.manage_accounts() || cx.may.user() == Some(user))?;
    let title = cx.t(format!("New password for {user}"), format!("修改 {user} 的密码"));
    let input = |name| html! { input type="password" name=(name) required autocomplete="new-password"; };
    let body = html! {
        div.card.dialog {
            h1 { (title) }
            p { (cx.t("This ends the user's sessions, and applications that log in with the old password are shut out.", "该用户的所有会话将失效，仍使用旧密码的应用将无法访问。")) }
            (post_form(&cx, PASSWORD, html! {
                (hidden("user", user))
                (field(cx.t("New password", "新密码"), input("password")))
                (field(cx.t("Once more", "再次输入"), input("again")))
                div.actions { button.primary { (cx.t("Set the password", "修改密码")) } a.button href="./" { (cx.t("Cancel", "取消")) } }
            }))
        }
    };
    Ok(page(Section::None, title, body))
}

pub async fn set_password(CsrfForm(cx, form): CsrfForm<AccountForm>) -> PageResult {
    if form.password != form.again {
        return Err(PageError::new(FailureKind::Invalid, "the two passwords differ; type them again"));
    }
    let is_own = cx.may.user() == Some(&form.user);
    let change = cx.services.accounts.set_password(&cx.caller, form.user, &form.password).await?;
    let next = if is_own && change.is_some() {
        "login"
    } else if is_own {
        "./"
    } else {
        ACCOUNTS
    };
    Ok(redirect_done(next, &[("cut_off", &count_cut_off(&cx, change).await)], "saved"))
}

/// Returns how many clients the change cuts off. Zero is an empty string, so that the link omits it.
async fn count_cut_off(cx: &RequestContext, change: Option<AccountsChange>) -> String {
    let count = match change {
        Some(change) => cx.services.accounts.count_cut_off(change).await.count,
        None => 0,
    };
    if count > 0 { count.to_string() } else { String::new() }
}

fn paginate<T>(all: &[T], number: Option<usize>) -> Page<&T> {
    let Ok(page) = parts::paging(number).cut(all.iter().map(Ok::<_, Infallible>), Ok::<_, Infallible>);
    page
}

fn action_form(cx: &RequestContext, what: &str, inside: Markup) -> Markup {
    post_form(cx, ACCOUNTS, html! { (hidden("what", what)) (inside) })
}

fn users(cx: &RequestContext, account_list: &AccountList, page: Page<&String>) -> Markup {
    let shown = account_list.bindings.iter().filter(|(_, user)| page.items.binary_search(&user).is_ok());
    let mut roles = shown.map(|(role, user)| (user, role)).into_group_map();
    html! {
        (action_form(cx, "create", html! { div.filters {
            (field(cx.t("New user", "新用户"), html! { input name="user" required autocomplete="off" spellcheck="false"; }))
            (field(cx.t("Password", "密码"), html! { input type="password" name="password" required autocomplete="new-password"; }))
            button.primary { (cx.t("Create user", "创建用户")) }
        } }))
        (table(&cx.t(["User", "Roles", ""], ["用户", "角色", ""]), html! { @for &user in &page.items { tr {
            td { strong { (user) } }
            td.main { div.actions {
                @if user == ADMIN { span.badge.accent { (cx.t("admin", "管理员")) } } @else {
                    @for role in roles.remove(user).unwrap_or_default() {
                        (action_form(cx, "unbind", html! {
                            (hidden("user", user)) (hidden("role", role))
                            button.chip aria-label=(cx.t(format!("Take {role} from {user}"), format!("收回 {user} 的角色 {role}"))) { (role) " ×" }
                        }))
                    }
                    (action_form(cx, "bind", html! {
                        (hidden("user", user))
                        input name="role" list="roles" required autocomplete="off" placeholder=(cx.t("Role", "角色")) aria-label=(cx.t(format!("A role for {user}"), format!("为 {user} 添加角色")));
                        " " button { (cx.t("Add", "添加")) }
                    }))
                }
            } }
            td { div.actions.end {
                a.button href=(link(PASSWORD, &[("user", user)])) { (cx.t("Password", "修改密码")) }
                @if user != ADMIN { (action_form(cx, "remove", html! { (hidden("user", user)) button.wary { (cx.t("Delete", "删除")) } })) }
            } }
        } } }))
        (pager(cx, &page, ["user", "users", "个用户"], ACCOUNTS, &[]))
    }
}

fn grants(cx: &RequestContext, page: Page<&(String, Grant)>) -> Markup {
    let label = |rights| match rights {
        Rights::Read => cx.t("Read", "只读"),
        Rights::Write => cx.t("Write", "只写"),
        Rights::Both => cx.t("Read and write", "读写"),
    };
    html! {
        (action_form(cx, "grant", html! { div.filters {
            (field(cx.t("Role", "角色"), html! { input name="role" list="roles" required autocomplete="off"; }))
            (field(cx.t("Resource", "资源"), html! { input name="resource" required spellcheck="false" placeholder="prod:*:*" aria-describedby="forms"; }))
            (field(cx.t("Rights", "权限"), html! {
                select name="rights" { @for rights in [Rights::Read, Rights::Both, Rights::Write] { option value=(rights.name()) { (label(rights)) } } }
            }))
            button.primary { (cx.t("Grant", "授权")) }
        } }))
        p.muted #forms {
            code { "prod:*:*" } (cx.t(" is a namespace, ", " 表示命名空间，")) code { "prod:SHOP:*" } (cx.t(" a group, and ", " 表示分组，"))
            code { "prod:SHOP:config/db.*" } (cx.t(" some of its configs.", " 表示其中的部分配置。"))
        }
        @if page.total == 0 {
            (empty(cx.t("No grants yet", "还没有授权"), html! { p { (cx.t("Give a role to a user, and then grant that role a right above.", "先为用户添加角色，再在上方为该角色授权。")) } }))
        } @else {
            (table(&cx.t(["Role", "Resource", "Rights", ""], ["角色", "资源", "权限", ""]), html! { @for (role, grant) in &page.items { tr {
                td { (role) }
                td.main { code { (grant.resource) } }
                td { (label(grant.rights)) }
                td.number { (action_form(cx, "revoke", html! {
                    (hidden("role", role)) (hidden("resource", &grant.resource)) (hidden("rights", grant.rights.name()))
                    button.wary { (cx.t("Revoke", "撤销")) }
                })) }
            } } }))
            (pager(cx, &page, ["grant", "grants", "条授权"], ACCOUNTS, &[("grants", "true")]))
        }
    }
}
