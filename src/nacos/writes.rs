//! What a Nacos publish or removal means. HTTP and gRPC use the same parameter names.

use super::Failure;
use crate::domain::{
    Action, Condition, ConfigKey, ConfigType, Content, DetailsPatch, Expected, Md5, Operation, Publication,
};
use crate::service::WriteRequest;

pub trait Parameters {
    fn get(&self, name: &str) -> Option<&str>;

    /// Some SDKs send every parameter they know, blank when it is not set.
    fn given(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.trim().is_empty())
    }

    fn text(&self, name: &str) -> &str {
        self.given(name).unwrap_or_default()
    }
}

pub fn publish(
    key: ConfigKey,
    content: String,
    parameters: &impl Parameters,
) -> Result<WriteRequest, Failure> {
    let text = |name| parameters.text(name).to_owned();
    let publication = Publication {
        content: Content::new(content)?,
        config_type: ConfigType::from_name(parameters.text("type")).unwrap_or_default(),
        encrypted_data_key: text("encryptedDataKey"),
        // Nacos keeps the first two when they are left out, and clears the rest.
        details: DetailsPatch {
            app_name: parameters.given("appName").map(String::from),
            tags: parameters.given("config_tags").map(split_tags),
            description: Some(text("desc")),
            usage: Some(text("use")),
            effect: Some(text("effect")),
            schema: Some(text("schema")),
        },
    };
    // In Nacos a compare-and-set also succeeds when there is nothing to compare with.
    let condition = match Md5::claimed(parameters.text("casMd5")) {
        Some(md5) => Condition::OneOf(vec![Expected::Absent, Expected::Md5(md5)]),
        None => Condition::Always,
    };
    single(Operation { key, condition, action: Action::Publish(Box::new(publication)) }, parameters)
}

pub fn remove(key: ConfigKey, parameters: &impl Parameters) -> Result<WriteRequest, Failure> {
    single(Operation { key, condition: Condition::Always, action: Action::Remove }, parameters)
}

fn single(operation: Operation, parameters: &impl Parameters) -> Result<WriteRequest, Failure> {
    // Ignoring these would apply to every client a change that was meant for a few.
    if let Some(name) = ["betaIps", "tag"].into_iter().find(|name| parameters.given(name).is_some()) {
        return Err(Failure::NotServed(format!("a write with {name}")));
    }
    Ok(WriteRequest {
        author: parameters.text("src_user").into(),
        message: String::new(),
        operations: vec![operation],
    })
}

fn split_tags(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    impl<const N: usize> Parameters for [(&str, &str); N] {
        fn get(&self, name: &str) -> Option<&str> {
            self.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
        }
    }

    #[test]
    fn metadata_reaches_the_write_and_blanks_mean_unset() {
        let parameters = [
            ("type", "yaml"),
            ("src_user", "ops"),
            ("config_tags", "a, b,"),
            ("desc", "d"),
            ("use", "u"),
            ("effect", "e"),
            ("schema", "s"),
            ("appName", ""),
            ("casMd5", ""),
            ("tag", ""),
            ("betaIps", " "),
        ];
        let mut write = publish(ConfigKey::new("", "G", "a").unwrap(), "x".into(), &parameters).unwrap();
        assert_eq!(write.author, "ops");
        let Operation { condition: Condition::Always, action: Action::Publish(publication), .. } =
            write.operations.remove(0)
        else {
            panic!("expected a plain publish");
        };
        assert_eq!(publication.config_type, ConfigType::Yaml);
        let details = DetailsPatch {
            app_name: None,
            tags: Some(vec!["a".into(), "b".into()]),
            description: Some("d".into()),
            usage: Some("u".into()),
            effect: Some("e".into()),
            schema: Some("s".into()),
        };
        assert_eq!(publication.details, details);
    }
}
