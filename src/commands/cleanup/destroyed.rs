//! What only the cleanup of a destroyed cluster needs: finding its ID, and its routes.

use std::collections::BTreeMap;

use cli_support::check::some_of;
use load_balancer::{
    leaks::{Leak, LeakKind},
    naming::OwnershipTags,
};
use openstack_client::{Cloud, Result, RouterId, load_balancer::Filter, network::Route};

/// The cluster IDs on the project's load balancers, each with the names of those.
pub struct ClusterIds(BTreeMap<String, Vec<String>>);

impl ClusterIds {
    pub async fn read(cloud: &Cloud) -> Result<Self> {
        let mut ids = BTreeMap::<_, Vec<_>>::new();
        let Some(octavia) = cloud.octavia_if_listed().await? else { return Ok(Self(ids)) };
        for it in octavia.load_balancers(&Filter::All).await? {
            for id in OwnershipTags(&it.tags).cluster_ids() {
                ids.entry(id.to_owned()).or_default().push(it.name.clone());
            }
        }
        Ok(Self(ids))
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    pub fn describe(&self) -> String {
        if self.0.is_empty() {
            return "no load balancer of the project has a cluster's ID".to_owned();
        }
        let each = self.0.iter().map(|(id, names)| format!("{id} (on {})", some_of(names)));
        format!("the project has the cluster IDs {}", each.collect::<Vec<_>>().join("; "))
    }
}

/// The router's routes that lead to no port. A route's proof was a tag on that port, so none of
/// them is proven.
pub async fn dead_routes(cloud: &Cloud, id: &RouterId) -> Result<Vec<Leak>> {
    let neutron = cloud.network();
    let routes = neutron.router(id).await?.map(|router| router.routes).unwrap_or_default();
    let next_hops: Vec<_> = routes.iter().map(|route| route.next_hop).collect();
    let ports = neutron.ports_with_addresses(&next_hops).await?;
    let dead = routes.iter().filter(|route| !ports.iter().any(|it| it.has_address(route.next_hop)));
    let leak = |route: &Route| {
        let remedy = format!(
            "if it was the cluster's, run `openstack router remove route --route destination={},gateway={} {id}`",
            route.destination, route.next_hop
        );
        Leak::new(LeakKind::Route, id, route)
            .because("no port of the project has its next hop")
            .because(remedy)
    };
    Ok(dead.map(leak).collect())
}
