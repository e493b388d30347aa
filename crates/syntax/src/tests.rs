use itertools::Itertools;
use model::config::ConfigType;
use model::config::ConfigType::{Html, Json, Properties, Text, Toml, Xml, Yaml};

use super::check_syntax;
use super::diagnostic::DEPTH_MAX;

const GOOD: &[(ConfigType, &str)] = &[
    (Text, "{"),
    (Html, "<p><br>&"),
    (Json, "[{\n  \"resource\": \"/订单\",\n  \"count\": 2.5,\n  \"on\": true,\n  \"app\": null\n}, -1]\n"),
    (Json, r#"{"port": ${PORT:8080}, "a": [${a:${b}}, ${c: d}, -${e}], "b": "${open", "c": "\"${"}"#),
    (Json, r#"{"name": ${NAME:"a}"}, "list": ${LIST:["a", {}]}, "城": ${城:市}}"#),
    (Yaml, ""),
    (Yaml, "# only a comment\n"),
    (Yaml, "---\n---\na: 1\n---\n# none\n---\na: 2\n...\n"),
    (Yaml, "a: !secret x\nb: !!set {c, d}\ne: |\n  f: [\n  \tg\n? [h]\n: i\n"),
    (Yaml, "a: &a {x: 1}\nb: &b {y: 1}\nc:\n  <<: [*a, *b]\n  x: 2\nd:\n  <<: *a\n  <<: *b\n"),
    (Yaml, "1: a\n\"1\": a\nb: {b: b}\nc: [c, c]\nd: [\n  1\n]\n"),
    (Yaml, "url: ${URL:jdbc:h2:mem:a?b=c&d}\nlist: ['${A}']\n${A}: it's\n${B}: 2\n"),
    (Yaml, "a: \"x\"#note\nb: ['#', \"\\\"#\"]#\nc: 'it''s'#note\n"),
    (Yaml, "a: b\tc\t# d\te\nf: \"\tg\"\nh:\ni\t: 1\t\n"),
    (Json, "// note\n{\"a\": 1 // note\n, /* \" */ \"b\": \"//\"}"),
    (Toml, ""),
    (Toml, "a.b = 1\na.c = 2020-02-29T10:00:00Z\n[d.e]\n[d]\nf = [\n  {g = 1}, # h\n  {g = 2},\n]\n"),
    (Toml, "[[a]]\nb = 1\n[a.c]\n[[a]]\nb = '''\n[\n'''\n[a.c]\n[d]\ne.f = 1\n[d.e.g]"),
    (Toml, "port = ${PORT}\n${A} = [${B:#fff}, ${a:${b}}]\n${B} = {c = ${c: it's}}\n[${C}]\n"),
    (Xml, "<?xml version=\"1.0\" encoding=\"GBK\"?>\n<!-- 日志 -->\n<a b='${c:-d}'>%d &lt; &#x41;<e/></a>\n"),
    (Xml, "<!DOCTYPE m PUBLIC \"-//a//DTD M//EN\"\n  \"m.dtd\">\n<m><![CDATA[a < b && c]]>#{id}&nbsp;</m>"),
    (Xml, "<!DOCTYPE a [<!ENTITY b 'c'><!ENTITY d '&b;/e'><!ENTITY f SYSTEM 'f.xml'>]><a g='&d;'>&f;</a>"),
    (Xml, "<x:a x:b='1' b='2'><x:a b='3'/></x:a >"),
    (Properties, "a=配置\nb=\\uD83D\\uDE00\nc=C:\\Program Files\\app\\\\users\na: ${b}\nd=\\"),
    (Properties, "# C:\\users\n  ! \\u\na=\\uD83D\\ude00 配置\nb=\\u00\\\n   41\nc=\\"),
];

const BAD: &[(ConfigType, &str, usize, usize, &str)] = &[
    (Json, "", 1, 1, "EOF"),
    (Json, "{\n  \"a\": 1,\n}", 3, 1, "trailing comma"),
    (Json, "{\"配置\": 1} x", 1, 11, "trailing characters"),
    (Json, "[1,\n 2", 2, 3, "EOF"),
    (Json, "[\"a\n\"]", 1, 4, "control character"),
    (Json, "[配]", 1, 2, "expected value"),
    (Json, "[${配置}, 1,]", 1, 11, "trailing comma"),
    (Json, "[${A,\n 1}]", 1, 2, "expected value"),
    (Json, r#"["${a" "b}"]"#, 1, 8, "expected `,`"),
    (Yaml, "a:\n  b: 1\n c: 2\n", 3, 2, "expected key"),
    (Yaml, "a: 1\n  b: 2\n", 2, 4, "mapping values"),
    (Yaml, "a:\n\tb: 1\n", 2, 2, "tab"),
    (Yaml, "a:\n  b: 1\n\t\n\tc: 2\n", 3, 1, "tab"),
    (Yaml, "a: 1\n\t\nb: 2", 2, 1, "tab"),
    (Yaml, "a:\t1", 1, 3, "tab"),
    (Yaml, "a: \"x\"\t", 1, 7, "tab"),
    (Yaml, "a: ${X: y}", 1, 7, "put the value in quotes"),
    (Yaml, "a: {b: ${X}}", 1, 9, "put the value in quotes"),
    (Yaml, "a: 1\nb:\u{a0}2\nc: 3\n", 2, 3, "no-break space"),
    (Yaml, "a:\n  b:\u{a0}2\n  c: 3\n", 2, 5, "no-break space"),
    (Json, "{\"a\":\u{a0}1}", 1, 6, "no-break space"),
    (Toml, "a =\u{a0}1", 1, 4, "no-break space"),
    (Yaml, "a: @project.version@\n", 1, 4, "Maven"),
    (Toml, "a = 0x", 1, 5, "digits"),
    (Yaml, "配置: *a\n", 1, 5, "unknown anchor"),
    (Yaml, "a: &a 1\n---\nb: *a\n", 3, 4, "unknown anchor"),
    (Yaml, "a: &a [*a]\n", 1, 8, "its own anchor"),
    (Yaml, "# 配置\na:\n  b: [1]\n  'b': 2\n", 4, 3, "duplicate key"),
    (Yaml, "a: ${A}\n${B}: 1\n${B}: 2\n", 3, 1, "duplicate key"),
    (Yaml, "a: \"${b\" c}\n", 1, 10, "trailing content"),
    (Toml, "a = 1\n\"a\" = 2\n", 2, 1, "duplicate key"),
    (Toml, "[a]\n[b]\n[a]\n", 3, 2, "duplicate key"),
    (Toml, "a.b = 1\n[a]\n", 2, 2, "duplicate key"),
    (Toml, "[a.b]\n[a]\nb.c = 1\n", 3, 1, "duplicate key"),
    (Toml, "a = {b = 1}\n[a.c]\n", 2, 2, "duplicate key"),
    (Toml, "a = []\n[[a]]\n", 2, 3, "duplicate key"),
    (Toml, "a = {b = 1, b = 2}\n", 1, 13, "duplicate key"),
    (Toml, "a = ${A}\n'配' = b\n", 2, 7, "quoted"),
    (Toml, "a = 2021-02-30\n", 1, 5, "date"),
    (Toml, "[a\nb = 1\n", 1, 3, "unclosed table"),
    (Xml, "<!-- a -->", 1, 11, "no root"),
    (Xml, "<a>\n  <b>配置</c>\n</a>", 2, 8, "expected </b>"),
    (Xml, "<a>\n  <b>\n", 2, 3, "never closed"),
    (Xml, "<a/>\n<b/>", 2, 1, "after the root"),
    (Xml, "<a>\nb & c</a>", 2, 3, "&amp;"),
    (Xml, "<a b='?c=1&d=2'/>", 1, 11, "&amp;"),
    (Xml, "<a>&nbsp;</a>", 1, 4, "not been declared"),
    (Xml, "<a b='1' b='2'/>", 1, 10, "duplicate attribute"),
    (Xml, "<a\n 配=1/>", 2, 4, "expected a quote"),
    (Xml, "<!DOCTYPE a [<!ENTITY b '&b;'>]><a/>", 1, 26, "not been declared"),
    (Xml, "<!DOCTYPE a [<!ENTITY b '&#38;b;'>]><a/>", 1, 26, "may not spell"),
    (Properties, "# \\u\n配置=C:\\users\n", 2, 6, "four hex digits"),
    (Properties, "a=\\u0041\\\n  # \\u12", 2, 5, "four hex digits"),
    (Properties, "a=\\u+123", 1, 3, "four hex digits"),
    (Properties, "a=1\rb=\\u1\\", 2, 3, "four hex digits"),
];

/// Returns the text unchanged, and as Windows saves it.
fn with_windows_encoding(text: &str) -> [String; 2] {
    [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))]
}

#[track_caller]
fn assert_refused(syntax: ConfigType, text: &str, line: usize, column: usize, cause: &str) {
    let error = check_syntax(syntax, text).err();
    let found = error.as_ref().map(|error| (error.line, error.column, error.cause.contains(cause)));
    assert_eq!(found, Some((line, column, true)), "{text:.100}\n{error:?}");
}

#[test]
fn real_files_pass() {
    for &(syntax, text) in GOOD {
        for text in with_windows_encoding(text) {
            assert_eq!(check_syntax(syntax, &text).map(drop), Ok(()), "{text}");
        }
    }
}

#[test]
fn mistakes_are_located() {
    for &(syntax, text, line, column, cause) in BAD {
        for text in with_windows_encoding(text) {
            assert_refused(syntax, &text, line, column, cause);
        }
    }
}

#[test]
fn nonportable_content_passes_with_a_warning() {
    for (syntax, text, position) in [
        (Yaml, "a: 1\npassword: !Abc123\n", Some((2, 11))),
        (Yaml, "rules:\n- !SHARDING\n  tables: {}\n", Some((2, 3))),
        (Yaml, "a: !!str 1\nb: '!x'\n", None),
        (Json, "{\"port\": ${PORT}}", Some((1, 10))),
        (Json, "{\"port\": \"${PORT}\"}", None),
    ] {
        let warning = check_syntax(syntax, text).unwrap();
        assert_eq!(warning.map(|warning| (warning.line, warning.column)), position, "{text}");
    }
}

#[test]
fn an_error_names_the_position_and_the_syntax() {
    let error = check_syntax(Json, "[1,]").unwrap_err();
    assert_eq!(error.to_string(), "line 1, column 4: trailing comma (checked as json)");
}

#[test]
fn nesting_is_limited() {
    // The root of a TOML file is a level too.
    for (syntax, head, open, middle, close, levels, column) in [
        (Json, "", "[", "", "]", DEPTH_MAX, 128),
        (Json, "", "{\"a\":", "1", "}", DEPTH_MAX, 636),
        (Yaml, "", "[", "", "]", DEPTH_MAX, 128),
        (Yaml, "", "- ", "a", "", DEPTH_MAX, 255),
        (Toml, "a=", "[", "", "]", DEPTH_MAX - 1, 129),
        (Toml, "", "a.", "a=1", "", DEPTH_MAX - 1, 255),
        (Toml, "[", "a.", "a]", "", DEPTH_MAX - 2, 256),
        (Toml, "a=", "{a.a=", "1", "}", DEPTH_MAX / 2, 318),
        (Xml, "", "<a>", "", "</a>", DEPTH_MAX, 382),
    ] {
        let nested = |levels| format!("{head}{}{middle}{}", open.repeat(levels), close.repeat(levels));
        assert_eq!(check_syntax(syntax, &nested(levels)), Ok(None), "{open}");
        assert!(check_syntax(syntax, &nested(levels + 1)).is_err(), "{open}");
        assert_refused(syntax, &nested(100_000), 1, column, "levels deep");
    }
}

#[test]
fn yaml_bombs_are_refused() {
    let levels = |count, width| {
        let level = |n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); width].join(","));
        format!("a0: &a0 x\n{}", (1..count).map(level).join(""))
    };
    assert_refused(Yaml, &levels(30, 10), 8, 10, "expand to too much");
    assert_refused(Yaml, &levels(200, 1), 128, 14, "levels deep");
    let wide = format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(1000));
    assert_refused(Yaml, &wide, 371, 3, "expand to too much");
}

#[test]
fn xml_bombs_are_refused() {
    let level = |n| format!("<!ENTITY a{n} '{}'>\n", format!("&a{};", n - 1).repeat(10));
    let deep = format!("<!DOCTYPE a [<!ENTITY a0 ''>\n{}]><a>&a29;</a>", (1..30).map(level).join(""));
    assert_refused(Xml, &deep, 8, 22, "expand to too much");
    let wide = format!("<!DOCTYPE a [<!ENTITY b '{}'>]><a>{}</a>", "x".repeat(1 << 20), "\n&b;".repeat(99));
    assert_refused(Xml, &wide, 12, 1, "expand to too much");
}

#[test]
fn large_files_pass() {
    let many = |count, pattern: &str| (0..count).map(|n| pattern.replace('N', &n.to_string())).join("");
    for (syntax, text) in [
        (Json, format!("[{}${{{}}}]", many(20_000, "${kN},"), "a".repeat(100_000))),
        (Yaml, format!("a: &a\n{}{}", many(50, "  keyN: value\n"), many(10_000, "sN:\n  <<: *a\n"))),
        (Yaml, many(20_000, "${N}:  [&aN '${A}', *aN]#\t\n")),
        (Toml, many(20_000, "${N}.a = ${A}\n")),
        (Xml, format!("<a{}/>", many(20_000, " bN=''"))),
    ] {
        assert_eq!(check_syntax(syntax, &text).map(drop), Ok(()));
    }
}

#[test]
fn fuzzed_content_passes_or_fails_at_a_valid_position() {
    let samples = GOOD.iter().map(|case| case.1).chain(BAD.iter().map(|case| case.1)).collect_vec();
    base::fuzz::run_on_text(&samples, |text| {
        for syntax in [Json, Yaml, Toml, Xml, Properties] {
            let (Err(error) | Ok(Some(error))) = check_syntax(syntax, text) else { continue };
            let lines = text.replace("\r\n", "\n");
            let line = lines.split(['\n', '\r']).nth(error.line - 1).unwrap();
            assert!((1..=line.chars().count() + 1).contains(&error.column), "{error}");
            assert!(!error.cause.is_empty() && !error.cause.contains(char::is_control), "{error}");
        }
    });
}
