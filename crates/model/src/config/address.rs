//! The client addresses that betas and canaries select by.

use std::net::IpAddr;

use crate::validation::ValidationError;

const HOST_NAME_BYTES_MAX: usize = 253;

/// Accepts an IP address or a host name, which an SDK may be set to report in its place.
pub(crate) fn check_address(text: &str) -> Result<(), ValidationError> {
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    // A last label with no letter indicates a mistyped address or a range, such as `10.0.0.1-9`.
    let is_host_name = text.len() <= HOST_NAME_BYTES_MAX
        && text.split('.').all(is_label)
        && text.rsplit('.').next().is_some_and(|last| last.contains(char::is_alphabetic))
        && !begins_with_ipv4(text);
    match is_host_name || parse_ip(text).is_some() {
        true => Ok(()),
        false => Err(ValidationError::Address(format!("{text:.64}"))),
    }
}

/// Compares two client addresses. An IPv6 address has many spellings, and host names ignore case.
pub fn is_same_address(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
        || ((one.contains(':') || other.contains(':'))
            && parse_ip(one).is_some_and(|ip| parse_ip(other) == Some(ip)))
}

/// Java puts an IPv6 address in brackets, and may add its zone.
fn parse_ip(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_zone =
        |zone: &str| !zone.is_empty() && zone.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let ip = match bare.split_once('%') {
        Some((ip, zone)) if is_zone(zone) => IpAddr::V6(ip.parse().ok()?),
        _ => bare.parse().ok()?,
    };
    Some(ip.to_canonical())
}

/// Whether the text is an IPv4 address with a placeholder or a typo at its end, such as `10.0.0.x`.
fn begins_with_ipv4(text: &str) -> bool {
    let labels: Vec<_> = text.split('.').collect();
    labels.len() == 4 && labels[..3].iter().all(|label| label.parse::<u8>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_and_host_names_pass() {
        for good in ["10.0.0.1", "::1", "[fe80::1%eth0]", "web-1", "web-1.example.org"] {
            assert_eq!(check_address(good), Ok(()), "{good}");
        }
        for bad in [
            "a;b",
            "10.0.0.*",
            "10.0.0.1:80",
            "10.0.0.256",
            "10.0.0",
            "10.0.0.x",
            "10.0.0.0/8",
            "10.0.0.1-9",
            "[::1]:80",
            "a b",
        ] {
            assert!(check_address(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn spellings_of_one_address_are_the_same() {
        for (one, other, is_same) in [
            ("0:0:0:0:0:0:0:1", "::1", true),
            ("[FE80::1%eth0]", "fe80:0::1", true),
            ("::ffff:10.0.0.1", "10.0.0.1", true),
            ("Web-1", "web-1", true),
            ("::1", "::2", false),
            ("a:b", "c:d", false),
        ] {
            assert_eq!(is_same_address(one, other), is_same, "{one} {other}");
        }
    }
}
