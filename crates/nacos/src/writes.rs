//! What a Nacos publish or removal means, on either protocol.

use model::auth::Caller;
use model::config::{
    Action, Condition, ConfigKey, ConfigType, Content, DetailsPatch, Expected, Md5, Operation, Publication,
    Rule, VariantName,
};
use model::{ApplyError, ValidationError};
use service::{ServiceError, Services, WriteRequest};

use super::Failure;
use super::parameters::{Parameters, split_list};

pub async fn carry_out(services: &Services, caller: &Caller, request: WriteRequest) -> Result<(), Failure> {
    match services.writes.write(caller, request).await {
        Err(ServiceError::Refused(ApplyError::ConditionFailed { .. })) => Err(Failure::CompareFailed),
        written => Ok(written.map(drop)?),
    }
}

pub fn publish(
    key: ConfigKey,
    content: String,
    parameters: &impl Parameters,
) -> Result<WriteRequest, ValidationError> {
    let text = |name| parameters.text(name).to_owned();
    let publication = Box::new(Publication {
        content: Content::new(content)?,
        config_type: ConfigType::from_name(parameters.text("type")).unwrap_or_default(),
        encrypted_data_key: text("encryptedDataKey"),
        // Nacos keeps the first two when they are left out, and clears the rest.
        details: DetailsPatch {
            app_name: parameters.get("appName").map(|_| text("appName")),
            tags: parameters.get("config_tags").map(|tags| split_list("tags", tags)).transpose()?,
            description: Some(text("desc")),
            usage: Some(text("use")),
            effect: Some(text("effect")),
            schema: Some(text("schema")),
        },
    });
    let action = match (parameters.given("betaIps"), parameters.given("tag")) {
        (Some(addresses), _) => {
            Action::PublishVariant(Rule::Beta(split_list("beta addresses", addresses)?), publication)
        }
        (None, Some(tag)) => Action::PublishVariant(Rule::Tag(tag.into()), publication),
        (None, None) => Action::Publish(publication),
    };
    // In Nacos a compare-and-set also succeeds when there is nothing to compare with.
    let condition = match Md5::claimed(parameters.text("casMd5")) {
        Some(md5) => Condition::OneOf(vec![Expected::Absent, Expected::Md5(md5)]),
        None => Condition::Always,
    };
    Ok(single(Operation { key, condition, action }, parameters))
}

pub fn remove(key: ConfigKey, parameters: &impl Parameters) -> Result<WriteRequest, Failure> {
    // Ignoring it would take from every client what was meant to be taken from a few.
    if parameters.given("betaIps").is_some() {
        return Err(Failure::Malformed("a removal takes no betaIps; stop the beta instead".into()));
    }
    // Servers before 2.5 take the tag, and later ones the variant's name, so callers send either.
    // To them, `canary` can only be a tag.
    let action = parameters.given("tag").map_or(Action::Remove, |tag| Action::RemoveVariant {
        name: VariantName::Tag(tag.into()),
        fallback: VariantName::parse(tag).filter(|name| *name != VariantName::Canary),
    });
    Ok(single(Operation { key, condition: Condition::Always, action }, parameters))
}

pub fn stop_beta(key: ConfigKey, parameters: &impl Parameters) -> WriteRequest {
    let action = Action::RemoveVariant { name: VariantName::Beta, fallback: None };
    single(Operation { key, condition: Condition::Always, action }, parameters)
}

fn single(operation: Operation, parameters: &impl Parameters) -> WriteRequest {
    WriteRequest {
        author: parameters.text("src_user").into(),
        message: String::new(),
        operations: vec![operation],
        stamp: None,
    }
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
