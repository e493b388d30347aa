//! Translates a Nacos permission into a raftconf grant.
//!
//! In Nacos a resource is a regular expression for `namespace:group:config/dataId` or
//! `namespace:group:naming/service`, in which `*` matches any text, colons included. In raftconf `*` stays within its part, and no other character is special.

use model::auth::Grant;
use model::config::{NamespaceId, Pattern};

#[derive(Debug, PartialEq, Eq)]
pub enum Translation {
    Same {
        resource: String,
        action: &'static str,
    },
    Nothing,
    /// No grant is known to be equivalent. Holds advice for the user.
    Ambiguous(&'static str),
}

pub fn translate(resource: &str, action: &str, public_is_default: Option<bool>) -> Translation {
    let [one, other] = [false, true]
        .map(|guess| translate_for_version(resource, action, public_is_default.unwrap_or(guess)));
    if one == other {
        one
    } else {
        Translation::Ambiguous(
            "it covers the default namespace only in Nacos 3, and the source shows no version; grant what it should cover",
        )
    }
}

fn translate_for_version(resource: &str, action: &str, public_is_default: bool) -> Translation {
    // Nacos only checks whether the action contains the letter.
    let action = match (action.contains('r'), action.contains('w')) {
        (true, true) => "rw",
        (true, false) => "r",
        (false, true) => "w",
        (false, false) => return Translation::Nothing,
    };
    // Some users write `.*` for any text. As a namespace it would not match the default one, whose id is
    // empty.
    let resource =
        if resource == ".*" { "*".into() } else { resource.replace(":.*", ":*").replace("/.*", "/*") };
    let resource = resource.as_str();
    if resource.starts_with(".*") || resource.contains(['\\', '(', '[', '{', '|', '?', '+', '^', '$']) {
        return Translation::Ambiguous("it is a regular expression; grant the same with names and stars");
    }
    let resource = match resource.splitn(3, ':').collect::<Vec<_>>()[..] {
        _ if resource.starts_with("console/") => return Translation::Nothing,
        [namespace] if namespace.ends_with('*') => format!("{namespace}:*:*"),
        [namespace, group] if group.ends_with('*') => format!("{namespace}:{group}:*"),
        [_, _, rest]
            if rest == "*"
                || rest.contains("config/")
                || rest.contains("naming/")
                || rest.ends_with(":*") =>
        {
            resource.into()
        }
        [namespace, group, kind @ ("config*" | "naming*")] => {
            format!("{namespace}:{group}:{}", kind.replace('*', "/*"))
        }
        _ if !resource.contains('*') => return Translation::Nothing,
        _ => {
            return Translation::Ambiguous(
                "its star spans several parts; grant the same as namespace:group:config/dataId",
            );
        }
    };
    let Ok(grant) = Grant::parse(&resource, action) else {
        return Translation::Ambiguous(
            "it is no resource here; grant the same as namespace:group:config/dataId",
        );
    };
    // Before Nacos 3 the default namespace had an empty id, so a pattern that matches `public` would gain
    // access to it in raftconf.
    let gains_default = !public_is_default
        && grant.keys.namespace.matches(NamespaceId::DEFAULT)
        && !resource.trim_start_matches('*').starts_with(':');
    match grant.keys.namespace {
        Pattern::Exact(_) if gains_default => Translation::Nothing,
        _ if gains_default => Translation::Ambiguous(
            "here it would also cover the default namespace, public; grant each namespace by its id",
        ),
        _ => Translation::Same { resource, action },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_translated_grant_covers_the_same_keys() {
        for (given, resource) in [
            (":*:*", ":*:*"),
            ("*", "*:*:*"),
            ("dev*", "dev*:*:*"),
            ("dev:*", "dev:*:*"),
            (".*", "*:*:*"),
            ("dev:.*:config/.*", "dev:*:config/*"),
            ("dev:G:naming*", "dev:G:naming/*"),
            ("dev:G:naming/providers:*", "dev:G:naming/providers:*"),
            ("dev:G:config*", "dev:G:config/*"),
            ("dev:G:config/app.*", "dev:G:config/app.*"),
        ] {
            assert_eq!(
                translate(given, "wr", None),
                Translation::Same { resource: resource.into(), action: "rw" }
            );
        }
        for given in ["public:*:*", "dev", "dev:G:app", "console/*"] {
            assert_eq!(translate(given, "r", Some(false)), Translation::Nothing, "{given}");
        }
        for given in ["p*:*:*", "dev:(a|b):*", "dev:*:*.yaml", "*app", ".*:*:*"] {
            assert!(matches!(translate(given, "r", Some(false)), Translation::Ambiguous(_)), "{given}");
        }
        assert!(matches!(translate("public:*:*", "r", None), Translation::Ambiguous(_)));
        assert_eq!(
            translate("public:*:*", "r", Some(true)),
            Translation::Same { resource: "public:*:*".into(), action: "r" }
        );
    }
}
