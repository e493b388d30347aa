//! The reads of routes and brokers.

use std::sync::Arc;

use base::planted::Bug;
use model::routes::{Group, Route, RouteOptions, Routes};

use crate::auth::authorizer::Authorizer;
use crate::availability::Availability;
use crate::error::ServiceError;
use crate::routes::access::RouteRight;
use crate::routes::cache::RouteCache;
use crate::routes::proposer::RouteProposer;
use crate::routes::sessions::RouteCaller;

pub struct RouteReads {
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) cache: Arc<RouteCache>,
    pub(crate) proposer: Arc<RouteProposer>,
    pub(crate) options: RouteOptions,
}

impl RouteReads {
    pub async fn route_of(
        &self,
        caller: &RouteCaller<'_>,
        topic: &str,
        zone: Option<&str>,
    ) -> Result<Option<Route>, ServiceError> {
        self.find(caller, |routes| Route::of(routes, topic, zone, self.options)).await
    }

    pub async fn group(
        &self,
        caller: &RouteCaller<'_>,
        name: &str,
    ) -> Result<Option<Arc<Group>>, ServiceError> {
        self.find(caller, |routes| routes.groups().get(name).cloned()).await
    }

    /// Returns a copy from which to list brokers or topics.
    pub async fn all(&self, caller: &RouteCaller<'_>) -> Result<Routes, ServiceError> {
        let found = self.find(caller, |routes| (!routes.groups().is_empty()).then(|| routes.clone())).await?;
        Ok(found.unwrap_or_else(|| self.cache.get()))
    }

    /// A stale copy never proves an absence. A producer would create the topic anew, and a slave would take itself
    /// for its group's only member.
    async fn find<T>(
        &self,
        caller: &RouteCaller<'_>,
        find: impl Fn(&Routes) -> Option<T>,
    ) -> Result<Option<T>, ServiceError> {
        caller.check(RouteRight::Read)?;
        self.authorizer.throttle_read(&caller.session.client).await?;
        if (self.availability.serves_stale() || Bug::RouteWithoutBarrier.is_planted())
            && let Some(found) = self.cache.read(&find)
        {
            return Ok(Some(found));
        }
        self.proposer.catch_up().await?;
        Ok(self.cache.read(find))
    }
}
