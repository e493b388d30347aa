//! No script can read these, and no other site can post with them.

use axum::http::{HeaderMap, HeaderName, header};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};

#[derive(Clone, Copy)]
pub enum Name {
    /// A token, as SDKs get it.
    Session,
    /// Each form must repeat it.
    Csrf,
    Language,
    Theme,
    /// The one that was listed last.
    Namespace,
}

impl Name {
    fn text(self) -> &'static str {
        match self {
            Self::Session => "raftconf_session",
            Self::Csrf => "raftconf_csrf",
            Self::Language => "raftconf_language",
            Self::Theme => "raftconf_theme",
            Self::Namespace => "raftconf_namespace",
        }
    }

    pub fn read(self, headers: &HeaderMap) -> Option<String> {
        let lines =
            headers.get_all(header::COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        let found =
            lines.flat_map(Cookie::split_parse_encoded).flatten().find(|cookie| cookie.name() == self.text());
        Some(found?.value().to_owned()).filter(|value| !value.is_empty())
    }

    /// An empty value removes it. A session's ends with the browser, and its token may before.
    ///
    /// With no path, a browser sends it to the console's own folder alone, wherever a proxy has put that.
    pub fn set(self, value: &str, is_secure: bool) -> [(HeaderName, String); 1] {
        let mut cookie = Cookie::build((self.text(), value))
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_secure)
            .build();
        cookie.set_max_age(match self {
            _ if value.is_empty() => Some(Duration::ZERO),
            Self::Session => None,
            _ => Some(Duration::days(365)),
        });
        [(header::SET_COOKIE, cookie.encoded().to_string())]
    }
}
