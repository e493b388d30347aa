//! The environments that run the nodes, and the means to break their network, disks and clocks.

mod command;
mod compose;
mod environment;
mod firewall;
mod netns;
mod switches;
mod volume;

pub use self::command::run;
pub use self::compose::Compose;
pub use self::environment::Environment;
pub use self::firewall::{Firewall, PEER_PORT, Rule, Traffic};
pub use self::netns::{NetnsEnv, sandboxed};
pub use self::switches::Switch;
