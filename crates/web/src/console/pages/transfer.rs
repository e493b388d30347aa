//! Import and export.

use archive::{Layout, Unpacked};
use axum::Extension;
use axum::body::Bytes;
use axum::extract::Multipart;
use axum::extract::multipart::MultipartRejection;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base::blocking;
use gateway::ReadOnly;
use itertools::Itertools;
use maud::{Markup, html};
use model::config::{ConfigKey, Md5, NamespaceId, Paging};
use model::{FailureKind, Revision};
use service::{
    AtRevision, ConflictPolicy, ImportOptions, ImportPreview, ImportReport, PlannedAction, RolloutTarget,
    Selection, Validation,
};

use super::configs::{Search, rows};
use crate::console::frame::{Section, page};
use crate::console::parts::{
    Trimmings, difference_now, empty, field, hidden, link, link_to, message_field, namespace_select,
    other_changes, pager, table,
};
use crate::console::visit::{Asked, FIELD_BYTES_MAX, Visit};
use crate::console::{Answer, Trouble, parts};

const IMPORT: &str = "import";
const PARTS_MAX: usize = 16;

#[derive(Default)]
struct Upload {
    csrf: String,
    namespace: String,
    existing: String,
    message: String,
    unchecked: bool,
    confirmed: bool,
    /// The revision of the preview.
    previewed_at: Option<u64>,
    /// Its file and choices. Without the script, the form sends them anew.
    foreseen_for: Option<String>,
    file: Bytes,
}

pub async fn choose_export(Asked(v, search): Asked<Search>) -> Answer {
    let (title, (namespace, choices)) = (v.t("Export", "导出"), search.place(&v).await?);
    let found = v
        .services
        .releases
        .browse(&v.caller, search.filter(&namespace), parts::paging(search.page), false)
        .await?
        .found;
    let (query, noun) = (search.query(&namespace), ["config", "configs", "个配置"]);
    let body = html! {
        div.heading {
            div { h1 { (title) } p.muted { (v.t("A ZIP file that Nacos reads too. It holds no history and no canaries.", "导出的 ZIP 文件与 Nacos 兼容，不含历史和灰度内容。")) } }
            @if found.total > 0 {
                a.button.primary href=(link("export.zip", &query)) { (v.t("Download ", "下载 ")) (v.language.count(found.total as u64, noun)) }
            }
        }
        form.filters action="export" { (search.fields(&v, &namespace, &choices)) button { (v.t("Preview", "预览")) } }
        @if found.total == 0 {
            (empty(v.t("Nothing to export", "没有可导出的配置"), html! { p { (v.t("Choose another namespace, or search for less.", "请更换命名空间或放宽搜索条件。")) } }))
        } @else {
            (rows(&v, &found.items))
            (pager(&v, &found, noun, "export", &query))
        }
    };
    Ok(page(Section::Configs, title, body))
}

pub async fn export(Asked(v, search): Asked<Search>) -> Answer {
    let filter = search.filter(&NamespaceId::new(&search.namespace)?);
    let records = v.services.search.search(&v.caller, Selection::Matching(filter), Paging::ALL).await?.items;
    let zip = blocking::long(move || archive::pack(Layout::V2, records)).await;
    let name = jiff::Timestamp::now().strftime("attachment; filename=raftconf-%Y%m%d-%H%M%S.zip").to_string();
    let headers = [(header::CONTENT_TYPE, "application/zip".into()), (header::CONTENT_DISPOSITION, name)];
    Ok((headers, zip.map_err(|cause| Trouble::new(FailureKind::Invalid, cause))?).into_response())
}

pub async fn choose_import(Asked(v, search): Asked<Search>) -> Answer {
    v.offer(v.may.write_anywhere())?;
    Ok(import_page(&v, &Upload { namespace: search.namespace, ..Upload::default() }, html! {}).await)
}

/// The script shows the result below the form, which so keeps its file for the step that follows.
pub async fn import(v: Visit, parts: Result<Multipart, MultipartRejection>) -> Answer {
    let upload = Upload::read(parts.map_err(Trouble::malformed)?).await?;
    v.check_csrf(&upload.csrf)?;
    v.services.authorizer.check_user(&v.caller).await?;
    Ok(match upload.carry_out(&v).await {
        Ok(result) => {
            let is_preview = !upload.confirmed;
            (is_preview.then_some(Extension(ReadOnly)), import_page(&v, &upload, result).await)
                .into_response()
        }
        Err(trouble) => {
            let result = html! { (trouble.notice(v.language)) (hidden("message", &upload.message)) };
            (trouble.status(), import_page(&v, &upload, result).await).into_response()
        }
    })
}

async fn import_page(v: &Visit, upload: &Upload, result: Markup) -> Response {
    let mut choices = v.services.namespaces.namespace_choices(&v.caller).await.unwrap_or_default();
    choices.retain(|choice| v.may.write_in(&choice.id));
    let (title, chosen) = (
        v.t("Import", "导入"),
        NamespaceId::new(&upload.namespace).unwrap_or(NamespaceId::from_stored(NamespaceId::DEFAULT)),
    );
    let policies = [("skip", v.t("Skip them", "跳过")), ("overwrite", v.t("Overwrite them", "覆盖"))];
    let body = html! {
        div.heading { div { h1 { (title) } p.muted { (v.t("A ZIP file from raftconf or from Nacos. All of it is published at once, or nothing.", "支持 raftconf 或 Nacos 导出的 ZIP 文件。全部配置一次性发布，或全部不发布。")) } } }
        form #import method="post" action=(IMPORT) enctype="multipart/form-data" data-shows="result" {
            (hidden("csrf", v.form_token()))
            div.filters {
                (field(v.t("File", "文件"), html! { input type="file" name="file" accept=".zip" required; }))
                (field(v.t("Into the namespace", "目标命名空间"), namespace_select("namespace", &choices, &chosen)))
                (field(v.t("Configs that exist", "已存在的配置"), html! {
                    select name="existing" { @for (value, name) in policies { option value=(value) selected[value == upload.existing] { (name) } } }
                }))
                label.check { input type="checkbox" name="unchecked" value="true" checked[upload.unchecked]; (v.t("Do not check the syntax", "不检查语法")) }
                button { (v.t("Preview", "预览")) }
            }
            div #result tabindex="-1" aria-live="polite" { (result) }
        }
    };
    page(Section::Configs, title, body)
}

impl Upload {
    async fn read(mut parts: Multipart) -> Result<Self, Trouble> {
        let mut upload = Self::default();
        for _ in 0..PARTS_MAX {
            let Some(part) = parts.next_field().await.map_err(Trouble::malformed)? else {
                break;
            };
            let (name, bytes) =
                (part.name().unwrap_or_default().to_owned(), part.bytes().await.map_err(Trouble::malformed)?);
            if name != "file" && bytes.len() > FIELD_BYTES_MAX {
                return Err(Trouble::malformed(format_args!("{name:.40} is too long")));
            }
            let text = || String::from_utf8_lossy(&bytes).into_owned();
            match name.as_str() {
                "file" => upload.file = bytes,
                "csrf" => upload.csrf = text(),
                "namespace" => upload.namespace = text(),
                "existing" => upload.existing = text(),
                "message" => upload.message = text(),
                "unchecked" => upload.unchecked = true,
                "confirmed" => upload.confirmed = true,
                "foreseen_at" => upload.previewed_at = parts::number(&text())?,
                "foreseen_for" => upload.foreseen_for = Some(text()),
                _ => {}
            }
        }
        Ok(upload)
    }

    async fn carry_out(&self, v: &Visit) -> Result<Markup, Trouble> {
        let note = v.note(&self.message);
        let to = ImportOptions {
            namespace: NamespaceId::new(&self.namespace)?,
            policy: if self.existing == "overwrite" {
                ConflictPolicy::Overwrite
            } else {
                ConflictPolicy::Skip
            },
            author: note.author,
            message: note.message,
            validation: if self.unchecked { Validation::Off } else { Validation::On },
            previewed_at: self.previewed_at.map(Revision),
        };
        let (file, visit, message) = (self.file.clone(), v.clone(), self.message.clone());
        let (md5, unpacked) = blocking::long(move || (Md5::of(&file), archive::unpack(&file))).await;
        let Unpacked { configs, ignored } = unpacked.map_err(|flaw| Trouble::new(flaw.kind(), flaw))?;
        let subject = format!("{md5} {} {}", to.namespace, self.existing);
        if self.confirmed {
            if self.foreseen_for.as_ref().is_some_and(|foreseen| *foreseen != subject) {
                let cause = "the file or the choices are not those of the preview; preview again";
                return Err(Trouble::new(FailureKind::Invalid, cause));
            }
            let report = v.services.imports.import(&v.caller, to, configs).await?;
            return Ok(blocking::long(move || reported(&visit, &report, &ignored)).await);
        }
        let AtRevision { counters, found: forecasts } =
            v.services.previews.preview_import(&v.caller, to, configs).await?;
        let written = forecasts.iter().filter(|one| one.is_written()).map(|one| one.key.clone());
        let reach =
            parts::reach(v, RolloutTarget::Configs(written.filter(|key| v.may.read(key)).collect()), None)
                .await?;
        let preview = blocking::long(move || foreseen(&visit, &forecasts, &ignored, reach, &message)).await;
        Ok(html! { (hidden("foreseen_at", counters.revision)) (hidden("foreseen_for", subject)) (preview) })
    }
}

fn foreseen(
    v: &Visit,
    forecasts: &[ImportPreview],
    ignored: &[String],
    reach: Markup,
    message: &str,
) -> Markup {
    let is_flawed = |one: &&ImportPreview| matches!(one.action, PlannedAction::Refused(_));
    let (written, has_flaws) = (
        forecasts.iter().filter(|one| one.is_written()).count() as u64,
        forecasts.iter().any(|one| is_flawed(&one)),
    );
    let unshown = forecasts.iter().filter(|one| one.differs() && one.old_content.is_none()).count() as u64;
    let rows = forecasts.iter().sorted_by_key(|one| (!is_flawed(one), !one.is_written())).map(|ImportPreview { key, action, old, new, old_content }| {
        let (class, word) = match action {
            PlannedAction::Created => ("good", v.t("will be created", "将新建")),
            PlannedAction::Replaced { differs: true } => ("warm", v.t("will be overwritten", "将覆盖")),
            PlannedAction::Replaced { differs: false } => ("", v.t("same content", "内容相同")),
            PlannedAction::Skipped => ("", v.t("exists, will be skipped", "已存在，将跳过")),
            PlannedAction::Refused(_) => ("bad", v.t("is refused", "无法导入")),
        };
        item(key, class, word, html! {
            @if let PlannedAction::Refused(cause) = action { p.cause lang="en" { (cause) } }
            @if let Some(new) = new {
                (other_changes(v, old.as_ref(), &Trimmings::of_publication(new)))
                @if let Some(old) = old_content {
                    details { summary { (v.t("Changes", "查看变更")) } (difference_now(v.language, old, new.content.as_str())) }
                }
            }
        })
    });
    html! {
        div.card.padded {
            @if has_flaws {
                p { (v.t("Nothing can be imported until the refused configs are mended or taken out.", "请先修正或移除无法导入的配置，否则不会导入任何内容。")) }
            } @else if written == 0 {
                p { (v.t("All these configs exist. Choose to overwrite them, and preview again.", "这些配置均已存在。如需覆盖，请选择“覆盖”后重新预览。")) }
            } @else {
                (reach)
                @if unshown > 0 {
                    @let count = v.language.count(unshown, ["config", "configs", "个配置"]);
                    p { (v.t(format!("The changes to {count} are not shown: they are too large or too many, or you may not read them."),
                        format!("有 {count}的变更未显示：内容过大、数量过多，或你没有读取权限。"))) }
                }
                div data-enter="true" {
                    (message_field(v, message))
                    div.actions {
                        button.primary name="confirmed" value="true" { (v.t("Import ", "导入 ")) (v.language.count(written, ["config", "configs", "个配置"])) }
                    }
                }
            }
        }
        (items(v, rows, ignored))
    }
}

fn reported(v: &Visit, ImportReport { written, skipped, .. }: &ImportReport, ignored: &[String]) -> Markup {
    let count = v.language.count(written.len() as u64, ["config", "configs", "个配置"]);
    let written = written.iter().map(|key| item(key, "good", v.t("imported", "已导入"), html! {}));
    let skipped = skipped.iter().map(|key| item(key, "", v.t("skipped", "已跳过"), html! {}));
    html! {
        div.notice.good role="status" { (v.t(format!("Imported {count}."), format!("已导入 {count}。"))) }
        (items(v, written.chain(skipped), ignored))
    }
}

fn items(v: &Visit, rows: impl Iterator<Item = Markup>, ignored: &[String]) -> Markup {
    table(
        &v.t(["Data ID", "Group", "Outcome"], ["Data ID", "分组", "结果"]),
        html! {
            @for row in rows { (row) }
            @for name in ignored { tr { td.muted colspan="2" { (name) } td { span.badge { (v.t("no config, ignored", "非配置文件，已忽略")) } } } }
        },
    )
}

fn item(key: &ConfigKey, class: &str, outcome: &str, more: Markup) -> Markup {
    html! {
        tr {
            td.main { a href=(link_to("config", key)) target="_blank" { (key.data_id()) } (more) }
            td { (key.group()) }
            td { span class={ "badge " (class) } { (outcome) } }
        }
    }
}
