#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    English,
    /// Simplified.
    Chinese,
}

impl Language {
    /// The first that we have of a list such as `Accept-Language`, which browsers send in order.
    pub fn among(list: &str) -> Option<Self> {
        list.split(',').find_map(|tag| {
            match tag.trim().split(['-', ';']).next()?.to_ascii_lowercase().as_str() {
                "en" => Some(Self::English),
                "zh" => Some(Self::Chinese),
                _ => None,
            }
        })
    }

    pub fn tag(self) -> &'static str {
        self.t("en", "zh-CN")
    }

    /// Each text stands beside its translation, so none can be missing.
    pub fn t<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }

    /// With a comma between thousands, and the noun after it.
    pub fn count(self, count: u64, [one, many, chinese]: [&str; 3]) -> String {
        format!("{} {}", indicatif::HumanCount(count), self.t(if count == 1 { one } else { many }, chinese))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_known_language_wins() {
        assert_eq!(Language::among("fr, ZH-tw;q=0.9, en;q=0.8"), Some(Language::Chinese));
        assert_eq!(Language::among("en-GB,zh"), Some(Language::English));
        assert_eq!(Language::among("zha, *"), None);
    }
}
