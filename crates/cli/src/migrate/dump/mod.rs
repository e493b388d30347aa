//! Reads a MySQL dump of the Nacos database. The whole file is read before anything is copied.

mod change;
mod insert;
mod row;
mod schema;
mod script;
mod sql;
mod statements;
mod table;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use model::config::{Md5, Namespace, NamespaceId};

use self::row::Row;
use self::script::Database;
use super::listing::Listing;
use super::model::{Accounts, DATA_KEY, Key, Version, addresses_in, field, namespace_id};
use super::server::author_tag_of;

/// The columns of a config, with their names in a v1 publish.
const FIELDS: [(&str, &str); 7] = [
    ("type", "type"),
    ("encrypted_data_key", DATA_KEY),
    ("app_name", "appName"),
    ("c_desc", "desc"),
    ("c_use", "use"),
    ("effect", "effect"),
    ("c_schema", "schema"),
];

#[derive(Default)]
pub struct Dump {
    pub author_tag: String,
    pub namespaces: BTreeMap<String, Namespace>,
    /// Each config, or the reason why its content is ambiguous.
    pub configs: BTreeMap<Key, Result<Version, String>>,
    pub betas: BTreeMap<Key, Version>,
    /// The variants that are not copied, each with its name.
    pub other_variants: Vec<(Key, String)>,
    /// The configs whose content does not have the md5 that is stored beside it.
    pub edited: Vec<Key>,
    pub accounts: Accounts,
}

impl Dump {
    pub fn open(path: &Path, with_accounts: bool) -> Result<Self> {
        let read = || Self::read(BufReader::new(File::open(path)?), with_accounts);
        read().with_context(|| format!("cannot read {}, so nothing was copied", path.display()))
    }

    fn read(sql: impl BufRead, with_accounts: bool) -> Result<Self> {
        let database = script::run(sql, with_accounts)?;
        let mut dump =
            Self { author_tag: author_tag_of("dump"), accounts: accounts(&database), ..Self::default() };
        dump.add_namespaces(&database);
        dump.add_configs(&database);
        dump.add_variants(&database);
        Ok(dump)
    }

    /// The namespace `*` lists all namespaces.
    pub fn list(&self, namespace: &str) -> Listing {
        let within = self.configs.iter().filter(|(key, _)| namespace == "*" || key.namespace == namespace);
        within.map(|(key, config)| (key.clone(), config.as_ref().ok().map(Version::md5))).collect()
    }

    fn add_namespaces(&mut self, database: &Database) {
        for row in database
            .rows("tenant_info")
            .filter(|row| namespace_id(row.text("tenant_id")) != NamespaceId::DEFAULT)
        {
            let namespace = Namespace {
                name: row.text("tenant_name").into(),
                description: row.text("tenant_desc").into(),
            };
            self.namespaces.insert(row.text("tenant_id").into(), namespace);
        }
    }

    fn add_configs(&mut self, database: &Database) {
        let tags = database
            .rows("config_tags_relation")
            .map(|row| (key_of(row), row.text("tag_name")))
            .into_group_map();
        // Nacos 3 keeps the configs of the default namespace under both of its spellings.
        for (key, rows) in database.rows("config_info").map(|row| (key_of(row), row)).into_group_map() {
            let Some(row) = rows.iter().max_by_key(|row| row.text("tenant_id")) else { continue };
            let mut config = version(row, &FIELDS);
            config.fields.extend([field("config_tags", &tags.get(&key).into_iter().flatten().join(","))]);
            if Md5::claimed(row.text("md5")).is_some_and(|stored| stored != config.md5()) {
                self.edited.push(key.clone());
            }
            let config = match rows.iter().find(|other| other.text("content") != config.content) {
                Some(other) => Err(format!(
                    "the statements at lines {} and {} give it different content, for the tenants '' and 'public'; remove one row",
                    other.line, row.line
                )),
                None => Ok(config),
            };
            self.configs.insert(key, config);
        }
        self.edited.sort();
    }

    /// From Nacos 2.5 on, all variants are in `config_info_gray`, which overrides the two older tables.
    fn add_variants(&mut self, database: &Database) {
        let betas =
            database.rows("config_info_beta").map(|row| (row, "beta".into(), row.text("beta_ips").into()));
        let tags = database
            .rows("config_info_tag")
            .map(|row| (row, format!("tag_{}", row.text("tag_id")), String::new()));
        let grays = database
            .rows("config_info_gray")
            .map(|row| (row, row.text("gray_name").into(), addresses_in(row.text("gray_rule"))));
        for (row, name, addresses) in betas.chain(tags).chain(grays) {
            let key = key_of(row);
            if name == "beta" && self.configs.contains_key(&key) {
                let mut beta = version(row, &[("encrypted_data_key", DATA_KEY)]);
                beta.fields.extend([field("betaIps", &addresses)]);
                self.betas.insert(key, beta);
            } else {
                self.other_variants.push((key, name));
            }
        }
    }
}

fn key_of(row: &Row) -> Key {
    Key {
        namespace: namespace_id(row.text("tenant_id")).into(),
        group: row.text("group_id").into(),
        data_id: row.text("data_id").into(),
    }
}

fn version(row: &Row, columns: &[(&str, &'static str)]) -> Version {
    Version {
        content: row.text("content").into(),
        stated_md5: None,
        fields: columns.iter().map(|&(column, name)| field(name, row.text(column))).collect(),
        author: String::new(),
    }
}

fn accounts(database: &Database) -> Accounts {
    let user = |row: &Row| {
        let is_disabled = ["0", "\0"].contains(&row.text("enabled"));
        (row.text("username").into(), (!is_disabled).then(|| row.text("password").into()))
    };
    let has_tenant = |id| database.rows("config_info").any(|row| row.text("tenant_id") == id);
    // Nacos 1.4 and 2.0 could also store the tenant `public`, but they have no `config_info_gray`.
    let is_old = database.has("config_info_beta") && !database.has("config_info_gray");
    let is_new = !is_old && has_tenant(NamespaceId::DEFAULT);
    Accounts {
        users: database.rows("users").map(user).collect(),
        bindings: database
            .rows("roles")
            .map(|row| ["role", "username"].map(|column| row.text(column).into()))
            .collect(),
        grants: database
            .rows("permissions")
            .map(|row| ["role", "resource", "action"].map(|column| row.text(column).into()))
            .collect(),
        public_is_default: (is_old || is_new || has_tenant("")).then_some(is_new),
    }
}
