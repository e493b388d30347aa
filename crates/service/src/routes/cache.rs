//! This node's copy of the routes.

use model::routes::Routes;
use store::RouteObserver;
use tokio::sync::watch;

#[derive(Default)]
pub struct RouteCache(watch::Sender<Routes>);

impl RouteCache {
    pub fn get(&self) -> Routes {
        self.read(Routes::clone)
    }

    /// Apply waits for `read`, so that must be short.
    pub fn read<T>(&self, read: impl FnOnce(&Routes) -> T) -> T {
        read(&self.0.borrow())
    }

    pub async fn wait_for_brokers(&self) {
        self.0.subscribe().wait_for(|routes| !routes.groups().is_empty()).await.ok();
    }
}

impl RouteObserver for RouteCache {
    fn routes_changed(&self, routes: &Routes) {
        self.0.send_replace(routes.clone());
    }
}
