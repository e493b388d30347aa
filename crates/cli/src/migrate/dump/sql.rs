//! Parses one statement, with its strings read as MySQL reads them.

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{AssignmentTarget, Expr, ObjectName, Value};
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::statements::Statement;

/// The parser needs a few hundred bytes for each token. This limit allows about 15,000 configs in one
/// statement.
const PUNCTUATION_MAX: usize = 1_000_000;
/// The parser nests a chain of operators, and dropping a deep tree would overflow the stack.
const TOKENS_IN_A_VALUE_MAX: usize = 200;

/// The mysql client reads a CRLF in the file as LF, within a string too.
pub fn parse(statement: &Statement) -> Result<ast::Statement, String> {
    if statement.code.iter().filter(|byte| !byte.is_ascii_alphanumeric()).count() > PUNCTUATION_MAX {
        return Err("it has too many values for one statement".into());
    }
    parse_text(&text_of(statement)?.replace("\r\n", "\n"), statement.line)
}

/// Parses a statement with each CRLF kept, or returns `None` if no string has one. Call it only after
/// [`parse`] succeeded, since it does not check the size limit.
pub fn parse_with_crlf(statement: &Statement) -> Option<ast::Statement> {
    let count = |bytes: &[u8]| bytes.windows(2).filter(|pair| *pair == b"\r\n").count();
    let text = text_of(statement).ok().filter(|_| count(&statement.text) > count(&statement.code))?;
    parse_text(text, statement.line).ok()
}

fn text_of(statement: &Statement) -> Result<&str, &'static str> {
    str::from_utf8(&statement.text).map_err(|_| "it is not UTF-8")
}

fn parse_text(text: &str, line: usize) -> Result<ast::Statement, String> {
    // The parser's messages quote the text, which may be a secret.
    let broken = |error: &dyn std::fmt::Display| {
        let error = error.to_string();
        let row = error
            .rsplit_once("at Line: ")
            .and_then(|(_, rest)| rest.split(',').next()?.parse::<usize>().ok());
        let place =
            row.map_or(String::new(), |row| format!(", from line {} on", line + row.saturating_sub(1)));
        format!("it is not valid SQL{place}")
    };
    let dialect = MySqlDialect {};
    let mut tokens = Tokenizer::new(&dialect, text)
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(|error| broken(&error))?;
    check_depth(tokens.iter().map(|found| &found.token))?;
    for found in &mut tokens {
        match &mut found.token {
            Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => {
                *text = unescape(text, '\'')
            }
            Token::DoubleQuotedString(text) => *text = unescape(text, '"'),
            _ => {}
        }
    }
    let parsed = Parser::new(&dialect).with_tokens_with_locations(tokens).parse_statements();
    parsed
        .map_err(|error| broken(&error))?
        .into_iter()
        .exactly_one()
        .map_err(|_| "it is not one statement".into())
}

fn check_depth<'a>(tokens: impl Iterator<Item = &'a Token>) -> Result<(), &'static str> {
    const OF_QUERIES: [Keyword; 5] =
        [Keyword::SELECT, Keyword::UNION, Keyword::EXCEPT, Keyword::INTERSECT, Keyword::MINUS];
    // `count` is the number of tokens since the last comma. `outer` saves it for each open bracket.
    let (mut count, mut outer) = (0, Vec::new());
    for token in tokens {
        match token {
            Token::Word(word) if OF_QUERIES.contains(&word.keyword) => {
                return Err("it takes its rows from a query");
            }
            Token::Whitespace(_) => {}
            Token::Comma => count = 0,
            Token::LParen | Token::LBracket | Token::LBrace => outer.push(count),
            Token::RParen | Token::RBracket | Token::RBrace => count = outer.pop().unwrap_or(count) + 1,
            _ => count += 1,
        }
        if count.max(outer.len()) > TOKENS_IN_A_VALUE_MAX {
            return Err("it has too long an expression");
        }
    }
    Ok(())
}

pub fn column_name(column: &ObjectName) -> String {
    column.0.last().and_then(|part| part.as_ident()).map(|ident| ident.value.clone()).unwrap_or_default()
}

pub fn assigned(target: &AssignmentTarget) -> String {
    if let AssignmentTarget::ColumnName(column) = target { column_name(column) } else { String::new() }
}

/// The text of a literal, or `None` for any other expression. `NULL` gives the empty string.
pub fn literal(value: &Expr) -> Option<String> {
    match value {
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text)
            | Value::DoubleQuotedString(text)
            | Value::NationalStringLiteral(text)
            | Value::Number(text, _) => Some(text.clone()),
            Value::SingleQuotedByteStringLiteral(bit) if bit.len() == 1 => Some(bit.clone()),
            Value::HexStringLiteral(digits) => String::from_utf8(hex::decode(digits).ok()?).ok(),
            Value::Boolean(truth) => Some(u8::from(*truth).to_string()),
            Value::Null => Some(String::new()),
            _ => None,
        },
        Expr::Prefixed { prefix, value }
            if ["_utf8", "_binary"].iter().any(|set| prefix.value.to_lowercase().starts_with(set)) =>
        {
            literal(value)
        }
        Expr::Identifier(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
        {
            Some(String::new())
        }
        _ => None,
    }
}

/// Unescapes as MySQL does. sqlparser would turn `\a` and `\f` into control characters.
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
