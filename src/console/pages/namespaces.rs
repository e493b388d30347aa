use maud::html;
use serde::Deserialize;

use crate::console::Answer;
use crate::console::frame::{Section, done, page};
use crate::console::parts::{ask_first, field, hidden, link, number, post_form, table};
use crate::console::visit::{Asked, Sent, Visit};
use crate::domain::{Namespace, NamespaceEdit, NamespaceId, QuotaPatch, Refusal};
use crate::service::{NamespaceStatus, ServiceError};

const LIST: &str = "/console/namespaces";
const ONE: &str = "/console/namespace";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    id: String,
    /// Whether it has been created.
    exists: bool,
    name: String,
    description: String,
    validation: bool,
    max_configs: String,
    max_bytes: String,
    confirmed: bool,
}

pub async fn list(v: Visit) -> Answer {
    let (title, all) = (v.t("Namespaces", "命名空间"), v.service.namespaces(&v.caller).await?);
    let mut implicit = v.service.namespace_choices(&v.caller).await?;
    implicit.retain(|choice| choice.name.is_none());
    let configs = |id: &NamespaceId| link("/", &[("namespace", id.as_str())]);
    let headings = v.t(
        ["Name", "ID", "#Configs", "#Quota", "Syntax check for SDKs", ""],
        ["名称", "ID", "#配置数", "#配额", "SDK 语法检查", ""],
    );
    let body = html! {
        div.heading {
            div { h1 { (title) } p.muted { (v.t("They keep environments or teams apart. Applications name one by its ID.", "用于隔离环境或团队。应用通过 ID 指定命名空间。")) } }
            @if v.may.administer() { a.button.primary href=(ONE) { (v.t("New namespace", "新建命名空间")) } }
        }
        (table(&headings, html! {
            @for NamespaceStatus { id, namespace, quota, is_validated } in &all {
                tr {
                    td.main { a href=(configs(id)) { (namespace.name) } " " span.aside { (namespace.description) } }
                    td { code { (id) } }
                    td.number { (quota.configs) }
                    td.number { @if quota.configs_max > 0 { (quota.configs_max) } @else { span.muted { "—" } } }
                    td { @if *is_validated { span.badge.good { (v.t("on", "开启")) } } @else { span.muted { (v.t("off", "关闭")) } } }
                    td.number { @if v.may.administer() { a.button href=(link(ONE, &[("id", id.as_str()), ("exists", "true")])) { (v.t("Settings", "设置")) } } }
                }
            }
            @for choice in &implicit {
                tr {
                    td.main { a href=(configs(&choice.id)) { (choice.id) } " " span.aside { (v.t("It has configs, and is not created", "含有配置，但尚未创建")) } }
                    td colspan="4" { code { (choice.id) } }
                    td.number { @if v.may.administer() { a.button href=(link(ONE, &[("id", choice.id.as_str())])) { (v.t("Create", "创建")) } } }
                }
            }
        }))
    };
    Ok(page(Section::Namespaces, title, body))
}

pub async fn open(Asked(v, mut form): Asked<Form>) -> Answer {
    v.offer(v.may.administer())?;
    if form.exists {
        let NamespaceStatus { namespace, quota, is_validated, .. } =
            stored(&v, &NamespaceId::new(&form.id)?).await?;
        let bound = |most: u64| if most > 0 { most.to_string() } else { String::new() };
        (form.name, form.description, form.validation) =
            (namespace.name, namespace.description, is_validated);
        (form.max_configs, form.max_bytes) = (bound(quota.configs_max), bound(quota.content_bytes_max));
    }
    let title = if form.exists { &form.id } else { v.t("New namespace", "新建命名空间") };
    let is_default = form.id == NamespaceId::DEFAULT;
    let bound = |name, value: &str| html! { input type="number" name=(name) value=(value) min="0" placeholder=(v.t("No limit", "不限")); };
    let body = html! {
        div.narrow {
            div.heading {
                h1 { (title) }
                @if form.exists && !is_default {
                    (post_form(&v, "/console/namespace/remove", html! { (hidden("id", &form.id)) button.wary { (v.t("Delete", "删除")) } }))
                }
            }
            div.card.padded { (post_form(&v, ONE, html! {
                (hidden("exists", form.exists))
                (field("ID", html! { input name="id" value=(form.id) required readonly[form.exists] autofocus[!form.exists] placeholder="staging" spellcheck="false"; }))
                @if !is_default {
                    (field(v.t("Name", "名称"), html! { input name="name" value=(form.name) placeholder=(v.t("By default, the ID", "默认与 ID 相同")); }))
                    (field(v.t("Description", "描述"), html! { input name="description" value=(form.description); }))
                }
                div.filters {
                    (field(v.t("Most configs", "配置数上限"), bound("max_configs", &form.max_configs)))
                    (field(v.t("Most bytes in each", "单个配置字节数上限"), bound("max_bytes", &form.max_bytes)))
                }
                label.check {
                    input type="checkbox" name="validation" value="true" checked[form.validation];
                    (v.t("Also check the syntax of what SDKs and Nacos tools publish", "对 SDK 和 Nacos 工具发布的内容也检查语法"))
                }
                div.actions { button.primary { (v.t("Save", "保存")) } a.button href=(LIST) { (v.t("Cancel", "取消")) } }
            })) }
        }
    };
    Ok(page(Section::Namespaces, title, body))
}

pub async fn save(Sent(v, form): Sent<Form>) -> Answer {
    let (id, (service, caller)) = (NamespaceId::new(form.id.trim())?, (&v.service, &v.caller));
    let bounds = (number(&form.max_configs)?.unwrap_or(0), number(&form.max_bytes)?.unwrap_or(0));
    let name = Some(form.name.trim()).filter(|name| !name.is_empty()).unwrap_or(id.as_str());
    let wanted = Namespace { name: name.into(), description: form.description };
    if !form.exists {
        service.edit_namespace(caller, id.clone(), NamespaceEdit::Create(wanted.clone())).await?;
    }
    let NamespaceStatus { namespace, quota, is_validated, .. } = stored(&v, &id).await?;
    if namespace != wanted {
        service.edit_namespace(caller, id.clone(), NamespaceEdit::Rename(wanted)).await?;
    }
    // One that had configs before it was created may have settings too, which a form that did not show them keeps.
    if bounds != (quota.configs_max, quota.content_bytes_max) && (form.exists || bounds != (0, 0)) {
        let patch = QuotaPatch { configs_max: Some(bounds.0), content_bytes_max: Some(bounds.1) };
        service.set_quota(caller, id.clone(), patch).await?;
    }
    if form.validation != is_validated && (form.exists || form.validation) {
        service.set_validation(caller, id, form.validation).await?;
    }
    Ok(done(LIST, &[], "saved"))
}

pub async fn remove(Sent(v, form): Sent<Form>) -> Answer {
    let id = NamespaceId::new(&form.id)?;
    if form.confirmed {
        v.service.edit_namespace(&v.caller, id, NamespaceEdit::Remove).await?;
        return Ok(done(LIST, &[], "saved"));
    }
    let configs = v.language.count(stored(&v, &id).await?.quota.configs, ["config", "configs", "个配置"]);
    let consequence = html! {
        p { code { (id) } }
        p { (v.t(format!("As in Nacos, this deletes only its name. It has {configs}, and clients still get those."), format!("与 Nacos 一样，这只会删除其名称。其中的 {configs}会保留，客户端仍可获取。"))) }
    };
    Ok(ask_first(
        &v,
        v.t(["Delete this namespace?", "Delete"], ["删除此命名空间？", "删除"]),
        consequence,
        hidden("id", &id),
        LIST,
    ))
}

async fn stored(v: &Visit, id: &NamespaceId) -> Result<NamespaceStatus, ServiceError> {
    v.service
        .namespace(&v.caller, id.clone())
        .await?
        .ok_or_else(|| Refusal::NoSuchNamespace(id.clone()).into())
}
