use model::ValidationError;

const ITEMS_MAX: usize = 1000;

/// The named values of a request. HTTP and gRPC use the same names.
pub trait Parameters {
    fn get(&self, name: &str) -> Option<&str>;

    /// Some clients send every parameter they know, blank when it is not set.
    fn given(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.trim().is_empty())
    }

    fn text(&self, name: &str) -> &str {
        self.given(name).unwrap_or_default()
    }
}

/// The items of a list with commas.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// They are counted first, as each takes far more memory than its text.
pub fn split_list(what: &'static str, list: &str) -> Result<Vec<String>, ValidationError> {
    match items(list).count() {
        count if count > ITEMS_MAX => Err(ValidationError::TooMany { what, count, limit: ITEMS_MAX }),
        _ => Ok(items(list).map(String::from).collect()),
    }
}
