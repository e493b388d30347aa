//! Comparison with a real Nacos. `scripts/test-nacos` runs the tests that need one.

mod comparison;
mod discovery;
mod migration;
mod script_runner;

use anyhow::Result;
use harness::{Http, Nacos, Subnet};

use crate::access::ADMIN_PASSWORD;

const ADMINS: [&str; 8] = [
    "--from-user",
    "nacos",
    "--from-password",
    ADMIN_PASSWORD,
    "--to-user",
    "nacos",
    "--to-password",
    ADMIN_PASSWORD,
];

/// Starts the Nacos in `NACOS_HOME`, and returns it with a client that is logged in as its admin.
async fn real_nacos() -> Result<(Nacos, Http, Subnet)> {
    let subnet = Subnet::claim()?;
    let (nacos, admin) = Nacos::start(subnet.http(1), ADMIN_PASSWORD).await?;
    Ok((nacos, admin, subnet))
}
