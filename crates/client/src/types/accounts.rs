//! Accounts and namespaces.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportedUser {
    pub user: String,
    /// It is replaced at the user's next login.
    pub bcrypt: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Logout {
    pub token: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Session {
    /// To be sent as `Authorization: Bearer`.
    pub token: String,
    /// In seconds.
    pub expires_in: u64,
}

/// What a change of the accounts has done to running applications.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AccountsChanged {
    /// The connected clients of the users concerned that hear no more of a config that they listen to.
    pub cut_off: u64,
    /// Those that did not answer, so that their clients are not counted.
    pub silent_nodes: Vec<String>,
    /// True if the user had that password already. Its tokens then stay valid.
    pub unchanged: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Accounts {
    pub users: Vec<User>,
    pub grants: Vec<Grant>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct User {
    pub name: String,
    pub roles: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Grant {
    pub role: String,
    /// `namespace:group:config/dataId` or `namespace:group:*`, where `*` stands for any text.
    pub resource: String,
    /// `r`, `w` or `rw`.
    pub action: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Namespaces {
    pub namespaces: Vec<Namespace>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Namespace {
    pub id: String,
    pub name: String,
    pub description: String,
    /// False if it only has configs. Its name is then its id.
    #[serde(default = "super::yes")]
    pub created: bool,
    /// Those that the caller may read.
    pub configs: u64,
    /// Its quota, where 0 is no bound.
    pub max_configs: u64,
    pub max_bytes: u64,
    /// Whether the syntax is checked for Nacos clients too.
    pub validation: bool,
}
