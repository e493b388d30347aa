//! What a permission of Nacos means here.
//!
//! There a resource is a regular expression for `namespace:group:config/dataId`, in which `*` stands for any
//! text, colons included. Here a star stays within its part, and nothing else is special.

use model::auth::Grant;
use model::config::{NamespaceId, Pattern};

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    Same {
        resource: String,
        action: &'static str,
    },
    NoConfigs,
    /// With what to do.
    Unclear(&'static str),
}

pub fn translate(resource: &str, action: &str, names_default_public: Option<bool>) -> Meaning {
    let [one, other] =
        [false, true].map(|guess| meaning(resource, action, names_default_public.unwrap_or(guess)));
    if one == other {
        one
    } else {
        Meaning::Unclear(
            "it covers the default namespace only in Nacos 3, and the source shows no version; grant what it should cover",
        )
    }
}

fn meaning(resource: &str, action: &str, names_default_public: bool) -> Meaning {
    // Nacos looks for the letter.
    let action = match (action.contains('r'), action.contains('w')) {
        (true, true) => "rw",
        (true, false) => "r",
        (false, true) => "w",
        (false, false) => return Meaning::NoConfigs,
    };
    // Some write `.*` for any text. As a namespace it would miss the default one, which is the empty text.
    let resource =
        if resource == ".*" { "*".into() } else { resource.replace(":.*", ":*").replace("/.*", "/*") };
    let resource = resource.as_str();
    if resource.starts_with(".*") || resource.contains(['\\', '(', '[', '{', '|', '?', '+', '^', '$']) {
        return Meaning::Unclear("it is a regular expression; grant the same with names and stars");
    }
    let resource = match resource.splitn(3, ':').collect::<Vec<_>>()[..] {
        _ if resource.starts_with("console/") => return Meaning::NoConfigs,
        [namespace] if namespace.ends_with('*') => format!("{namespace}:*:*"),
        [namespace, group] if group.ends_with('*') => format!("{namespace}:{group}:*"),
        [_, _, rest] if rest == "*" || rest.contains("config/") || rest.ends_with(":*") => resource.into(),
        [namespace, group, "config*"] => format!("{namespace}:{group}:config/*"),
        [_, _, rest] if rest.starts_with("naming/") => return Meaning::NoConfigs,
        _ if !resource.contains('*') => return Meaning::NoConfigs,
        _ => {
            return Meaning::Unclear(
                "its star spans several parts; grant the same as namespace:group:config/dataId",
            );
        }
    };
    let Ok(grant) = Grant::parse(&resource, action) else {
        return Meaning::Unclear("it is no resource here; grant the same as namespace:group:config/dataId");
    };
    // There the default namespace was the empty text, so these would gain it here.
    let gains_default = !names_default_public
        && grant.keys.namespace.matches(NamespaceId::DEFAULT)
        && !resource.trim_start_matches('*').starts_with(':');
    match grant.keys.namespace {
        Pattern::Exact(_) if gains_default => Meaning::NoConfigs,
        _ if gains_default => Meaning::Unclear(
            "here it would also cover the default namespace, public; grant each namespace by its id",
        ),
        _ => Meaning::Same { resource, action },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_here_what_it_covered_there() {
        for (given, resource) in [
            (":*:*", ":*:*"),
            ("*", "*:*:*"),
            ("dev*", "dev*:*:*"),
            ("dev:*", "dev:*:*"),
            (".*", "*:*:*"),
            ("dev:.*:config/.*", "dev:*:config/*"),
            ("dev:G:config*", "dev:G:config/*"),
            ("dev:G:config/app.*", "dev:G:config/app.*"),
        ] {
            assert_eq!(
                translate(given, "wr", None),
                Meaning::Same { resource: resource.into(), action: "rw" }
            );
        }
        for given in ["public:*:*", "dev", "dev:G:app", "dev:G:naming/*", "console/*"] {
            assert_eq!(translate(given, "r", Some(false)), Meaning::NoConfigs, "{given}");
        }
        for given in ["p*:*:*", "dev:(a|b):*", "dev:*:*.yaml", "*app", ".*:*:*"] {
            assert!(matches!(translate(given, "r", Some(false)), Meaning::Unclear(_)), "{given}");
        }
        assert!(matches!(translate("public:*:*", "r", None), Meaning::Unclear(_)));
        assert_eq!(
            translate("public:*:*", "r", Some(true)),
            Meaning::Same { resource: "public:*:*".into(), action: "r" }
        );
    }
}
