use itertools::Itertools;

use crate::domain::Invalid;
use crate::service::Listen;

/// SDKs put all of an application's keys in one batch, and one bad name must not silence the rest.
/// Returns a remark on those that are left out.
pub fn keep_valid(
    batch: impl IntoIterator<Item = Result<Listen, Invalid>>,
) -> Result<(Vec<Listen>, Option<String>), Invalid> {
    let (listens, invalid): (Vec<_>, Vec<_>) = batch.into_iter().partition_result();
    match invalid.first() {
        Some(first) if listens.is_empty() => Err(first.clone()),
        first => Ok((listens, first.map(|first| format!("skipped {} of the keys: {first}", invalid.len())))),
    }
}
