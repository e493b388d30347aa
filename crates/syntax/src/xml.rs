//! The tokenizer checks the grammar. Whether tags, attributes and entities agree is left to its user.

use std::collections::{BTreeSet, HashMap};

use xmlparser::{
    ElementEnd, EntityDefinition, Error, Reference, StrSpan, Stream, StreamError, Token, Tokenizer,
};

use super::{DEPTH_MAX, Fault, start_of_row};

/// What the references in one entity, or in the whole document, may stand for, in bytes.
const EXPANDED_MAX: usize = 10 << 20;

pub(super) fn check(text: &str) -> Result<(), Fault> {
    let mut open = Vec::new();
    let mut attributes = BTreeSet::new();
    let mut entities = Entities::default();
    let mut has_root = false;
    for token in Tokenizer::from(text) {
        match token.map_err(|error| explain(text, error, has_root && open.is_empty()))? {
            Token::DtdStart { external_id, .. } | Token::EmptyDtd { external_id, .. } => {
                entities.has_external_dtd = external_id.is_some();
            }
            // A parameter entity is harmless, since the tokenizer refuses its use.
            Token::EntityDeclaration { name, span, .. } if text[span.start()..name.start()].contains('%') => {
            }
            Token::EntityDeclaration { name, definition, .. } => {
                entities.declare(name.as_str(), definition)?
            }
            Token::ElementStart { span, .. } => {
                if open.len() == DEPTH_MAX {
                    return Err(Fault::too_deep(span.start()));
                }
                open.push((&span.as_str()["<".len()..], span.start()));
                attributes.clear();
                has_root = true;
            }
            Token::Attribute { local, value, span, .. } => {
                if !attributes.insert(&text[span.start()..local.end()]) {
                    return Err(Fault::new(span.start(), "duplicate attribute"));
                }
                entities.follow(value)?;
            }
            Token::ElementEnd { end: ElementEnd::Empty, .. } => _ = open.pop(),
            Token::ElementEnd { end: ElementEnd::Close(_, local), span } => {
                if let Some((name, _)) = open.pop()
                    && name != &text[span.start() + "</".len()..local.end()]
                {
                    return Err(Fault::new(span.start(), format!("expected </{name}>")));
                }
            }
            Token::Text { text } => entities.follow(text)?,
            _ => {}
        }
    }
    match open.pop() {
        Some((_, start)) => Err(Fault::new(start, "this element is never closed")),
        None if has_root => Ok(()),
        None => Err(Fault::new(text.len(), "no root element")),
    }
}

#[derive(Default)]
struct Entities<'a> {
    /// In bytes, were they expanded.
    sizes: HashMap<&'a str, usize>,
    /// It is never read, so it may declare anything.
    has_external_dtd: bool,
    expanded: usize,
}

impl<'a> Entities<'a> {
    fn declare(&mut self, name: &'a str, definition: EntityDefinition) -> Result<(), Fault> {
        let size = match definition {
            EntityDefinition::EntityValue(value) => self.measure(value, value.as_str().len(), true)?,
            EntityDefinition::ExternalId(_) => 0,
        };
        self.sizes.entry(name).or_insert(size);
        Ok(())
    }

    fn follow(&mut self, text: StrSpan) -> Result<(), Fault> {
        self.expanded = self.measure(text, self.expanded, false)?;
        Ok(())
    }

    /// Adds what the references in `text` stand for to `size`.
    fn measure(&self, text: StrSpan, mut size: usize, in_entity: bool) -> Result<usize, Fault> {
        for (at, _) in text.as_str().match_indices('&') {
            let fault = |cause| Err(Fault::new(text.start() + at, cause));
            let rest = &text.as_str()[at..];
            let mut stream = Stream::from(rest);
            match stream.consume_reference() {
                Err(_) => return fault("`&` begins no valid reference; write it as `&amp;`"),
                // An entity's text is read twice, so `&#38;name;` would be a reference that is not measured.
                Ok(Reference::Char('&'))
                    if in_entity && rest.starts_with("&#") && !stream.starts_with(b"#") =>
                {
                    return fault("an entity may not spell a reference with `&#38;`");
                }
                Ok(Reference::Char(_)) => {}
                Ok(Reference::Entity(name)) => match self.sizes.get(name) {
                    Some(more) => size += more,
                    None if self.has_external_dtd && !in_entity => {}
                    None => return fault("this entity has not been declared"),
                },
            }
            if size > EXPANDED_MAX {
                return fault("entities expand to too much");
            }
        }
        Ok(size)
    }
}

/// An error names where its token begins, and most causes name a better place.
fn explain(text: &str, error: Error, after_root: bool) -> Fault {
    let (place, cause) = match error {
        Error::UnknownToken(place) if after_root => (place, "content after the root element".to_owned()),
        Error::UnknownToken(place) => (place, "unexpected content".to_owned()),
        Error::InvalidDeclaration(cause, start)
        | Error::InvalidComment(cause, start)
        | Error::InvalidPI(cause, start)
        | Error::InvalidDoctype(cause, start)
        | Error::InvalidEntity(cause, start)
        | Error::InvalidElement(cause, start)
        | Error::InvalidAttribute(cause, start)
        | Error::InvalidCdata(cause, start)
        | Error::InvalidCharData(cause, start) => match cause {
            StreamError::NonXmlChar(character, place) => (place, format!("{character:?} is not allowed")),
            StreamError::InvalidChar(_, wanted, place) => {
                (place, format!("expected `{}`", char::from(wanted)))
            }
            StreamError::InvalidCharMultiple(_, _, place) => (place, "unexpected character".to_owned()),
            StreamError::InvalidQuote(_, place) => (place, "expected a quote".to_owned()),
            StreamError::InvalidSpace(_, place) => (place, "expected a space".to_owned()),
            StreamError::InvalidString(wanted, place) => (place, format!("expected '{wanted}'")),
            _ => (start, cause.to_string()),
        },
    };
    let row = start_of_row(text, place.row as usize);
    let column = text[row..].chars().take((place.col as usize).saturating_sub(1)).map(char::len_utf8);
    Fault::new(row + column.sum::<usize>(), cause)
}
