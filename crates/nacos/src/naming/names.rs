//! The names of a group's services, a page at a time.

use model::auth::Caller;
use model::config::NamespaceId;
use model::naming::ServiceKey;
use service::{Freshness, ServiceError, Services};

/// Dubbo asks for page 0, and it and Spring ask for pages of 2,147,483,647.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub number: i64,
    pub size: i64,
}

impl Window {
    pub fn cut<T>(self, all: &[T]) -> &[T] {
        let size = usize::try_from(self.size).unwrap_or(0);
        let skipped = usize::try_from(self.number.saturating_sub(1)).unwrap_or(0).saturating_mul(size);
        let rest = all.get(skipped..).unwrap_or_default();
        &rest[..size.min(rest.len())]
    }
}

pub struct NamePage {
    /// The number of services on all pages.
    pub count: usize,
    pub names: Vec<String>,
    pub freshness: Freshness,
}

pub async fn list(
    services: &Services,
    caller: &Caller,
    [namespace, group]: [&str; 2],
    window: Window,
) -> Result<NamePage, ServiceError> {
    let group = if group.is_empty() { ServiceKey::DEFAULT_GROUP } else { group };
    let (keys, freshness) =
        services.naming.catalog.group(caller, NamespaceId::new(namespace)?, group).await?;
    let page = window.cut(&keys);
    base::budget::take(page.iter().map(|key| 4 * key.name().len() + size_of::<String>()).sum())?;
    Ok(NamePage { count: keys.len(), names: page.iter().map(|key| key.name().into()).collect(), freshness })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_page_of_any_size_is_a_part_of_the_list() {
        for (number, size, expected) in [
            (0, i32::MAX.into(), &[1, 2, 3][..]),
            (-1, 2, &[1, 2]),
            (2, 2, &[3]),
            (3, 2, &[]),
            (i64::MAX, i64::MAX, &[]),
            (1, -1, &[]),
        ] {
            assert_eq!(Window { number, size }.cut(&[1, 2, 3]), expected, "{number} {size}");
        }
    }
}
