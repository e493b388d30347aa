//! Request parameters, for both protocols.

use model::ValidationError;

/// The header in which a client asks for a tag variant, on both protocols.
pub const TAG_HEADER: &str = "Vipserver-Tag";

const ITEMS_MAX: usize = 1000;

/// The named values of a request. HTTP and gRPC use the same names.
pub trait Parameters {
    fn get(&self, name: &str) -> Option<&str>;

    /// Some clients send every parameter they know, blank when it is not set.
    fn non_blank(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.trim().is_empty())
    }

    fn text(&self, name: &str) -> &str {
        self.non_blank(name).unwrap_or_default()
    }
}

/// Splits a comma-separated list, and skips blank items.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Counts the items before it allocates them, as each takes far more memory than its text.
pub fn split_list(what: &'static str, list: &str) -> Result<Vec<String>, ValidationError> {
    match items(list).count() {
        count if count > ITEMS_MAX => Err(ValidationError::TooMany { what, count, limit: ITEMS_MAX }),
        _ => Ok(items(list).map(String::from).collect()),
    }
}
