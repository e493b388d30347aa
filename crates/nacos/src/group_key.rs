//! Nacos's group key: `dataId+group+tenant`. Names cannot contain `+` or `%`, so nothing is escaped.

use model::config::ConfigKey;

/// `namespace` is the key's namespace as the client spells it, which may be empty for the default.
pub fn encode(key: &ConfigKey, namespace: &str) -> String {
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
    fn fuzzed_keys_round_trip() {
        fuzz::run_on_text(&["app.yaml+G+dev", "名+G"], |text| {
            if let Some(key) = parse(text) {
                assert_eq!(parse(&encode(&key, key.namespace())), Some(key));
            }
        });
    }
}
