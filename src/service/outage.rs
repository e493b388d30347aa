//! In an outage the admin can have one node serve its last copy, with no restart and no quorum.

use std::time::Duration;

use super::{OperationError, Service, ServiceError};
use crate::access::{Entry, Happening, Need};
use crate::domain::{Caller, Invalid};

/// Whoever wants it for longer chooses the read mode `degrade`.
const SPAN_HOURS_MAX: u64 = 24;

pub struct StaleServing {
    pub node: String,
    /// A node that has a quorum still gives fresh answers.
    pub has_quorum: bool,
}

impl Service {
    /// For `span` from now, this node acts as in the read mode `degrade`. No time at all ends that.
    ///
    /// `proof` shows that the caller knows the cluster secret, and takes the place of the admin's login.
    pub async fn serve_stale(
        &self,
        caller: &Caller,
        proof: Option<&[u8]>,
        span: Duration,
    ) -> Result<StaleServing, OperationError> {
        let mut action = match span.is_zero() {
            true => "stop serving stale copies".to_owned(),
            false => format!("serve stale copies for {}", humantime::format_duration(span)),
        };
        let permit = self.admit_to_own_copy(caller).await?;
        match proof {
            Some(proof) => {
                action += ", by the cluster secret";
                self.access.check_proof(&permit, proof, &action)
            }
            None => permit.check(Need::Operate(&action)),
        }
        .map_err(ServiceError::from)?;

        let begin = async {
            if span > Duration::from_hours(SPAN_HOURS_MAX) {
                return Err(Invalid::SpanTooLong { hours_max: SPAN_HOURS_MAX }.into());
            }
            Ok::<_, ServiceError>(self.availability.allow_stale_for(span)?)
        };
        self.audited(&permit, action, begin).await?;
        Ok(StaleServing { node: self.consensus.status().node, has_quorum: self.availability.has_contact() })
    }

    /// Tells the audit log each time that such a span runs out, for as long as the node runs.
    pub(super) async fn watch_stale_span(&self) {
        loop {
            self.availability.stale_span_over().await;
            self.access.audit.write(Entry {
                happening: Happening::Admin,
                user: None,
                address: None,
                action: "stop serving stale copies, as the time is up".into(),
                failure: None,
            });
        }
    }
}
