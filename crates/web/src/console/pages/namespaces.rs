use maud::html;
use model::ApplyError;
use model::config::{Namespace, NamespaceEdit, NamespaceId, QuotaPatch};
use serde::{Deserialize, Serialize};
use service::{NamespaceStatus, ServiceError};

use crate::console::frame::{Section, done, page};
use crate::console::parts::{ask_first, field, hidden, link, number, post_form, table};
use crate::console::visit::{Asked, Sent, Visit};
use crate::console::{Answer, Trouble, line_ends};

const LIST: &str = "namespaces";
const ONE: &str = "namespace";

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
    /// The [`Settings`] that the form began with, as JSON.
    shown: Option<String>,
    confirmed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Settings {
    name: String,
    description: String,
    validation: bool,
    max_configs: u64,
    max_bytes: u64,
}

impl From<NamespaceStatus> for Settings {
    fn from(NamespaceStatus { namespace, quota, is_validated, .. }: NamespaceStatus) -> Self {
        Self {
            name: line_ends::in_one_line(&namespace.name),
            description: line_ends::in_one_line(&namespace.description),
            validation: is_validated,
            max_configs: quota.configs_max,
            max_bytes: quota.content_bytes_max,
        }
    }
}

pub async fn list(v: Visit) -> Answer {
    let (title, all) = (v.t("Namespaces", "命名空间"), v.services.namespaces.namespaces(&v.caller).await?);
    let (all, implicit): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| one.is_created);
    let configs = |id: &NamespaceId| link("./", &[("namespace", id.as_str())]);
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
            @for NamespaceStatus { id, namespace, quota, is_validated, .. } in &all {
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
                    td { code { (choice.id) } }
                    td.number { (choice.quota.configs) }
                    td colspan="2" {}
                    td.number { @if v.may.administer() { a.button href=(link(ONE, &[("id", choice.id.as_str())])) { (v.t("Create", "创建")) } } }
                }
            }
        }))
    };
    Ok(page(Section::Namespaces, title, body))
}

pub async fn open(Asked(v, form): Asked<Form>) -> Answer {
    v.offer(v.may.administer())?;
    let shown = if form.exists {
        stored(&v, &NamespaceId::new(&form.id)?).await?.into()
    } else {
        Settings::default()
    };
    let title = if form.exists { &form.id } else { v.t("New namespace", "新建命名空间") };
    let is_default = form.id == NamespaceId::DEFAULT;
    let bound = |name, most: u64| html! { input type="number" name=(name) value=[(most > 0).then_some(most)] min="0" placeholder=(v.t("No limit", "不限")); };
    let body = html! {
        div.narrow {
            div.heading {
                h1 { (title) }
                @if form.exists && !is_default {
                    (post_form(&v, "remove-namespace", html! { (hidden("id", &form.id)) button.wary { (v.t("Delete", "删除")) } }))
                }
            }
            div.card.padded { (post_form(&v, ONE, html! {
                (hidden("exists", form.exists))
                (hidden("shown", serde_json::json!(shown)))
                (field("ID", html! { input name="id" value=(form.id) required readonly[form.exists] autofocus[!form.exists] placeholder="staging" spellcheck="false"; }))
                @if !is_default {
                    (field(v.t("Name", "名称"), html! { input name="name" value=(shown.name) placeholder=(v.t("By default, the ID", "默认与 ID 相同")); }))
                    (field(v.t("Description", "描述"), html! { input name="description" value=(shown.description); }))
                }
                div.filters {
                    (field(v.t("Most configs", "配置数上限"), bound("max_configs", shown.max_configs)))
                    (field(v.t("Most bytes in each", "单个配置字节数上限"), bound("max_bytes", shown.max_bytes)))
                }
                label.check {
                    input type="checkbox" name="validation" value="true" checked[shown.validation];
                    (v.t("Also check the syntax of what SDKs and Nacos tools publish", "对 SDK 和 Nacos 工具发布的内容也检查语法"))
                }
                div.actions { button.primary { (v.t("Save", "保存")) } a.button href=(LIST) { (v.t("Cancel", "取消")) } }
            })) }
        }
    };
    Ok(page(Section::Namespaces, title, body))
}

/// Writes only what was changed in the form, so that what others have set meanwhile stays.
pub async fn save(Sent(v, form): Sent<Form>) -> Answer {
    let (id, (services, caller)) = (NamespaceId::new(form.id.trim())?, (&v.services, &v.caller));
    let shown = form.shown.as_deref().map(serde_json::from_str::<Settings>).transpose();
    let shown = shown.map_err(Trouble::malformed)?.unwrap_or_default();
    let patch = QuotaPatch {
        configs_max: changed(number(&form.max_configs)?.unwrap_or(0), shown.max_configs),
        content_bytes_max: changed(number(&form.max_bytes)?.unwrap_or(0), shown.max_bytes),
    };
    let name = Some(form.name.trim()).filter(|name| !name.is_empty()).unwrap_or(id.as_str()).to_owned();
    if form.exists {
        let now = stored(&v, &id).await?.namespace;
        let wanted = Namespace {
            name: changed(name, shown.name).unwrap_or_else(|| now.name.clone()),
            description: changed(form.description, shown.description)
                .unwrap_or_else(|| now.description.clone()),
        };
        if wanted != now {
            services.namespaces.edit_namespace(caller, id.clone(), NamespaceEdit::Rename(wanted)).await?;
        }
    } else {
        let new = Namespace { name, description: form.description };
        services.namespaces.edit_namespace(caller, id.clone(), NamespaceEdit::Create(new)).await?;
    }
    if patch.configs_max.or(patch.content_bytes_max).is_some() {
        services.namespaces.set_quota(caller, id.clone(), patch).await?;
    }
    if form.validation != shown.validation {
        services.namespaces.set_validation(caller, id, form.validation).await?;
    }
    Ok(done(LIST, &[], "saved"))
}

fn changed<T: PartialEq>(typed: T, shown: T) -> Option<T> {
    (typed != shown).then_some(typed)
}

pub async fn remove(Sent(v, form): Sent<Form>) -> Answer {
    let id = NamespaceId::new(&form.id)?;
    if form.confirmed {
        v.services.namespaces.remove_namespace(&v.caller, id).await?;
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
    v.services
        .namespaces
        .namespace(&v.caller, id.clone())
        .await?
        .ok_or_else(|| ApplyError::NoSuchNamespace(id.clone()).into())
}
