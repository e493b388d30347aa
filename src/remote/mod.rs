//! What the client commands share: the way to the cluster, their output, and how they end.

mod certificates;
mod client;
mod exit;
mod output;
mod tokens;

pub use self::certificates::Certificates;
pub use self::client::{CALL_TIMEOUT, Client, Connection, Repeat, describe, with_body, with_query};
pub use self::exit::Exit;
pub use self::output::{Output, or_dash};
pub use self::tokens::Tokens;
