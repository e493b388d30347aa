//! A client of RocketMQ's name server, and RocketMQ's own programs.

mod broker;
mod client;
mod programs;

pub use self::broker::MockBroker;
pub use self::client::{Answer, Call, Remoting};
pub use self::programs::{Program, RocketMq};
