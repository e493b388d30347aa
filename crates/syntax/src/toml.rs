//! Checks TOML from the parser's events. Only keys are kept, as a tree can be hundreds of times the text's
//! size.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use itertools::Itertools;
use toml_datetime::Datetime;
use toml_parser::decoder::{Encoding, ScalarKind};
use toml_parser::lexer::TokenKind;
use toml_parser::parser::{EventReceiver, ValidateWhitespace, parse_document};
use toml_parser::{ErrorSink, Expected, ParseError, Raw, Source, Span};

use super::diagnostic::{DEPTH_MAX, Diagnostic};

/// Bounds the memory. 10 MiB of text has more keys only if most of it is dots and single letters.
const KEYS_MAX: usize = 1_500_000;

/// Bounds the memory for one statement. Each value, comma and run of spaces is a token.
const TOKENS_MAX: usize = 2_000_000;

pub(super) fn check(text: &str) -> Result<(), Diagnostic> {
    let source = Source::new(text);
    let first_error = OnceCell::new();
    let mut report = |error| _ = first_error.get_or_init(|| explain(&error));
    let mut checker = Checker { text, first_error: &first_error, keys: Keys::default() };
    // The parser needs all its tokens at once, and they are large, so it is given one statement at a time.
    let (mut statement, mut brackets) = (Vec::new(), 0_usize);
    for token in source.lex() {
        if statement.len() == TOKENS_MAX {
            return Err(Diagnostic::new(
                token.span().start(),
                format_args!("one value has more than {TOKENS_MAX} tokens"),
            ));
        }
        statement.push(token);
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => brackets += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                brackets = brackets.saturating_sub(1)
            }
            _ => {}
        }
        let ends = token.kind() == TokenKind::Eof || (token.kind() == TokenKind::Newline && brackets == 0);
        if ends || brackets > DEPTH_MAX {
            parse_document(&statement, &mut ValidateWhitespace::new(&mut checker, source), &mut report);
            statement.clear();
            if first_error.get().is_some() {
                break;
            }
        }
    }
    first_error.into_inner().map_or(Ok(()), Err)
}

fn explain(error: &ParseError) -> Diagnostic {
    let offset = error.unexpected().or(error.context()).map_or(0, |span| span.start());
    let mut expected = error.expected().unwrap_or_default().iter().filter_map(|expected| match expected {
        Expected::Literal(literal) => Some(format!("`{literal}`")),
        Expected::Description(description) => Some((*description).to_owned()),
        _ => None,
    });
    match expected.join(" or ").as_str() {
        "" => Diagnostic::new(offset, error.description()),
        expected => Diagnostic::new(offset, format_args!("{}, expected {expected}", error.description())),
    }
}

struct Checker<'a> {
    text: &'a str,
    /// The first error. After an error the parser guesses, so later events are ignored.
    first_error: &'a OnceCell<Diagnostic>,
    keys: Keys<'a>,
}

impl<'a> Checker<'a> {
    /// Runs `step` unless there was an error. Returns false after any error, which stops the parser's
    /// recursion.
    fn step(&mut self, step: impl FnOnce(&mut Keys<'a>) -> Result<(), Diagnostic>) -> bool {
        self.first_error.get().is_none()
            && step(&mut self.keys).map_err(|error| self.first_error.set(error)).is_ok()
    }

    fn raw(&self, span: Span, encoding: Option<Encoding>) -> Raw<'a> {
        Raw::new_unchecked(self.text.get(span.start()..span.end()).unwrap_or_default(), encoding, span)
    }
}

impl EventReceiver for Checker<'_> {
    fn simple_key(&mut self, span: Span, encoding: Option<Encoding>, errors: &mut dyn ErrorSink) {
        let mut name = Cow::Borrowed("");
        self.raw(span, encoding).decode_key(&mut name, errors);
        self.step(|keys| keys.extend_path(name, span.start()));
    }

    fn scalar(&mut self, span: Span, encoding: Option<Encoding>, errors: &mut dyn ErrorSink) {
        let mut value = Cow::Borrowed("");
        let cause = match self.raw(span, encoding).decode_scalar(&mut value, errors) {
            ScalarKind::DateTime => value.parse::<Datetime>().err().map(|error| error.to_string()),
            ScalarKind::Integer(radix) => {
                let digits = value.trim_start_matches(['+', '-']);
                let is_number =
                    !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix.value()));
                (!is_number).then(|| "the number has no digits".into())
            }
            ScalarKind::Float => value.parse::<f64>().err().map(|error| error.to_string()),
            _ => None,
        };
        if let Some(cause) = cause {
            errors.report_error(ParseError::new(cause).with_unexpected(span));
        }
    }

    fn key_val_sep(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.step(|keys| keys.define(Kind::Value));
    }

    fn std_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.step(|keys| keys.define(Kind::Table));
    }

    fn array_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.step(|keys| keys.define(Kind::TableArray));
    }

    fn inline_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.step(|keys| keys.enter(span.start()))
    }

    fn array_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.step(|keys| keys.enter(span.start()))
    }

    fn inline_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.keys.leave();
    }

    fn array_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.keys.leave();
    }
}

/// How a key was defined, which decides what may be added under it.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// `a` in `[a.b]`
    Implied,
    /// `a` in `a.b = 1`
    Dotted,
    /// `[a]`
    Table,
    /// `[[a]]`
    TableArray,
    /// `a = 1`
    Value,
}

/// A table or an array.
#[derive(Clone, Copy, Default)]
struct Scope {
    id: u32,
    depth: usize,
}

#[derive(Default)]
struct Keys<'a> {
    /// Maps a scope's id and a key in that scope to the key's own id and kind.
    known: HashMap<(u32, Cow<'a, str>), (u32, Kind)>,
    last_id: u32,
    /// The parts of the key being read, with their offsets.
    path: Vec<(Cow<'a, str>, usize)>,
    /// The table of the last `[header]`.
    section: Scope,
    inline: Vec<Scope>,
    /// The depth of the scope that holds the next value.
    depth: usize,
}

impl<'a> Keys<'a> {
    fn extend_path(&mut self, name: Cow<'a, str>, at: usize) -> Result<(), Diagnostic> {
        if self.path.len() == DEPTH_MAX {
            return Err(Diagnostic::too_deep(at));
        }
        self.path.push((name, at));
        Ok(())
    }

    fn define(&mut self, last: Kind) -> Result<(), Diagnostic> {
        let (mut scope, parent) = match last {
            Kind::Value => (*self.inline.last().unwrap_or(&self.section), Kind::Dotted),
            _ => (Scope::default(), Kind::Implied),
        };
        let parents = self.path.len().saturating_sub(1);
        for (index, (name, at)) in self.path.drain(..).enumerate() {
            let wanted = if index < parents { parent } else { last };
            if wanted != Kind::Value && scope.depth + 1 == DEPTH_MAX {
                return Err(Diagnostic::too_deep(at));
            }
            if self.known.len() == KEYS_MAX {
                return Err(Diagnostic::new(at, format_args!("more than {KEYS_MAX} keys")));
            }
            self.last_id += 1;
            let (id, kind) = self.known.entry((scope.id, name)).or_insert((self.last_id, wanted));
            match (*kind, wanted) {
                _ if *id == self.last_id => {}
                (Kind::TableArray, Kind::TableArray) => *id = self.last_id,
                (Kind::Implied, Kind::Table | Kind::Dotted) => *kind = wanted,
                (Kind::Dotted, Kind::Dotted) => {}
                (found, Kind::Implied) if found != Kind::Value => {}
                _ => return Err(Diagnostic::new(at, "duplicate key")),
            }
            self.depth = scope.depth;
            scope = Scope { id: *id, depth: scope.depth + 1 };
        }
        if last != Kind::Value {
            self.section = scope;
        }
        Ok(())
    }

    fn enter(&mut self, at: usize) -> Result<(), Diagnostic> {
        self.depth += 1;
        if self.depth >= DEPTH_MAX {
            return Err(Diagnostic::too_deep(at));
        }
        self.last_id += 1;
        self.inline.push(Scope { id: self.last_id, depth: self.depth });
        Ok(())
    }

    fn leave(&mut self) {
        self.inline.pop();
        self.depth = self.inline.last().unwrap_or(&self.section).depth;
    }
}
