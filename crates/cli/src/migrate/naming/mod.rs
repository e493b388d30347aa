//! Carries service discovery. The `copier` takes settings and persistent instances from the source to the target.
//! The `mirror` shows the ephemeral instances of each side on the other, for as long as it runs.

mod copier;
mod copies;
mod mirror;
mod replies;
mod routes;
mod schedule;

pub use self::copier::ServiceCopier;
pub use self::mirror::InstanceMirror;
pub use self::routes::NamingRoutes;

const SERVICES_AT_ONCE: usize = 16;
