//! The JSON of fastjson, which writes the integer keys of a map without quotes, as in `{0:"host:10911"}`.

use std::borrow::Cow;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};

/// Takes keys with or without quotes.
pub fn from_slice<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(&quoted(json))
}

/// Only keys of an integer type lose their quotes. A name that consists of digits keeps them.
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut json = Serializer::with_formatter(Vec::with_capacity(256), BareKeys::default());
    value.serialize(&mut json).expect("our keys are strings and integers, and a Vec takes any write");
    json.into_inner()
}

/// A number that is outside any string and comes before a colon can only be a key.
fn quoted(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut out, mut copied, mut position) = (Vec::new(), 0, 0);
    let length_while =
        |from: usize, holds: fn(&u8) -> bool| json[from..].iter().take_while(|byte| holds(byte)).count();
    while let Some(&byte) = json.get(position) {
        let start = position;
        position += 1;
        if byte == b'"' {
            while let Some(&byte) = json.get(position) {
                position += if byte == b'\\' { 2 } else { 1 };
                if byte == b'"' {
                    break;
                }
            }
        } else if byte == b'-' || byte.is_ascii_digit() {
            position += length_while(position, u8::is_ascii_digit);
            if json.get(position + length_while(position, u8::is_ascii_whitespace)) == Some(&b':') {
                out.extend(
                    [&json[copied..start], b"\"", &json[start..position], b"\""].into_iter().flatten(),
                );
                copied = position;
            }
        }
    }
    if copied == 0 {
        return json.into();
    }
    out.extend_from_slice(&json[copied..]);
    out.into()
}

/// serde_json writes an integer key as a string. So the opening quote of a key waits until its type is known.
#[derive(Default)]
struct BareKeys(Key);

#[derive(Default, PartialEq, Eq)]
enum Key {
    #[default]
    None,
    Begun,
    Bare,
}

impl BareKeys {
    fn open_quote<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        if std::mem::take(&mut self.0) == Key::Begun { out.write_all(b"\"") } else { Ok(()) }
    }
}

impl Formatter for BareKeys {
    fn begin_object_key<W: ?Sized + io::Write>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        self.0 = Key::Begun;
        CompactFormatter.begin_object_key(out, is_first)
    }

    fn begin_string<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        if self.0 == Key::Begun { Ok(()) } else { out.write_all(b"\"") }
    }

    fn write_i64<W: ?Sized + io::Write>(&mut self, out: &mut W, value: i64) -> io::Result<()> {
        if self.0 == Key::Begun {
            self.0 = Key::Bare;
        }
        CompactFormatter.write_i64(out, value)
    }

    fn write_i32<W: ?Sized + io::Write>(&mut self, out: &mut W, value: i32) -> io::Result<()> {
        self.write_i64(out, value.into())
    }

    fn write_string_fragment<W: ?Sized + io::Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        self.open_quote(out).and_then(|()| out.write_all(text.as_bytes()))
    }

    fn write_char_escape<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        escape: serde_json::ser::CharEscape,
    ) -> io::Result<()> {
        self.open_quote(out).and_then(|()| CompactFormatter.write_char_escape(out, escape))
    }

    fn end_string<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        let is_bare = self.0 == Key::Bare;
        self.open_quote(out).and_then(|()| if is_bare { Ok(()) } else { out.write_all(b"\"") })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;

    const SAMPLE: &str = r#"{"":{},"\"":{-1:"{0:\"",12:"3:"},"7":{0:""}}"#;

    #[test]
    fn integer_keys_alone_are_bare() {
        let maps: BTreeMap<String, BTreeMap<i32, String>> = from_slice(SAMPLE.as_bytes()).unwrap();
        assert_eq!(maps["\""], [(-1, "{0:\"".into()), (12, "3:".into())].into());
        assert_eq!(to_vec(&maps), SAMPLE.as_bytes());
    }

    #[test]
    fn fuzzed_json_means_what_it_does_to_a_standard_parser() {
        base::fuzz::run(&[SAMPLE, r#"{"a":[1,-2.5e3,"\\",{"0":1}]}"#], |json| {
            let lenient = from_slice::<Value>(json);
            if let Ok(standard) = serde_json::from_slice::<Value>(json) {
                assert_eq!(lenient.unwrap(), standard);
            }
        });
    }
}
