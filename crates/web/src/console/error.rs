//! Console errors and their rendering.

use std::sync::Arc;

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use model::config::SyntaxError;
use model::{FailureKind, ValidationError};
use service::ServiceError;

use super::language::Language;

pub type PageResult = Result<Response, PageError>;

#[derive(Debug)]
pub struct PageError {
    pub kind: FailureKind,
    /// Always in English, as in the API.
    cause: String,
    pub syntax: Option<SyntaxError>,
}

impl PageError {
    pub fn new(kind: FailureKind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string(), syntax: None }
    }

    /// An error for a request that no console page would send.
    pub fn malformed(what: impl std::fmt::Display) -> Self {
        let what = format!("{:.200}", what.to_string());
        Self::new(
            FailureKind::Invalid,
            format_args!("the link or the form cannot be read ({what}); open the page again"),
        )
    }

    pub fn status(&self) -> StatusCode {
        gateway::status_of(self.kind)
    }

    pub fn headline(&self, language: Language) -> &'static str {
        let [english, chinese] = match self.kind {
            FailureKind::Invalid => ["That is not valid", "输入有误"],
            FailureKind::Syntax => ["The syntax is wrong", "语法有误"],
            FailureKind::Denied => ["That is not allowed", "没有权限"],
            FailureKind::NotFound => ["Not found", "未找到"],
            FailureKind::Conflict => ["That cannot be done now", "当前状态下无法执行"],
            FailureKind::Gone => ["That is no longer kept", "已超出保留期限"],
            FailureKind::TooFast => ["Too many requests. Wait a moment", "请求过于频繁，请稍候"],
            FailureKind::Unavailable => {
                ["This node cannot do that now. Nothing was changed", "本节点暂时无法处理，未做任何更改"]
            }
            FailureKind::UnknownOutcome => [
                "The change may or may not take effect. Check the history",
                "结果未知，变更可能已生效，请查看历史",
            ],
        };
        language.t(english, chinese)
    }

    pub fn notice(&self, language: Language) -> Markup {
        html! {
            div.notice.bad role="alert" {
                strong { (self.headline(language)) }
                @match (&self.syntax, language) {
                    (Some(SyntaxError { line, column, cause, .. }), Language::Chinese) => {
                        p { "第 " (line) " 行，第 " (column) " 列：" span lang="en" { (cause) } }
                    },
                    (Some(syntax), Language::English) => p { (syntax) },
                    (None, _) => p lang="en" { (self.cause) },
                }
            }
        }
    }
}

/// The response has no body yet. The layout middleware renders the error page.
impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.status(), Extension(Arc::new(self))).into_response()
    }
}

impl From<ServiceError> for PageError {
    fn from(error: ServiceError) -> Self {
        let syntax = match &error {
            ServiceError::Invalid(ValidationError::Syntax(_, syntax)) => Some(syntax.clone()),
            _ => None,
        };
        Self { syntax, ..Self::new(error.kind(), error) }
    }
}

impl From<ValidationError> for PageError {
    fn from(invalid: ValidationError) -> Self {
        ServiceError::from(invalid).into()
    }
}
