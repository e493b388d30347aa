//! What all test clients share about configs.

/// The group of each config for which a test names none.
pub const GROUP: &str = "G";

/// The md5 of `content` in hex, as the Nacos protocol writes it.
pub fn md5(content: &str) -> String {
    hex::encode(<md5::Md5 as md5::Digest>::digest(content))
}
