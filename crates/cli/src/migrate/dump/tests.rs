//! Mostly tests of rejected dumps. The system tests compare accepted dumps with what MariaDB reads.

use base::fuzz;

use super::*;

const INSERT: &str = "INSERT INTO config_info (data_id, group_id, content) VALUES";

fn error_of(sql: impl AsRef<[u8]>) -> String {
    Dump::read(sql.as_ref(), true).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_statement_that_cannot_be_read_is_named_by_its_line() {
    let first = format!("-- a comment\n{INSERT}\n('a', 'G', 'secret\n');\n");
    for (statement, cause) in [
        (format!("{INSERT}\n('b', 'G' 'secret' x y);"), "not valid SQL, from line 6 on"),
        (format!("{INSERT} ('b', 'G');"), "has 2 values"),
        (format!("{INSERT} ('b', 'G', 'secret"), "cut short"),
        ("INSERT INTO his_config_info VALUES (1),".into(), "cut short"),
        (format!("{INSERT} ('b', 'G', CONCAT('secret'));"), "content is not UTF-8 text, or is computed"),
        (format!("{INSERT} ('a', 'G', 'other');"), "has had /G/a since line 2"),
        (format!("LOCK TABLES x WRITE\n{INSERT} ('b', 'G', 'secret');"), "semicolon"),
        ("SELECT 1\nDELETE FROM config_info;".into(), "semicolon"),
        ("INSERT INTO config_in".into(), "cut short"),
        ("DELETE c FROM config_info c JOIN x;".into(), "not followed"),
        ("DELETE config_info FROM config_info JOIN x;".into(), "only conditions with ="),
        ("INSERT INTO \"config_info\" VALUES (1);".into(), "not followed"),
        ("INSERT INTO nacos-config.config_info VALUES (1);".into(), "not followed"),
        ("ALTER TABLE x RENAME TO config_info;".into(), "not followed"),
        ("ALTER TABLE config_info RENAME TO x;".into(), "renames config_info"),
        ("SET sql_mode = 'ANSI';".into(), "how strings are read"),
        (format!("{INSERT} ('a', 'G', 'x') ON DUPLICATE KEY UPDATE content = 'secret';"), "ON DUPLICATE KEY"),
        (format!("{INSERT} ('b', 'G', 1{});", "+f(1,1)".repeat(100_000)), "too long an expression"),
        (format!("{INSERT} (1){};", ",(1)".repeat(400_000)), "too many values"),
        ("INSERT INTO config_info SELECT * FROM other;".into(), "from a query"),
        ("UPDATE config_info SET content = UPPER('secret');".into(), "or is computed"),
        ("DELETE FROM config_info WHERE data_id LIKE 'secret%';".into(), "only conditions with ="),
        ("DELETE FROM config_info WHERE id = 1;".into(), "which line 2 leaves to MySQL"),
        ("INSERT INTO users (name) VALUES ('x');".into(), "not the table of Nacos"),
        ("SET sql_mode = 'NO_BACKSLASH_ESCAPES';".into(), "how strings are read"),
        (format!("SET NAMES gbk; {INSERT} ('b', 'G', '配');"), "is in gbk"),
        (
            "mysqldump: [Warning] Using a password is insecure.\nSET NAMES utf8;".into(),
            "none that a dump has",
        ),
    ] {
        let error_of = error_of(format!("{first}{statement}"));
        assert!(error_of.starts_with("line 5: ") && error_of.contains(cause), "{statement:.200}\n{error_of}");
        assert!(!error_of.contains("secret"), "{error_of}");
    }
}

#[test]
fn a_file_that_is_no_dump_of_one_nacos_is_refused() {
    let row = format!("{INSERT} ('a', 'G', 'x');");
    for (sql, cause) in [
        (b"\xff\xfeI\0".to_vec(), "UTF-16"),
        (b"\x1f\x8b".to_vec(), "compressed"),
        (Vec::new(), "no table config_info"),
        ([INSERT.as_bytes(), b" ('a', 'G', '\xc5\xe4');"].concat(), "line 1: it is not UTF-8"),
        (format!("USE a; {row} USE b; {row}").into(), "`a` and `b`"),
        (format!("{row} DELETE FROM a.tenant_info;").into(), "some name none"),
        (format!("-- MySQL dump 10.13\n{INSERT} ('a', 'G', 'x')").into(), "cut short"),
    ] {
        assert!(error_of(&sql).contains(cause), "{}", error_of(&sql));
    }
}

#[test]
fn the_id_is_unique_too() {
    let into = "INTO config_info (id, data_id, group_id, content) VALUES";
    let sql = format!(
        "INSERT {into} (1, 'a', 'G', 'x'); REPLACE {into} (1, 'b', 'G', 'x'); INSERT IGNORE {into} (1, 'c', 'G', 'x');"
    );
    let dump = Dump::read(sql.as_bytes(), false).unwrap();
    assert_eq!(dump.configs.into_keys().map(|key| key.data_id).collect_vec(), ["b"]);
}

#[test]
fn the_tables_and_the_tenants_show_what_a_grant_on_public_means() {
    for (tables, tenant, expected) in [
        (&["beta"][..], "public", Some(false)),
        (&["beta", "gray"], "public", Some(true)),
        (&["gray"], "", Some(false)),
        (&["gray"], "dev", None),
    ] {
        let tables = tables.iter().map(|name| format!("CREATE TABLE config_info_{name} (id int);")).join("");
        let sql = format!(
            "{tables} INSERT INTO config_info (tenant_id, data_id, group_id, content) VALUES ('{tenant}', 'a', 'G', 'x');"
        );
        assert_eq!(Dump::read(sql.as_bytes(), true).unwrap().accounts.public_is_default, expected, "{sql}");
    }
}

#[test]
fn a_crlf_within_content_stays_only_if_the_md5_shows_that_it_was_there() {
    let sql = format!(
        "INSERT INTO config_info (data_id, group_id, content, md5) VALUES\r\n('a', 'G', '1\r\n2', '{}'), ('b', 'G', '1\r\n2', '{}');",
        Md5::of(b"1\r\n2"),
        Md5::of(b"1\n2")
    );
    let dump = Dump::read(sql.as_bytes(), false).unwrap();
    assert_eq!(
        dump.configs.into_values().map(|config| config.unwrap().content).collect_vec(),
        ["1\r\n2", "1\n2"]
    );
    assert_eq!(dump.edited, []);
}

#[test]
fn fuzzed_dumps_give_errors_that_never_quote_content() {
    let samples = [
        format!("/*!40101 SET NAMES utf8 */;\nDELIMITER ;;\n{INSERT} ('a', \"G\", 'it''s \\'secret'), (1, 2, 0x61);;\n"),
        "USE `a`; CREATE TABLE a.config_info (data_id int, `group_id` varchar(1), content text, KEY k (id));\n\
         ALTER TABLE config_info ADD COLUMN x int; # x\nREPLACE config_info VALUES ('a', N'G', _utf8'secret', NULL)"
            .into(),
    ];
    for sample in &samples {
        assert_eq!(error_of(sample), "");
    }
    fuzz::run(&samples, |sql| assert!(!error_of(sql).contains("secret")));
}
