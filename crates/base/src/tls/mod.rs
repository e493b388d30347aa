//! Certificates, from an operator's files or derived from the cluster secret.

pub(crate) mod bundle;
pub(crate) mod derived;
pub(crate) mod files;

pub use self::bundle::{CertBundle, provider};
pub use self::derived::{ClusterKeys, DERIVED_NAME, DerivedKeys};
pub use self::files::{CertFiles, Reloadable, read_pem};
