//! The console's languages: English and Chinese.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    English,
    /// Simplified Chinese.
    Chinese,
}

impl Language {
    /// Returns the first supported language in a list such as `Accept-Language`. Weights are ignored, because
    /// browsers send the list in order of preference.
    pub fn negotiate(list: &str) -> Option<Self> {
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

    /// Picks the text for this language. Every call gives both texts, so no translation can be missing.
    pub fn t<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }

    /// Formats a count with thousands separators, followed by its noun.
    pub fn count(self, count: u64, [one, many, chinese]: [&str; 3]) -> String {
        format!("{} {}", indicatif::HumanCount(count), self.t(if count == 1 { one } else { many }, chinese))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_known_language_wins() {
        assert_eq!(Language::negotiate("fr, ZH-tw;q=0.9, en;q=0.8"), Some(Language::Chinese));
        assert_eq!(Language::negotiate("en-GB,zh"), Some(Language::English));
        assert_eq!(Language::negotiate("zha, *"), None);
    }
}
