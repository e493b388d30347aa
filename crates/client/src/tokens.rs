//! The tokens that `raftconf login` has saved. Each goes only to the servers that it was saved for.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::server_list::ServerList;

#[derive(Default, Serialize, Deserialize)]
pub struct Tokens {
    servers: BTreeMap<String, SavedToken>,
}

#[derive(Serialize, Deserialize)]
struct SavedToken {
    user: String,
    token: String,
}

impl Tokens {
    pub fn load() -> Result<Self> {
        let Some(path) = path() else {
            return Ok(Self::default());
        };
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => serde_json::from_slice(&read.with_context(|| format!("cannot read {}", path.display()))?)
                .with_context(|| format!("{} is damaged; remove it, and log in again", path.display())),
        }
    }

    /// Returns the token for `server`. If `user` is given, the token must belong to that user.
    pub fn find(&self, server: &str, user: Option<&str>) -> Option<&str> {
        let saved = self.servers.get(server).filter(|saved| user.is_none_or(|user| user == saved.user))?;
        Some(&saved.token)
    }

    /// Saves a user and token for the servers, or removes theirs if `login` is `None`. Returns the path of
    /// the file, which only its owner can read.
    pub fn save(servers: &ServerList, login: Option<(&str, &str)>) -> Result<PathBuf> {
        let (mut tokens, path) =
            (Self::load()?, path().context("set HOME or XDG_CONFIG_HOME, to keep the token")?);
        for server in (0..servers.len()).map(|index| servers.nth(index)) {
            match login {
                Some((user, token)) => tokens
                    .servers
                    .insert(server.into(), SavedToken { user: user.into(), token: token.into() }),
                None => tokens.servers.remove(server),
            };
        }
        let write = || {
            let dir = path.with_file_name("");
            fs::create_dir_all(&dir)?;
            let mut temporary = NamedTempFile::new_in(dir)?;
            temporary.write_all(&serde_json::to_vec_pretty(&tokens)?)?;
            anyhow::Ok(temporary.persist(&path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

fn path() -> Option<PathBuf> {
    let dir = |name| env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(dir("XDG_CONFIG_HOME").or_else(|| Some(dir("HOME")?.join(".config")))?.join("raftconf/tokens.json"))
}
