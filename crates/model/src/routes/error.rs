//! Why the routes refuse a command.

use serde::{Deserialize, Serialize};

use crate::routes::broker::{BrokerKey, Name};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum RouteError {
    #[error("{0} is not registered, and sends only one topic; its next full registration will add it")]
    NotRegistered(BrokerKey),
    #[error("another broker keeps taking the place of {0}; give each its own brokerName or brokerId")]
    Contended(BrokerKey),
    #[error("there are {0} brokers, which is the limit; stop some")]
    TooManyBrokers(u64),
    #[error(
        "the brokers would have more than the {0} topics that --max-topics allows; delete some, or raise it"
    )]
    TooManyTopics(u64),
    #[error("{0} would have more than {1} topics; move some to other brokers")]
    GroupTooLarge(Name, u64),
    #[error("the KV settings would take over {0} MiB; delete some")]
    KvTooLarge(u64),
    #[error(
        "{0}/{1} has another value in the cluster, so nothing is imported; correct the file, or add --overwrite"
    )]
    KvDiffers(Name, Name),
}
