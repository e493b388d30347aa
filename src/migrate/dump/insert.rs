//! The rows of one `INSERT` or `REPLACE`.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlparser::ast::{self, AssignmentTarget, Expr, ObjectName, SetExpr, Value};
use sqlparser::dialect::MySqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::schema::Schema;
use super::statements::Statement;
use crate::domain::Md5;

pub struct Insert {
    /// Empty if it lists none.
    pub columns: Vec<String>,
    pub on_duplicate: OnDuplicate,
    line: usize,
    rows: Vec<Vec<Expr>>,
    /// The same rows with each CRLF of the file kept, if it has any.
    rows_with_crlf: Vec<Vec<Expr>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDuplicate {
    Refuse,
    Ignore,
    Replace,
}

pub struct Row {
    /// That of its statement.
    pub line: usize,
    values: BTreeMap<&'static str, String>,
}

impl Row {
    /// Empty for `NULL`, and for a column that is left out.
    pub fn text(&self, column: &str) -> &str {
        self.values.get(column).map_or("", String::as_str)
    }

    pub fn has_values_of(&self, other: &Self) -> bool {
        self.values == other.values
    }

    fn has_its_md5(&self) -> bool {
        Md5::claimed(self.text("md5")) == Some(Md5::of(self.text("content").as_bytes()))
    }
}

impl Insert {
    pub fn parse(statement: &Statement) -> Result<Self, String> {
        let text = str::from_utf8(&statement.text).map_err(|_| "it is not UTF-8")?;
        // The mysql client reads a CRLF in the file as LF, within a string too.
        let mut insert = Self::parse_text(&text.replace("\r\n", "\n"), statement.line)?;
        if text.contains("\r\n") {
            insert.rows_with_crlf = Self::parse_text(text, statement.line)?.rows;
        }
        Ok(insert)
    }

    fn parse_text(text: &str, line: usize) -> Result<Self, String> {
        // The parser's messages quote the text, which may be a secret.
        let broken = |error: &dyn std::fmt::Display| {
            let error = error.to_string();
            let row = error
                .rsplit_once("at Line: ")
                .and_then(|(_, rest)| rest.split(',').next()?.parse::<usize>().ok());
            format!(
                "it is not valid SQL{}",
                row.map_or(String::new(), |row| format!(", from line {} on", line + row.saturating_sub(1)))
            )
        };
        let dialect = MySqlDialect {};
        let mut tokens = Tokenizer::new(&dialect, text)
            .with_unescape(false)
            .tokenize_with_location()
            .map_err(|error| broken(&error))?;
        for found in &mut tokens {
            match &mut found.token {
                Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => {
                    *text = unescape(text, '\'')
                }
                Token::DoubleQuotedString(text) => *text = unescape(text, '"'),
                _ => {}
            }
        }
        let parsed = Parser::new(&dialect)
            .with_tokens_with_locations(tokens)
            .parse_statements()
            .map_err(|error| broken(&error))?;
        let Ok(ast::Statement::Insert(insert)) = parsed.into_iter().exactly_one() else {
            return Err("it is not one insert".into());
        };

        let on_duplicate = match &insert {
            ast::Insert { replace_into: true, .. } => OnDuplicate::Replace,
            ast::Insert { ignore: true, .. } => OnDuplicate::Ignore,
            _ => OnDuplicate::Refuse,
        };
        let (columns, rows) = match insert.source.map(|query| *query.body) {
            Some(SetExpr::Values(values)) => (
                insert.columns.iter().map(name).collect(),
                values.rows.into_iter().map(|row| row.content).collect(),
            ),
            Some(_) => return Err("it takes its rows from a query".into()),
            None => {
                let (columns, row) =
                    insert.assignments.into_iter().map(|one| (assigned(&one.target), one.value)).unzip();
                (columns, vec![row])
            }
        };
        Ok(Self { columns, on_duplicate, line, rows, rows_with_crlf: Vec::new() })
    }

    pub fn width(&self) -> usize {
        self.rows.first().map_or(0, Vec::len)
    }

    pub fn into_rows(self, schema: &Schema, columns: &[String]) -> Result<Vec<Row>, String> {
        let columns = columns.iter().map(|name| schema.column(name)).collect_vec();
        if let Some(missing) = schema.required.iter().find(|column| !columns.contains(&Some(column))) {
            return Err(format!("it gives {} no {missing}, so that is not the table of Nacos", schema.name));
        }
        let row = |values: Vec<Expr>| {
            if values.len() != columns.len() {
                return Err(format!(
                    "a row has {} values, and {} has {} columns",
                    values.len(),
                    schema.name,
                    columns.len()
                ));
            }
            let read =
                columns.iter().zip(values).filter_map(|(column, value)| Some(((*column)?, literal(value))));
            let values =
                read.filter(|(column, text)| *column != "md5" || text.is_some()).map(|(column, text)| {
                    text.map(|text| (column, text)).ok_or_else(|| {
                        format!("a row's {column} is not UTF-8 text, or is computed; write it out")
                    })
                });
            Ok(Row { line: self.line, values: values.try_collect()? })
        };
        // Some tools write content with its line ends as they are. The md5 shows that.
        let mut with_crlf = self.rows_with_crlf.into_iter().map(row);
        let either = |values| {
            with_crlf.next().and_then(Result::ok).filter(Row::has_its_md5).map_or_else(|| row(values), Ok)
        };
        self.rows.into_iter().map(either).collect()
    }
}

fn name(column: &ObjectName) -> String {
    column.0.last().and_then(|part| part.as_ident()).map(|ident| ident.value.clone()).unwrap_or_default()
}

fn assigned(target: &AssignmentTarget) -> String {
    if let AssignmentTarget::ColumnName(column) = target { name(column) } else { String::new() }
}

fn literal(value: Expr) -> Option<String> {
    match value {
        Expr::Value(value) => match value.value {
            Value::SingleQuotedString(text)
            | Value::DoubleQuotedString(text)
            | Value::NationalStringLiteral(text)
            | Value::Number(text, _) => Some(text),
            Value::SingleQuotedByteStringLiteral(bit) if bit.len() == 1 => Some(bit),
            Value::HexStringLiteral(digits) => String::from_utf8(hex::decode(digits).ok()?).ok(),
            Value::Boolean(truth) => Some(u8::from(truth).to_string()),
            Value::Null => Some(String::new()),
            _ => None,
        },
        Expr::Prefixed { prefix, value }
            if ["_utf8", "_binary"].iter().any(|set| prefix.value.to_lowercase().starts_with(set)) =>
        {
            literal(*value)
        }
        Expr::Identifier(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
        {
            Some(String::new())
        }
        _ => None,
    }
}

/// As MySQL does it. The parser's own would turn `\a` and `\f` into control characters.
fn unescape(quoted: &str, quote: char) -> String {
    let (mut text, mut characters) = (String::with_capacity(quoted.len()), quoted.chars());
    while let Some(character) = characters.next() {
        if character != '\\' && character != quote {
            text.push(character);
            continue;
        }
        match characters.next() {
            Some('0') => text.push('\0'),
            Some('b') => text.push('\u{8}'),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some('Z') => text.push('\u{1a}'),
            Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
            other => text.extend(other),
        }
    }
    text
}
