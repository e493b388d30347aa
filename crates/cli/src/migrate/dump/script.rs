//! Interprets the statements of a SQL script that affect the tables of Nacos.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::bytes::Regex;
use sqlparser::tokenizer::Token;

use super::row::Row;
use super::schema::Schema;
use super::statements;
use super::statements::{ParseError, Statement};
use super::table::Table;
use super::tokens::{added_columns, column_names, is_one_of, keyword, renames_table, tokens};

/// The first words of the statements that change no rows.
const HARMLESS: [&str; 17] = [
    "ANALYZE",
    "BEGIN",
    "CHANGE",
    "COMMIT",
    "FLUSH",
    "GRANT",
    "LOCK",
    "OPTIMIZE",
    "REVOKE",
    "SELECT",
    "SHOW",
    "START",
    "STOP",
    "UNLOCK",
    "PREPARE",
    "DEALLOCATE",
    "DO",
];
/// The keywords that may come between a statement's first word and its table name.
const MODIFIERS: [&str; 14] = [
    "DELAYED",
    "EXISTS",
    "FROM",
    "HIGH_PRIORITY",
    "IF",
    "IGNORE",
    "INTO",
    "LOW_PRIORITY",
    "NOT",
    "OR",
    "QUICK",
    "REPLACE",
    "TABLE",
    "TEMPORARY",
];

const RELOAD: &str = "load the file into MySQL, and dump that with mysqldump";

/// Matches a statement that writes rows, and captures the table name.
static WRITE: LazyLock<Regex> = LazyLock::new(|| {
    let verb = r"(?:insert|replace)\s+(?:ignore\s+)?into|update|delete\s+from|truncate(?:\s+table)?";
    Regex::new(&format!(r"(?i-u)\b(?:{verb})\s+(?:[`\w-]+\.)?`?(\w+)")).expect("it is valid")
});

#[derive(Default)]
pub struct Database {
    tables: BTreeMap<&'static str, Table>,
    /// The first error. It matters only if this is the Nacos database, as others may have tables of the same
    /// names.
    error: Option<ParseError>,
    /// Whether any statement writes rows, rather than only defining tables.
    is_written: bool,
}

#[derive(Default)]
struct Script {
    with_accounts: bool,
    databases: BTreeMap<String, Database>,
    in_use: String,
    /// The character set that the script declares, if that is not UTF-8.
    other_encoding: Option<String>,
}

/// Returns the Nacos database. Fails unless the script has exactly one.
pub fn run(sql: impl BufRead, with_accounts: bool) -> Result<Database> {
    let mut script = Script { with_accounts, ..Script::default() };
    statements::for_each(sql, |statement| {
        script.execute(&statement).map_err(|cause| ParseError { line: statement.line, cause }.into())
    })?;
    let written = script.databases.iter().filter(|(_, database)| database.is_written).map(|(name, _)| name);
    if let Some(("", named)) = written.map(String::as_str).next_tuple() {
        bail!("some statements name the database `{named}` and some name none; begin the file with USE");
    }
    let all = script.databases.into_iter().filter(|(_, database)| database.has("config_info"));
    let mut used = all.max_set_by_key(|(_, database)| {
        database.error.is_some() || database.rows("config_info").next().is_some()
    });
    if used.len() > 1 {
        bail!(
            "it has several databases of Nacos, {}; dump one at a time",
            used.iter().map(|(name, _)| format!("`{name}`")).join(" and ")
        );
    }
    match used.pop() {
        None => bail!("it has no table config_info; dump the database of Nacos, in the SQL of MySQL"),
        Some((_, Database { error: Some(error), .. })) => Err(error.into()),
        Some((_, database)) => Ok(database),
    }
}

impl Database {
    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    pub fn rows(&self, table: &str) -> impl Iterator<Item = &Row> {
        self.tables.get(table).into_iter().flat_map(|table| table.rows.values())
    }
}

impl Script {
    fn execute(&mut self, statement: &Statement) -> Result<(), String> {
        let inner = WRITE
            .captures_iter(&statement.code)
            .filter(|found| found.get(0).is_some_and(|all| all.start() > 0));
        if let Some(schema) = inner.filter_map(|found| self.schema(str::from_utf8(&found[1]).ok()?)).next() {
            return Err(format!(
                "it writes to {} within another statement; add the semicolon that is missing, or {RELOAD}",
                schema.name
            ));
        }
        let tokens = tokens(&statement.code);
        let verb = tokens.first().and_then(keyword).unwrap_or_default();
        let rest = tokens.get(1..).unwrap_or_default();
        let rest = &rest[rest.iter().take_while(|token| is_one_of(token, &MODIFIERS)).count()..];
        match (verb.as_str(), rest) {
            ("USE", [Token::Word(name), ..]) => self.in_use = name.value.clone(),
            ("SET", _) => return self.set(rest, &statement.text),
            ("DROP", [kind, .., Token::Word(name)]) if is_one_of(kind, &["DATABASE", "SCHEMA"]) => {
                _ = self.databases.remove(&name.value)
            }
            ("DROP", _) => {
                for (database, schema, _) in rest
                    .split(|token| *token == Token::Comma)
                    .filter_map(|name| self.table_at(name))
                    .collect_vec()
                {
                    self.databases.entry(database).or_default().tables.remove(schema.name);
                }
            }
            ("ALTER" | "CREATE" | "DELETE" | "INSERT" | "REPLACE" | "TRUNCATE" | "UPDATE", _) => {
                self.check_other_tables(&verb, rest)?;
                self.change(&verb, rest, statement)
            }
            _ if HARMLESS.contains(&verb.as_str()) => {}
            _ => {
                return Err(format!(
                    "the statement that begins here is none that a dump has; correct it, or {RELOAD}"
                ));
            }
        }
        Ok(())
    }

    fn set(&mut self, rest: &[Token], text: &[u8]) -> Result<(), String> {
        let text = String::from_utf8_lossy(text).to_ascii_lowercase();
        if text.contains("no_backslash_escapes") || (text.contains("sql_mode") && text.contains("ansi")) {
            return Err(format!("it changes how strings are read; {RELOAD}"));
        } else if rest.first().is_some_and(|first| is_one_of(first, &["NAMES"])) {
            let name = text.split_whitespace().nth(2).unwrap_or_default().trim_matches(['\'', '"']);
            self.other_encoding =
                (!name.starts_with("utf8") && name != "binary").then(|| format!("{name:.20}"));
        }
        Ok(())
    }

    /// The schema of the named table, if this migration reads it.
    fn schema(&self, name: &str) -> Option<&'static Schema> {
        Schema::named(name).filter(|schema| self.with_accounts || !schema.is_for_accounts)
    }

    /// A statement is skipped if its first table is not read, so it must not write to a Nacos table as well.
    fn check_other_tables(&self, verb: &str, tokens: &[Token]) -> Result<(), String> {
        let ends_tables = |token: &Token| {
            *token == Token::LParen || is_one_of(token, &["SELECT", "SET", "VALUE", "VALUES", "WHERE"])
        };
        let may_be_read = |token: &Token| match token {
            Token::Word(word) => self.schema(&word.value).is_some(),
            other => matches!(other, Token::DoubleQuotedString(_)),
        };
        let may_write = verb != "CREATE" && (verb != "ALTER" || renames_table(tokens));
        if may_write
            && self.table_at(tokens).is_none()
            && tokens.iter().take_while(|token| !ends_tables(token)).any(may_be_read)
        {
            return Err(format!("it names a table in a way that is not followed; {RELOAD}"));
        }
        Ok(())
    }

    /// If the tokens begin with the name of a table that is read, returns its database, its schema and the
    /// remaining tokens.
    fn table_at<'a>(&self, tokens: &'a [Token]) -> Option<(String, &'static Schema, &'a [Token])> {
        let (database, table, rest) = match tokens {
            [Token::Word(database), Token::Period, Token::Word(table), rest @ ..] => {
                (&database.value, table, rest)
            }
            [Token::Word(table), rest @ ..] => (&self.in_use, table, rest),
            _ => return None,
        };
        Some((database.clone(), self.schema(&table.value)?, rest))
    }

    fn change(&mut self, verb: &str, tokens: &[Token], statement: &Statement) {
        let Some((database, schema, rest)) = self.table_at(tokens) else { return };
        let Database { tables, error, is_written } = self.databases.entry(database).or_default();
        *is_written |= !["ALTER", "CREATE"].contains(&verb);
        let table = tables.entry(schema.name).or_insert_with(|| Table::new(schema));
        let outcome = match (verb, &self.other_encoding) {
            ("INSERT" | "REPLACE" | "UPDATE", Some(name)) if !statement.text.is_ascii() => {
                Err(format!("the file is in {name}, and not in UTF-8"))
            }
            ("INSERT" | "REPLACE", _) => table.insert(statement),
            ("DELETE" | "UPDATE", _) => table.change(statement),
            ("CREATE", _) if rest.first() == Some(&Token::LParen) => {
                table.columns.get_or_insert_with(|| column_names(rest));
                Ok(())
            }
            ("ALTER", _) if renames_table(rest) => Err(format!("it renames {}", schema.name)),
            ("ALTER", _) => {
                table.has_moved_columns |=
                    rest.iter().any(|token| is_one_of(token, &["AFTER", "CHANGE", "FIRST", "RENAME"]));
                table.columns.iter_mut().for_each(|columns| columns.extend(added_columns(rest)));
                Ok(())
            }
            ("TRUNCATE", _) => {
                table.rows.clear();
                Ok(())
            }
            _ => Err(format!("it makes {} from another table", schema.name)),
        };
        if let Err(cause) = outcome {
            error.get_or_insert(ParseError {
                line: statement.line,
                cause: format!("{cause}; correct it, or {RELOAD}"),
            });
        }
    }
}
