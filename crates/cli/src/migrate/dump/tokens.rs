//! Inspects the tokens of a statement without parsing it.

use itertools::Itertools;
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

/// Enough for any statement but an insert, of which only the table name is needed.
const CODE_BYTES_READ: usize = 64 << 10;

/// The keywords that begin a constraint or an index, rather than a column, in `CREATE TABLE`.
const CONSTRAINTS: [&str; 8] =
    ["CHECK", "CONSTRAINT", "FOREIGN", "FULLTEXT", "INDEX", "KEY", "PRIMARY", "UNIQUE"];

/// Returns the tokens up to the first error, without whitespace.
pub fn tokens(code: &[u8]) -> Vec<Token> {
    let (code, mut found) = (String::from_utf8_lossy(&code[..code.len().min(CODE_BYTES_READ)]), Vec::new());
    Tokenizer::new(&MySqlDialect {}, &code).tokenize_with_location_into_buf(&mut found).ok();
    found
        .into_iter()
        .map(|found| found.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .collect()
}

pub fn keyword(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    }
}

pub fn is_one_of(token: &Token, keywords: &[&str]) -> bool {
    keyword(token).is_some_and(|word| keywords.contains(&word.as_str()))
}

/// Takes the first word of each item, because tools write column options that sqlparser does not know.
pub fn column_names(definition: &[Token]) -> Vec<String> {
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

pub fn renames_table(alteration: &[Token]) -> bool {
    let mut pairs = alteration.iter().tuple_windows();
    pairs.any(|(token, next)| is_one_of(token, &["RENAME"]) && !is_one_of(next, &["COLUMN", "INDEX", "KEY"]))
}

pub fn added_columns(alteration: &[Token]) -> impl Iterator<Item = String> {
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
