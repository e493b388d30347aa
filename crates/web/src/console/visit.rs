//! Who asks, and what the handlers are given.

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderName, Uri, header};
use base::blocking;
use gateway::{ClientAddress, is_own_origin};
use model::FailureKind;
use model::auth::{Caller, Credentials};
use model::config::NamespaceId;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use service::{ChangeMeta, Services, UiPermissions};
use subtle::ConstantTimeEq;

use super::Trouble;
use super::cookies::Name;
use super::language::Language;
use super::long_texts::LongTexts;

#[derive(Clone)]
pub struct Visit(Arc<Facts>);

pub struct Facts {
    pub services: Arc<Services>,
    pub caller: Caller,
    pub may: UiPermissions,
    pub language: Language,
    /// `light`, `dark`, or `auto` to follow the system.
    pub theme: &'static str,
    pub csrf: String,
    /// The one that was listed last.
    pub namespace: Option<NamespaceId>,
    /// This page with its query, as a link from any other.
    pub here: String,
    pub long_texts: LongTexts,
    is_secure: bool,
    /// Stands for the session's cookie, which no other page can read.
    session_digest: String,
    /// False behind a proxy that changes the `Host`, if the browser does not say that the page was ours.
    is_from_own_origin: bool,
}

/// Of each field but the content and a file. A form is shown again when it fails.
pub const FIELD_BYTES_MAX: usize = 64 << 10;
/// Of one who has to log in first, for the same reason.
const STRANGERS_FORM_BYTES_MAX: usize = 1 << 20;

pub const THEMES: [&str; 3] = ["auto", "light", "dark"];

impl Visit {
    pub async fn new(services: Arc<Services>, head: &Parts) -> Self {
        let ClientAddress(address) = *head.extensions.get().expect("the door adds it");
        let (cookie, header) =
            (|name: Name| name.read(&head.headers), |name| head.headers.get(name)?.to_str().ok());
        let credentials =
            cookie(Name::Session).map_or(Credentials::None, |token| Credentials::Token(token.into()));
        let caller = Caller { address, labels: Arc::default(), tag: None, credentials };
        let wishes = [cookie(Name::Language), header(header::ACCEPT_LANGUAGE).map(String::from)];
        Self(Arc::new(Facts {
            may: services.authorizer.ui_permissions(&caller).await,
            language: wishes
                .iter()
                .flatten()
                .find_map(|list| Language::among(list))
                .unwrap_or(Language::English),
            theme: THEMES
                .into_iter()
                .find(|theme| cookie(Name::Theme).as_deref() == Some(theme))
                .unwrap_or(THEMES[0]),
            csrf: cookie(Name::Csrf).unwrap_or_else(|| hex::encode(rand::random::<[u8; 16]>())),
            namespace: cookie(Name::Namespace).and_then(|id| NamespaceId::new(&id).ok()),
            here: relative_link(&head.uri),
            session_digest: hex::encode(digest(
                &SHA256,
                cookie(Name::Session).unwrap_or_default().as_bytes(),
            )),
            is_from_own_origin: is_own_origin(head),
            // The browser knows, also behind a proxy that ends TLS, and says so with each form.
            is_secure: header(header::ORIGIN).is_some_and(|origin| origin.starts_with("https://")),
            long_texts: LongTexts::default(),
            services,
            caller,
        }))
    }

    /// See [`Language::t`].
    pub fn t<T>(&self, english: T, chinese: T) -> T {
        self.language.t(english, chinese)
    }

    pub fn set_cookie(&self, name: Name, value: &str) -> [(HeaderName, String); 1] {
        name.set(value, self.is_secure)
    }

    pub fn must_log_in(&self) -> bool {
        self.services.authorizer.requires_login() && self.may.user().is_none()
    }

    pub fn note(&self, message: &str) -> ChangeMeta {
        ChangeMeta {
            author: if self.may.user().is_some() { "" } else { "console" }.into(),
            message: message.trim().into(),
        }
    }

    /// Spares the visitor filling in a form that the service would refuse.
    pub fn offer(&self, is_allowed: bool) -> Result<(), Trouble> {
        let cause = "you have no right to this change; ask the admin for a grant";
        is_allowed.then_some(()).ok_or(Trouble::new(FailureKind::Denied, cause))
    }

    pub fn form_token(&self) -> String {
        format!("{}.{}", self.csrf, self.session_digest)
    }

    /// A page of another site can send a form here, and cannot know what is in our cookie. One on a sibling
    /// host can set that cookie, so a form whose origin is in doubt must also be from this very session.
    pub fn check_csrf(&self, sent: &str) -> Result<(), Trouble> {
        let cause = "the form is not from this browser's session; allow cookies, and try again";
        let (csrf, session) = sent.split_once('.').unwrap_or((sent, ""));
        let is_same = |one: &str, other: &str| bool::from(one.as_bytes().ct_eq(other.as_bytes()));
        (is_same(csrf, &self.csrf) && (self.is_from_own_origin || is_same(session, &self.session_digest)))
            .then_some(())
            .ok_or(Trouble::new(FailureKind::Denied, cause))
    }
}

fn relative_link(uri: &Uri) -> String {
    let page = uri.path().rsplit('/').next().filter(|page| !page.is_empty()).unwrap_or("./");
    uri.query().map_or(page.into(), |query| format!("{page}?{query}"))
}

impl Deref for Visit {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = Trouble;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Trouble> {
        Ok(head.extensions.get::<Self>().expect("the frame adds it").clone())
    }
}

/// A link that was followed, with its query.
pub struct Asked<Q>(pub Visit, pub Q);

impl<S: Sync, Q: DeserializeOwned> FromRequestParts<S> for Asked<Q> {
    type Rejection = Trouble;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Trouble> {
        let visit = Visit::from_request_parts(head, state).await?;
        Ok(Self(
            visit,
            serde_urlencoded::from_str(head.uri.query().unwrap_or_default()).map_err(Trouble::malformed)?,
        ))
    }
}

/// A form from one of our pages.
pub struct Sent<F>(pub Visit, pub F);

impl<S: Sync, F: DeserializeOwned + Send + 'static> FromRequest<S> for Sent<F> {
    type Rejection = Trouble;

    async fn from_request(request: Request, state: &S) -> Result<Self, Trouble> {
        let Unproven { visit, form, proof } = Unproven::from_request(request, state).await?;
        proof.map(|()| Self(visit, form))
    }
}

/// A form that may be shown again, and must not be acted on without its `proof`.
pub struct Unproven<F> {
    pub visit: Visit,
    pub form: F,
    pub proof: Result<(), Trouble>,
}

impl<S: Sync, F: DeserializeOwned + Send + 'static> FromRequest<S> for Unproven<F> {
    type Rejection = Trouble;

    async fn from_request(request: Request, state: &S) -> Result<Self, Trouble> {
        #[derive(Deserialize)]
        struct Proof {
            #[serde(default)]
            csrf: String,
        }

        let (mut head, body) = request.into_parts();
        let visit = Visit::from_request_parts(&mut head, state).await?;
        // The door has read and bounded it.
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(Trouble::malformed)?;
        if body.len() > STRANGERS_FORM_BYTES_MAX && visit.must_log_in() {
            let cause = "you are not logged in; do so in another tab, and then reload this one";
            return Err(Trouble::new(FailureKind::Denied, cause));
        }
        blocking::sized(body.len(), move || {
            let is_too_long = |field: &[u8]| field.len() > FIELD_BYTES_MAX && !field.starts_with(b"content=");
            if body.split(|byte| *byte == b'&').any(is_too_long) {
                return Err(Trouble::malformed("a field is too long"));
            }
            let Proof { csrf } = serde_urlencoded::from_bytes(&body).map_err(Trouble::malformed)?;
            let form = serde_urlencoded::from_bytes(&body).map_err(Trouble::malformed)?;
            Ok(Self { proof: visit.check_csrf(&csrf), visit, form })
        })
        .await
    }
}
