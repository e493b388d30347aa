//! A real Nacos as the judge. `scripts/test-nacos` runs the tests that need one.

mod caller;
mod comparison;
mod moving;

use anyhow::Result;
use harness::{Http, Nacos, Subnet};

use crate::access::ADMIN_PASSWORD;

/// The one that `NACOS_HOME` names, with its admin's client.
async fn real_nacos() -> Result<(Nacos, Http, Subnet)> {
    let subnet = Subnet::claim()?;
    let (nacos, admin) = Nacos::start(subnet.http(1), ADMIN_PASSWORD).await?;
    Ok((nacos, admin, subnet))
}
