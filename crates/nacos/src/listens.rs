use itertools::Itertools;
use model::ValidationError;
use service::Listen;

/// SDKs put all of an application's keys in one batch, and one bad name must not silence the rest.
/// Returns the flaws of those that are left out too.
pub fn keep_valid(
    batch: impl IntoIterator<Item = Result<Listen, ValidationError>>,
) -> Result<(Vec<Listen>, Vec<ValidationError>), ValidationError> {
    let (listens, invalid): (Vec<_>, Vec<_>) = batch.into_iter().partition_result();
    match invalid.first() {
        Some(first) if listens.is_empty() => Err(first.clone()),
        _ => Ok((listens, invalid)),
    }
}
