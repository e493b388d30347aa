//! Follows a script's statements, as far as they bear on the tables of Nacos.

use std::collections::BTreeMap;

use std::io::BufRead;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::bytes::Regex;
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Unreadable;
use super::row::Row;
use super::schema::Schema;
use super::statements::{self, Statement};
use super::table::Table;

/// It is enough for any statement but an insert, whose table is named within this too.
const CODE_BYTES_READ: usize = 64 << 10;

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
/// The words between the first and the name of a table.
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
/// In a table's definition, the first words of what is no column.
const CONSTRAINTS: [&str; 8] =
    ["CHECK", "CONSTRAINT", "FOREIGN", "FULLTEXT", "INDEX", "KEY", "PRIMARY", "UNIQUE"];

const RELOAD: &str = "load the file into MySQL, and dump that with mysqldump";

static INSERT_OF_CONFIGS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)\b(insert|replace)\s+(ignore\s+)?into\s+[`\w.-]*\b(config_info|config_info_beta|config_info_gray|tenant_info)\b").expect("it is valid")
});

#[derive(Default)]
pub struct Database {
    tables: BTreeMap<&'static str, Table>,
    /// The first. It counts only if this is the database of Nacos, as others may have tables of the same names.
    flaw: Option<Unreadable>,
}

#[derive(Default)]
struct Script {
    with_accounts: bool,
    databases: BTreeMap<String, Database>,
    in_use: String,
    /// The character set that the script says it is in, if that is not UTF-8.
    other_encoding: Option<String>,
}

/// Returns the one database that is that of Nacos.
pub fn run(sql: impl BufRead, with_accounts: bool) -> Result<Database> {
    let mut script = Script { with_accounts, ..Script::default() };
    statements::for_each(sql, |statement| {
        script.follow(&statement).map_err(|cause| Unreadable { line: statement.line, cause }.into())
    })?;
    let all = script.databases.into_iter().filter(|(_, database)| database.has("config_info"));
    let mut used = all.max_set_by_key(|(_, database)| {
        database.flaw.is_some() || database.rows("config_info").next().is_some()
    });
    if used.len() > 1 {
        bail!(
            "it has several databases of Nacos, {}; dump one at a time",
            used.iter().map(|(name, _)| format!("`{name}`")).join(" and ")
        );
    }
    match used.pop() {
        None => bail!("it has no table config_info; dump the database of Nacos, in the SQL of MySQL"),
        Some((_, Database { flaw: Some(flaw), .. })) => Err(flaw.into()),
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
    fn follow(&mut self, statement: &Statement) -> Result<(), String> {
        if INSERT_OF_CONFIGS.find_iter(&statement.code).any(|found| found.start() > 0) {
            return Err(format!(
                "it has an insert within another statement; add the semicolon that is missing, or {RELOAD}"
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
                self.change(&verb, rest, statement)
            }
            _ if HARMLESS.contains(&verb.as_str()) => {}
            _ => {
                return Err(format!(
                    "the statement that begins here is none that a dump has; mend it, or {RELOAD}"
                ));
            }
        }
        Ok(())
    }

    fn set(&mut self, rest: &[Token], text: &[u8]) -> Result<(), String> {
        let text = String::from_utf8_lossy(text).to_ascii_lowercase();
        if text.contains("no_backslash_escapes") || text.contains("ansi_quotes") {
            return Err(format!("it changes how strings are read; {RELOAD}"));
        } else if rest.first().is_some_and(|first| is_one_of(first, &["NAMES"])) {
            let name = text.split_whitespace().nth(2).unwrap_or_default().trim_matches(['\'', '"']);
            self.other_encoding =
                (!name.starts_with("utf8") && name != "binary").then(|| format!("{name:.20}"));
        }
        Ok(())
    }

    /// If the tokens begin with the name of a table that is read: its database, its schema, and what follows.
    fn table_at<'a>(&self, tokens: &'a [Token]) -> Option<(String, &'static Schema, &'a [Token])> {
        let (database, table, rest) = match tokens {
            [Token::Word(database), Token::Period, Token::Word(table), rest @ ..] => {
                (&database.value, table, rest)
            }
            [Token::Word(table), rest @ ..] => (&self.in_use, table, rest),
            _ => return None,
        };
        let schema =
            Schema::named(&table.value).filter(|schema| self.with_accounts || !schema.is_for_accounts)?;
        Some((database.clone(), schema, rest))
    }

    fn change(&mut self, verb: &str, tokens: &[Token], statement: &Statement) {
        let Some((database, schema, rest)) = self.table_at(tokens) else { return };
        let Database { tables, flaw } = self.databases.entry(database).or_default();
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
            flaw.get_or_insert(Unreadable {
                line: statement.line,
                cause: format!("{cause}; mend it, or {RELOAD}"),
            });
        }
    }
}

/// As many as can be read, without spaces.
fn tokens(code: &[u8]) -> Vec<Token> {
    let (code, mut found) = (String::from_utf8_lossy(&code[..code.len().min(CODE_BYTES_READ)]), Vec::new());
    Tokenizer::new(&MySqlDialect {}, &code).tokenize_with_location_into_buf(&mut found).ok();
    found
        .into_iter()
        .map(|found| found.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .collect()
}

fn keyword(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    }
}

fn is_one_of(token: &Token, keywords: &[&str]) -> bool {
    keyword(token).is_some_and(|word| keywords.contains(&word.as_str()))
}

/// It goes by the first word of each item, as tools write more kinds of options than the parser knows.
fn column_names(definition: &[Token]) -> Vec<String> {
    let (mut names, mut depth) = (Vec::new(), 0_usize);
    for (token, next) in definition.iter().tuple_windows() {
        match token {
            Token::LParen => depth += 1,
            Token::RParen if depth <= 1 => break,
            Token::RParen => depth -= 1,
            _ => {}
        }
        names.extend(
            column_name(next).filter(|_| depth == 1 && matches!(token, Token::LParen | Token::Comma)),
        );
    }
    names
}

fn added_columns(alteration: &[Token]) -> impl Iterator<Item = String> {
    let words = alteration.iter().filter(|token| !is_one_of(token, &["COLUMN"]));
    words
        .tuple_windows()
        .filter(|(token, _)| is_one_of(token, &["ADD"]))
        .filter_map(|(_, next)| column_name(next))
}

fn column_name(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if !is_one_of(token, &CONSTRAINTS) => Some(word.value.clone()),
        _ => None,
    }
}
