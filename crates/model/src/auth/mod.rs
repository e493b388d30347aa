//! Users, roles, grants and tokens, and the identity of a caller.

pub(crate) mod account;
pub(crate) mod bcrypt_hash;
pub(crate) mod caller;
pub(crate) mod denied;
pub(crate) mod grant;
pub(crate) mod role;
pub(crate) mod token;
pub use self::account::{ADMIN, ADMIN_ROLE, AccountEdit, AccountError, Accounts, User, UserCredentials};
pub use self::bcrypt_hash::BcryptHash;
pub use self::caller::{Caller, Credentials, Identity, Labels, Login};
pub use self::denied::Denied;
pub use self::grant::{Grant, Right, Rights, Scope};
pub use self::token::{Logouts, TokenId, TokenSecret};
