//! Validates a batch of listens, for both protocols.

use itertools::Itertools;
use model::ValidationError;
use service::Listen;

/// Splits a batch into valid listens and errors, and fails only if there are errors and nothing else. SDKs
/// put all of an application's keys in one batch, so one bad name must not block the rest.
pub fn partition_valid(
    batch: impl IntoIterator<Item = Result<Listen, ValidationError>>,
) -> Result<(Vec<Listen>, Vec<ValidationError>), ValidationError> {
    let (listens, invalid): (Vec<_>, Vec<_>) = batch.into_iter().partition_result();
    match invalid.first() {
        Some(first) if listens.is_empty() => Err(first.clone()),
        _ => Ok((listens, invalid)),
    }
}
