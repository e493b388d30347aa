//! A key in one string: `dataId+group+tenant`. No name holds a `+` or a `%`, so nothing is escaped.

use model::config::ConfigKey;

/// `namespace` is that of the key, as the reader spells it.
pub fn write(key: &ConfigKey, namespace: &str) -> String {
    let separator = if namespace.is_empty() { "" } else { "+" };
    format!("{}+{}{separator}{namespace}", key.data_id(), key.group())
}

pub fn parse(text: &str) -> Option<ConfigKey> {
    let mut parts = text.splitn(3, '+');
    let (data_id, group) = (parts.next()?, parts.next()?);
    ConfigKey::new(parts.next().unwrap_or_default(), group, data_id).ok()
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn fuzzed_keys_come_back_as_they_were_read() {
        fuzz::run_on_text(&["app.yaml+G+dev", "名+G"], |text| {
            if let Some(key) = parse(text) {
                assert_eq!(parse(&write(&key, key.namespace())), Some(key));
            }
        });
    }
}
