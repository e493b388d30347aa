/// Why input was turned away before it reached the log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("{field} is missing or empty")]
    Missing { field: &'static str },
    #[error("{field} contains {found:?}; use only letters, digits and _ - . :")]
    NameCharacter { field: &'static str, found: char },
    #[error("{field} contains the control character {found:?}; remove it")]
    ControlCharacter { field: &'static str, found: char },
    #[error("{field} has {length} characters; shorten it to {limit}")]
    TooLong { field: &'static str, length: usize, limit: usize },
    #[error("there are {count} tags; keep at most {limit}")]
    TooManyTags { count: usize, limit: usize },
    #[error("content is empty or only white space; to drop a config, remove it")]
    BlankContent,
    #[error("content is {bytes} bytes and the limit is {limit}; split it into several configs")]
    ContentTooLarge { bytes: usize, limit: usize },
    #[error("the write is {bytes} bytes and the limit is {limit}; split it")]
    WriteTooLarge { bytes: usize, limit: usize },
}

pub(super) fn check_length(field: &'static str, text: &str, limit: usize) -> Result<(), Invalid> {
    match text.chars().count() {
        length if length > limit => Err(Invalid::TooLong { field, length, limit }),
        _ => Ok(()),
    }
}
