//! Splits a script into statements, as the mysql client does. It works on bytes, since other tables may hold
//! binary data.

use std::io::{BufRead, Read};

use anyhow::{Result, bail, ensure};

/// The same as MySQL's default `max_allowed_packet`.
const STATEMENT_BYTES_MAX: usize = 64 << 20;

/// Why a dump cannot be read.
#[derive(Debug, Clone, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    pub line: usize,
    pub cause: String,
}

#[derive(Default)]
pub struct Statement {
    /// The line on which the statement begins.
    pub line: usize,
    /// The statement with its comments replaced by whitespace.
    pub text: Vec<u8>,
    /// `text` with all strings emptied, so that their content is never mistaken for SQL.
    pub code: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Code,
    Quoted(u8),
    Comment,
}

struct Splitter {
    statement: Statement,
    mode: Mode,
    /// Within `/*! … */`, whose content MySQL runs.
    is_conditional: bool,
    /// mysqldump terminates every statement, so an unterminated one means that its file is truncated.
    is_from_mysqldump: bool,
    delimiter: Vec<u8>,
    line: usize,
}

pub fn for_each(mut script: impl BufRead, mut take: impl FnMut(Statement) -> Result<()>) -> Result<()> {
    match script.fill_buf()? {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            bail!("it is UTF-16, as PowerShell's > writes it; dump it again with --result-file")
        }
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => bail!("it is compressed; unpack it"),
        _ => {}
    }
    let mut splitter = Splitter {
        statement: Statement::default(),
        mode: Mode::Code,
        is_conditional: false,
        is_from_mysqldump: false,
        delimiter: b";".into(),
        line: 0,
    };
    let mut line = Vec::new();
    while script.by_ref().take(STATEMENT_BYTES_MAX as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        splitter.line += 1;
        let cause = || {
            format!(
                "a statement has over {} MiB; dump with mysqldump, which splits it",
                STATEMENT_BYTES_MAX >> 20
            )
        };
        ensure!(
            line.len() + splitter.statement.text.len() <= STATEMENT_BYTES_MAX,
            ParseError { line: splitter.line, cause: cause() }
        );
        splitter.add_line(&line, &mut take)?;
        line.clear();
    }

    let Splitter { statement, mode, line, is_from_mysqldump, .. } = splitter;
    if mode != Mode::Code
        || (!statement.text.is_empty() && (is_from_mysqldump || !statement.looks_complete()))
    {
        let line = if statement.text.is_empty() { line } else { statement.line };
        bail!(ParseError {
            line,
            cause: "the file ends within what begins here; it is cut short, or a quote is not closed".into()
        });
    }
    if statement.text.is_empty() { Ok(()) } else { take(statement) }
}

impl Statement {
    /// Whether a last statement without a semicolon, as people often write it, looks complete.
    fn looks_complete(&self) -> bool {
        let code = self.code.trim_ascii_end();
        let count = |wanted| code.iter().filter(|byte| **byte == wanted).count();
        let is_insert = code.get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case(b"insert"));
        count(b'(') == count(b')')
            && match code.last() {
                Some(b')' | b'\'' | b'"') => true,
                last => !is_insert && last != Some(&b','),
            }
    }
}

impl Splitter {
    fn add_line(&mut self, mut rest: &[u8], take: &mut impl FnMut(Statement) -> Result<()>) -> Result<()> {
        if self.mode == Mode::Code && self.statement.text.is_empty() {
            // Files that are joined into one keep their byte order marks.
            rest = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest);
            self.is_from_mysqldump |=
                rest.starts_with(b"-- MySQL dump") || rest.starts_with(b"-- MariaDB dump");
            if let Some((word, delimiter)) = rest.trim_ascii().split_at_checked("delimiter ".len())
                && word.eq_ignore_ascii_case(b"delimiter ")
            {
                self.delimiter = delimiter.trim_ascii().into();
                return Ok(());
            }
        }
        while !rest.is_empty() {
            let used = if self.mode == Mode::Code && rest.starts_with(&self.delimiter) {
                Some(std::mem::take(&mut self.statement))
                    .filter(|ended| !ended.text.is_empty())
                    .map(&mut *take)
                    .transpose()?;
                self.delimiter.len()
            } else {
                self.step(rest)
            };
            rest = &rest[used..];
        }
        Ok(())
    }

    /// Returns how many bytes of `rest` were consumed.
    fn step(&mut self, rest: &[u8]) -> usize {
        let (used, kept, mode): (usize, &[u8], _) = match (self.mode, rest) {
            (Mode::Comment, [b'*', b'/', ..]) => (2, b" ", Mode::Code),
            (Mode::Comment, [b'\n', ..]) => (1, b"\n", Mode::Comment),
            (Mode::Comment, _) => (1, b"", Mode::Comment),
            (Mode::Quoted(b'\'' | b'"'), [b'\\', _, ..]) => (2, &rest[..2], self.mode),
            (Mode::Quoted(quote), [byte, ..]) if *byte == quote => (1, &rest[..1], Mode::Code),
            (Mode::Code, [quote @ (b'\'' | b'"' | b'`'), ..]) => (1, &rest[..1], Mode::Quoted(*quote)),
            (Mode::Code, [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..]) => {
                (rest.len(), b"\n", Mode::Code)
            }
            (Mode::Code, [b'-', b'-', ..]) if self.statement.text.is_empty() => {
                (rest.len(), b"\n", Mode::Code)
            }
            // MariaDB marks a directive for its own client with version 999999, which no server runs.
            (Mode::Code, [b'/', b'*', b'!', version @ ..]) if !version.starts_with(b"999999") => {
                self.is_conditional = true;
                (3 + version.iter().take_while(|byte| byte.is_ascii_digit()).count(), b" ", Mode::Code)
            }
            (Mode::Code, [b'*', b'/', ..]) if self.is_conditional => {
                self.is_conditional = false;
                (2, b" ", Mode::Code)
            }
            (Mode::Code, [b'/', b'*', ..]) => (2, b"", Mode::Comment),
            _ => (1, &rest[..1], self.mode),
        };
        let Statement { line, text, code } = &mut self.statement;
        if !text.is_empty() || !kept.trim_ascii().is_empty() {
            *line = if text.is_empty() { self.line } else { *line };
            text.extend(kept);
            if mode != self.mode || !matches!(mode, Mode::Quoted(b'\'' | b'"')) {
                code.extend(kept);
            }
        }
        self.mode = mode;
        used
    }
}
