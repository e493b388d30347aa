//! `login`, `logout`, `user` and `role`.

use std::io::{read_to_string, stdin};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use client::types::{Accounts, AccountsChanged, Done, Grant, Login, Logout, Session};
use client::{Client, RetryPolicy, Tokens};
use console::Term;
use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};

use super::remote::{NoDryRun, Remote};
use crate::output::Output;
use crate::secret;
use crate::terminal::{counted, is_interactive, print_line, print_table};

#[derive(Subcommand)]
pub enum Command {
    /// Ask for a password, and save a token for later commands
    Login(Remote),
    /// Revoke the saved token on all nodes, and delete it
    Logout(Remote),
    /// List, create and remove users
    #[command(subcommand)]
    User(User),
    /// Give roles to users, and grants to roles
    #[command(subcommand)]
    Role(Role),
}

#[derive(Subcommand)]
pub enum User {
    /// List the users with their roles
    Ls(Remote),
    /// Create a user. The password is prompted for, or read from stdin
    Add(NameArgs),
    /// Set a user's password, which revokes that user's tokens. The password is prompted for, or read from
    /// stdin
    Passwd(NameArgs),
    /// Remove a user
    Rm(NameArgs),
}

#[derive(Subcommand)]
pub enum Role {
    /// List the grants of each role
    Ls(Remote),
    /// Give a role to a user, which creates the role
    Give(Binding),
    /// Take a role away from a user
    Take(Binding),
    /// Grant a right to a role
    Grant(GrantArgs),
    /// Revoke a right from a role
    Revoke(GrantArgs),
    /// Remove a role from all users, with its grants
    Rm(NameArgs),
}

#[derive(Args)]
pub struct NameArgs {
    name: String,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Binding {
    role: String,
    #[arg(value_name = "USER")]
    name: String,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct GrantArgs {
    role: String,
    /// namespace:group:* or namespace:group:config/dataId, where * stands for any text
    resource: String,
    #[arg(value_parser = ["r", "w", "rw"])]
    action: String,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
    #[command(flatten)]
    remote: Remote,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Login(remote) => remote.run(log_in),
            Self::Logout(remote) => remote.run(log_out),
            Self::User(User::Ls(remote)) => remote.run(list_users),
            Self::User(User::Add(user)) => user.set_password(Method::POST),
            Self::User(User::Passwd(user)) => user.set_password(Method::PUT),
            Self::User(User::Rm(user)) => {
                change(user.remote, Method::DELETE, "/users", json!({"user": user.name}))
            }
            Self::Role(Role::Ls(remote)) => remote.run(list_grants),
            Self::Role(Role::Give(binding)) => binding.change(Method::POST),
            Self::Role(Role::Take(binding)) => binding.change(Method::DELETE),
            Self::Role(Role::Grant(grant)) => grant.change(Method::POST),
            Self::Role(Role::Revoke(grant)) => grant.change(Method::DELETE),
            Self::Role(Role::Rm(role)) => {
                change(role.remote, Method::DELETE, "/roles", json!({"role": role.name}))
            }
        }
    }
}

impl NameArgs {
    fn set_password(self, method: Method) -> Result<()> {
        let password = ask_password(&format!("New password of {}", self.name))?;
        ensure!(!is_interactive() || ask_password("Again")? == password, "the two differ; try again");
        self.remote.run(async |client, output| {
            let changed = client
                .submit(method, "/users", RetryPolicy::Never, &Login { user: self.name, password })
                .await?;
            output.end(&changed, print_change)
        })
    }
}

impl Binding {
    fn change(self, method: Method) -> Result<()> {
        change(self.remote, method, "/users/roles", json!({"role": self.role, "user": self.name}))
    }
}

impl GrantArgs {
    fn change(self, method: Method) -> Result<()> {
        let Self { role, resource, action, remote, .. } = self;
        change(remote, method, "/grants", json!(Grant { role, resource, action }))
    }
}

fn change(remote: Remote, method: Method, path: &str, query: Value) -> Result<()> {
    remote.run(async |client, output| output.end(&client.change(method, path, query).await?, print_change))
}

fn print_change(AccountsChanged { cut_off, silent_nodes, unchanged }: &AccountsChanged) {
    print_line(if *unchanged {
        "Done: that is the password already, so nothing has changed"
    } else {
        "Done"
    });
    if *cut_off > 0 {
        print_line(format_args!(
            "This cuts off {}. They keep what they have and hear of no change; raftconf rollout names them",
            counted(*cut_off, "connected client")
        ));
    }
    if !silent_nodes.is_empty() {
        print_line(format_args!("No answer from {}, whose clients are not counted", silent_nodes.join(", ")));
    }
}

async fn log_in(client: &Client, output: Output) -> Result<()> {
    let (connection, user) = (client.connection(), client.connection().user());
    let password =
        connection.password.clone().map_or_else(|| ask_password(&format!("Password of {user}")), Ok)?;
    let Session { token, expires_in } = client
        .submit(Method::POST, "/login", RetryPolicy::Safe, &Login { user: user.into(), password })
        .await?;
    let path = Tokens::save(&connection.servers, Some((user, &token)))?;
    output.end(&json!({"user": user, "expires_in": expires_in}), |_| {
        let ttl = humantime::format_duration(Duration::from_secs(expires_in));
        print_line(format_args!("Logged in as {user} for {ttl}. The token is in {}", path.display()));
    })
}

async fn log_out(client: &Client, output: Output) -> Result<()> {
    let servers = &client.connection().servers;
    let saved = Tokens::load()?;
    // Each token goes only to the servers that it was saved for, which may be of several clusters.
    let holders = (0..servers.len()).map(|index| servers.nth(index));
    let by_token = holders.filter_map(|server| Some((saved.find(server, None)?, server))).into_group_map();
    for (token, holders) in by_token {
        let (client, body) = (
            client.without_login(holders.join(",").parse().map_err(anyhow::Error::msg)?),
            Logout { token: token.into() },
        );
        let ended = client.submit(Method::POST, "/logout", RetryPolicy::Safe, &body).await;
        let Done {} = ended.context("the token is still valid, and is kept so that you can log out later")?;
    }
    Tokens::save(servers, None)?;
    output.end(&Done {}, |_| print_line("Logged out"))
}

fn ask_password(question: &str) -> Result<String> {
    if !is_interactive() {
        return secret::parse_single_line(&read_to_string(stdin())?, "stdin");
    }
    let terminal = Term::stderr();
    terminal.write_str(&format!("{question}: "))?;
    Ok(terminal.read_secure_line()?)
}

async fn list_users(client: &Client, output: Output) -> Result<()> {
    output.end(&client.get("/accounts", Value::Null).await?, |Accounts { users, .. }| {
        let rows = users.iter().map(|user| [user.name.clone(), user.roles.iter().join(",")]);
        print_table([["USER", "ROLES"].map(String::from)].into_iter().chain(rows));
    })
}

async fn list_grants(client: &Client, output: Output) -> Result<()> {
    output.end(&client.get("/accounts", Value::Null).await?, |Accounts { grants, .. }| {
        let rows =
            grants.iter().map(|Grant { role, resource, action }| [role, resource, action].map(String::clone));
        print_table([["ROLE", "RESOURCE", "ACTION"].map(String::from)].into_iter().chain(rows));
    })
}
