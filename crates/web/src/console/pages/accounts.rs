//! Users, their roles and passwords, and the grants of those roles.

use std::convert::Infallible;

use itertools::Itertools;
use maud::{Markup, html};
use model::FailureKind;
use model::auth::{ADMIN, AccountEdit, Grant, Rights};
use model::config::Page;
use serde::Deserialize;
use service::{AccountList, AccountsChange};

use crate::console::frame::{Section, done, page};
use crate::console::parts::{ask_first, empty, field, hidden, link, pager, post_form, table};
use crate::console::visit::{Asked, Sent, Visit};
use crate::console::{Answer, Trouble, parts};

const HERE: &str = "accounts";
const PASSWORD: &str = "password";
const SUGGESTIONS_MAX: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    /// Whether it lists the grants, and not the users.
    grants: bool,
    page: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    what: String,
    user: String,
    password: String,
    again: String,
    role: String,
    resource: String,
    rights: String,
    confirmed: bool,
}

pub async fn list(Asked(v, view): Asked<View>) -> Answer {
    let title = v.t("Access", "权限");
    if !v.services.accounts.has_accounts() {
        return Ok(page(
            Section::Accounts,
            title,
            empty(
                v.t("Auth is off", "鉴权未开启"),
                html! {
                    p { (v.t("Whoever reaches this node may do anything. To have users and grants, start the nodes with", "任何能访问本节点的人都可以执行所有操作。如需用户和授权，请在启动节点时设置")) }
                    p { code { "RAFTCONF_ADMIN_PASSWORD" } }
                },
            ),
        ));
    }
    let account_list = v.services.accounts.list_accounts(&v.caller).await?;
    let roles = account_list
        .bindings
        .iter()
        .filter(|(_, user)| user != ADMIN)
        .map(|(role, _)| role)
        .dedup()
        .take(SUGGESTIONS_MAX);
    let body = html! {
        div.heading { div { h1 { (title) } p.muted { (v.t("A user has roles, and a role has grants on configs.", "用户拥有角色，角色拥有对配置的授权。")) } } }
        nav.tabs aria-label=(title) {
            a href=(HERE) aria-current=[(!view.grants).then_some("page")] { (v.t("Users and roles", "用户与角色")) }
            a href=(link(HERE, &[("grants", "true")])) aria-current=[view.grants.then_some("page")] { (v.t("Grants", "授权")) }
        }
        datalist #roles { @for role in roles { option value=(role) {} } }
        @if view.grants { (grants(&v, cut(&account_list.grants, view.page))) } @else { (users(&v, &account_list, cut(&account_list.users, view.page))) }
    };
    Ok(page(Section::Accounts, title, body))
}

pub async fn change(Sent(v, form): Sent<Form>) -> Answer {
    let (user, role) = (form.user.trim().to_owned(), form.role.trim().to_owned());
    let grant = || Grant::parse(form.resource.trim(), &form.rights);
    let (edit, question) = match form.what.as_str() {
        "create" => {
            v.services.accounts.create_user(&v.caller, user, &form.password).await?;
            return Ok(done(HERE, &[], "saved"));
        }
        "bind" => (AccountEdit::Bind { role, user }, None),
        "grant" => (AccountEdit::Grant { role, grant: grant()? }, None),
        "remove" => (
            AccountEdit::RemoveUser { user },
            Some(v.t(["Delete this user?", "Delete"], ["删除此用户？", "删除"])),
        ),
        "unbind" => (
            AccountEdit::Unbind { role, user },
            Some(v.t(["Take this role from the user?", "Take it"], ["收回该用户的此角色？", "收回"])),
        ),
        "revoke" => (
            AccountEdit::Revoke { role, grant: grant()? },
            Some(v.t(["Revoke this grant?", "Revoke"], ["撤销此授权？", "撤销"])),
        ),
        other => return Err(Trouble::malformed(other)),
    };
    let tab = [("grants", if form.resource.is_empty() { "" } else { "true" })];
    if let Some(words) = question.filter(|_| !form.confirmed) {
        let named = [
            ("user", &form.user),
            ("role", &form.role),
            ("resource", &form.resource),
            ("rights", &form.rights),
        ];
        let consequence = html! {
            p { @for (_, value) in named.iter().filter(|(_, value)| !value.is_empty()) { code { (value) } " " } }
            p { (v.t("It holds at once, also for applications that are running.", "立即生效，正在运行的应用也会受到影响。")) }
        };
        let fields =
            html! { (hidden("what", &form.what)) @for (name, value) in named { (hidden(name, value)) } };
        return Ok(ask_first(&v, words, consequence, fields, &link(HERE, &tab)));
    }
    let change = v.services.accounts.edit_accounts(&v.caller, edit).await?;
    Ok(done(HERE, &[tab[0], ("cut_off", &count_cut_off(&v, Some(change)).await)], "saved"))
}

pub async fn ask_password(Asked(v, form): Asked<Form>) -> Answer {
    let user = Some(form.user.as_str()).filter(|user| !user.is_empty()).or(v.may.user()).unwrap_or_default();
    v.offer(v.may.manage_accounts() || v.may.user() == Some(user))?;
    let title = v.t(format!("New password for {user}"), format!("修改 {user} 的密码"));
    let input = |name| html! { input type="password" name=(name) required autocomplete="new-password"; };
    let body = html! {
        div.card.dialog {
            h1 { (title) }
            p { (v.t("This ends the user's sessions, and applications that log in with the old password are shut out.", "该用户的所有会话将失效，仍使用旧密码的应用将无法访问。")) }
            (post_form(&v, PASSWORD, html! {
                (hidden("user", user))
                (field(v.t("New password", "新密码"), input("password")))
                (field(v.t("Once more", "再次输入"), input("again")))
                div.actions { button.primary { (v.t("Set the password", "修改密码")) } a.button href="./" { (v.t("Cancel", "取消")) } }
            }))
        }
    };
    Ok(page(Section::None, title, body))
}

pub async fn set_password(Sent(v, form): Sent<Form>) -> Answer {
    if form.password != form.again {
        return Err(Trouble::new(FailureKind::Invalid, "the two passwords differ; type them again"));
    }
    let is_own = v.may.user() == Some(&form.user);
    let change = v.services.accounts.set_password(&v.caller, form.user, &form.password).await?;
    let next = if is_own && change.is_some() {
        "login"
    } else if is_own {
        "./"
    } else {
        HERE
    };
    Ok(done(next, &[("cut_off", &count_cut_off(&v, change).await)], "saved"))
}

/// It is empty if no client is, so that the link leaves it out.
async fn count_cut_off(v: &Visit, change: Option<AccountsChange>) -> String {
    let count = match change {
        Some(change) => v.services.accounts.count_cut_off(change).await.count,
        None => 0,
    };
    if count > 0 { count.to_string() } else { String::new() }
}

fn cut<T>(all: &[T], number: Option<usize>) -> Page<&T> {
    let Ok(page) = parts::paging(number).cut(all.iter().map(Ok::<_, Infallible>), Ok::<_, Infallible>);
    page
}

fn form(v: &Visit, what: &str, inside: Markup) -> Markup {
    post_form(v, HERE, html! { (hidden("what", what)) (inside) })
}

fn users(v: &Visit, account_list: &AccountList, page: Page<&String>) -> Markup {
    let shown = account_list.bindings.iter().filter(|(_, user)| page.items.binary_search(&user).is_ok());
    let mut roles = shown.map(|(role, user)| (user, role)).into_group_map();
    html! {
        (form(v, "create", html! { div.filters {
            (field(v.t("New user", "新用户"), html! { input name="user" required autocomplete="off" spellcheck="false"; }))
            (field(v.t("Password", "密码"), html! { input type="password" name="password" required autocomplete="new-password"; }))
            button.primary { (v.t("Create user", "创建用户")) }
        } }))
        (table(&v.t(["User", "Roles", ""], ["用户", "角色", ""]), html! { @for &user in &page.items { tr {
            td { strong { (user) } }
            td.main { div.actions {
                @if user == ADMIN { span.badge.accent { (v.t("admin", "管理员")) } } @else {
                    @for role in roles.remove(user).unwrap_or_default() {
                        (form(v, "unbind", html! {
                            (hidden("user", user)) (hidden("role", role))
                            button.chip aria-label=(v.t(format!("Take {role} from {user}"), format!("收回 {user} 的角色 {role}"))) { (role) " ×" }
                        }))
                    }
                    (form(v, "bind", html! {
                        (hidden("user", user))
                        input name="role" list="roles" required autocomplete="off" placeholder=(v.t("Role", "角色")) aria-label=(v.t(format!("A role for {user}"), format!("为 {user} 添加角色")));
                        " " button { (v.t("Add", "添加")) }
                    }))
                }
            } }
            td { div.actions.end {
                a.button href=(link(PASSWORD, &[("user", user)])) { (v.t("Password", "修改密码")) }
                @if user != ADMIN { (form(v, "remove", html! { (hidden("user", user)) button.wary { (v.t("Delete", "删除")) } })) }
            } }
        } } }))
        (pager(v, &page, ["user", "users", "个用户"], HERE, &[]))
    }
}

fn grants(v: &Visit, page: Page<&(String, Grant)>) -> Markup {
    let in_words = |rights| match rights {
        Rights::Read => v.t("Read", "只读"),
        Rights::Write => v.t("Write", "只写"),
        Rights::Both => v.t("Read and write", "读写"),
    };
    html! {
        (form(v, "grant", html! { div.filters {
            (field(v.t("Role", "角色"), html! { input name="role" list="roles" required autocomplete="off"; }))
            (field(v.t("Resource", "资源"), html! { input name="resource" required spellcheck="false" placeholder="prod:*:*" aria-describedby="forms"; }))
            (field(v.t("Rights", "权限"), html! {
                select name="rights" { @for rights in [Rights::Read, Rights::Both, Rights::Write] { option value=(rights.name()) { (in_words(rights)) } } }
            }))
            button.primary { (v.t("Grant", "授权")) }
        } }))
        p.muted #forms {
            code { "prod:*:*" } (v.t(" is a namespace, ", " 表示命名空间，")) code { "prod:SHOP:*" } (v.t(" a group, and ", " 表示分组，"))
            code { "prod:SHOP:config/db.*" } (v.t(" some of its configs.", " 表示其中的部分配置。"))
        }
        @if page.total == 0 {
            (empty(v.t("No grants yet", "还没有授权"), html! { p { (v.t("Give a role to a user, and then grant that role a right above.", "先为用户添加角色，再在上方为该角色授权。")) } }))
        } @else {
            (table(&v.t(["Role", "Resource", "Rights", ""], ["角色", "资源", "权限", ""]), html! { @for (role, grant) in &page.items { tr {
                td { (role) }
                td.main { code { (grant.resource) } }
                td { (in_words(grant.rights)) }
                td.number { (form(v, "revoke", html! {
                    (hidden("role", role)) (hidden("resource", &grant.resource)) (hidden("rights", grant.rights.name()))
                    button.wary { (v.t("Revoke", "撤销")) }
                })) }
            } } }))
            (pager(v, &page, ["grant", "grants", "条授权"], HERE, &[("grants", "true")]))
        }
    }
}
