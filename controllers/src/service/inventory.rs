//! Reads from the cloud for all Services at once: singly when few want something, and in bulk
//! when many do. Each answer is fresh, and may hold what other Services asked for.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

use futures::future::try_join_all;
use openstack_client::{
    LoadBalancerId, MonitorId, PortId, Result, SecurityGroupId, ServerId, SubnetId,
    load_balancer::{Filter, Listener, LoadBalancer, Monitor, Octavia, Pool},
    network::{FloatingIp, Neutron, Port, SecurityGroup, Subnet},
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::observed::{PoolTree, Tree};
use crate::runtime::Batcher;

/// Up to this many are read one by one. The project may be large and shared, so a list of all it
/// has must save several requests to be worth it.
const FEW: usize = 3;

type Many<K, V> = Batcher<K, Result<Arc<Vec<V>>>>;

pub struct Inventory {
    pub neutron: Neutron,
    load_balancers: Batcher<Filter, Result<Arc<Listing>>>,
    parts: Batcher<LoadBalancerId, Result<Arc<Parts>>>,
    floating_ips_on: Many<PortId, FloatingIp>,
    floating_ips_at: Many<IpAddr, FloatingIp>,
    groups: Many<String, SecurityGroup>,
    groups_by_id: Many<SecurityGroupId, SecurityGroup>,
    server_ports: Many<ServerId, Port>,
    group_ports: Many<SecurityGroupId, Port>,
    /// A subnet's network and range never change.
    subnets: Mutex<HashMap<SubnetId, Arc<OnceCell<Subnet>>>>,
}

pub struct Listing {
    pub found: Vec<LoadBalancer>,
    /// Whether these are all of the project's.
    pub is_complete: bool,
}

#[derive(Default)]
struct Parts {
    listeners: Vec<Listener>,
    pools: Vec<Pool>,
    monitors: HashMap<MonitorId, Monitor>,
}

impl Inventory {
    pub fn new(neutron: Neutron) -> Self {
        Self {
            neutron,
            load_balancers: Batcher::default(),
            parts: Batcher::default(),
            floating_ips_on: Batcher::default(),
            floating_ips_at: Batcher::default(),
            groups: Batcher::default(),
            groups_by_id: Batcher::default(),
            server_ports: Batcher::default(),
            group_ports: Batcher::default(),
            subnets: Mutex::default(),
        }
    }

    pub async fn load_balancers(
        &self,
        octavia: &Octavia,
        filters: Vec<Filter>,
    ) -> Result<Arc<Listing>> {
        let fetch = |filters: Vec<Filter>| async move {
            let is_complete = filters.len() > FEW;
            let filters = if is_complete { vec![Filter::All] } else { filters };
            let lists =
                try_join_all(filters.iter().map(|filter| octavia.load_balancers(filter))).await?;
            Ok(Arc::new(Listing { found: lists.concat(), is_complete }))
        };
        self.load_balancers.load(filters, fetch).await
    }

    pub async fn tree(&self, octavia: &Octavia, root: LoadBalancer) -> Result<Tree> {
        if root.provisioning_status.is_busy()
            || (root.listeners.is_empty() && root.pools.is_empty())
        {
            return Ok(Tree { root, listeners: Vec::new(), pools: Vec::new() });
        }
        let parts = self.parts.load([root.id.clone()], |ids| read_parts(octavia, ids)).await?;
        let listeners = parts
            .listeners
            .iter()
            .filter(|listener| listener.loadbalancers.contains(&root.id))
            .cloned()
            .collect();
        let pools =
            parts.pools.iter().filter(|pool| pool.loadbalancers.contains(&root.id)).map(|pool| {
                let monitor =
                    pool.healthmonitor_id.as_ref().and_then(|id| parts.monitors.get(id)).cloned();
                let pool = pool.clone();
                async move {
                    Ok::<_, openstack_client::Error>(PoolTree {
                        members: octavia.members(&pool.id).await?,
                        pool,
                        monitor,
                    })
                }
            });
        let pools: Vec<_> = pools.collect();
        drop(parts);
        Ok(Tree { root, listeners, pools: try_join_all(pools).await? })
    }

    pub async fn floating_ips_on(&self, ports: Vec<PortId>) -> Result<Vec<FloatingIp>> {
        let fetch =
            |all: Vec<_>| async move { self.neutron.floating_ips_on(&all).await.map(Arc::new) };
        share(&self.floating_ips_on, ports, fetch, |ip, ports| {
            ip.port.as_ref().is_some_and(|port| ports.contains(port))
        })
        .await
    }

    pub async fn floating_ips_at(&self, addresses: Vec<IpAddr>) -> Result<Vec<FloatingIp>> {
        let fetch =
            |all: Vec<_>| async move { self.neutron.floating_ips_at(&all).await.map(Arc::new) };
        share(&self.floating_ips_at, addresses, fetch, |ip, addresses| {
            addresses.contains(&ip.address)
        })
        .await
    }

    pub async fn groups_named(&self, name: String) -> Result<Vec<SecurityGroup>> {
        if !self.neutron.has_extension("security-group").await? {
            return Ok(Vec::new());
        }
        let fetch = |all: Vec<_>| async move {
            self.neutron.security_groups_named(&all).await.map(Arc::new)
        };
        share(&self.groups, vec![name], fetch, |group, names| names.contains(&group.name)).await
    }

    pub async fn groups(&self, ids: Vec<SecurityGroupId>) -> Result<Vec<SecurityGroup>> {
        let fetch =
            |all: Vec<_>| async move { self.neutron.security_groups(&all).await.map(Arc::new) };
        share(&self.groups_by_id, ids, fetch, |group, ids| ids.contains(&group.id)).await
    }

    pub async fn ports_of_servers(&self, servers: Vec<ServerId>) -> Result<Vec<Port>> {
        let fetch =
            |all: Vec<_>| async move { self.neutron.ports_of_servers(&all).await.map(Arc::new) };
        share(&self.server_ports, servers, fetch, |port, servers| {
            port.device_id.parse().is_ok_and(|id| servers.contains(&id))
        })
        .await
    }

    pub async fn ports_in_groups(&self, groups: Vec<SecurityGroupId>) -> Result<Vec<Port>> {
        let fetch =
            |all: Vec<_>| async move { self.neutron.ports_in_groups(&all).await.map(Arc::new) };
        share(&self.group_ports, groups, fetch, |port, groups| {
            port.security_groups.iter().any(|id| groups.contains(id))
        })
        .await
    }

    /// Its name and tags may be stale.
    pub async fn subnet(&self, id: &SubnetId) -> Result<Option<Subnet>> {
        let cell = self.subnets.lock().entry(id.clone()).or_default().clone();
        let read = || async { self.neutron.subnet(id).await.map_err(Some)?.ok_or(None) };
        match cell.get_or_try_init(read).await {
            Ok(subnet) => Ok(Some(subnet.clone())),
            Err(error) => {
                self.subnets.lock().remove(id);
                error.map_or(Ok(None), Err)
            }
        }
    }
}

/// Joins a round, and picks this caller's part from its answer.
async fn share<K: Clone + Ord, V: Clone, F: Future<Output = Result<Arc<Vec<V>>>>>(
    batcher: &Many<K, V>,
    keys: Vec<K>,
    fetch: impl FnOnce(Vec<K>) -> F,
    is_for: impl Fn(&V, &BTreeSet<K>) -> bool,
) -> Result<Vec<V>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let answer = batcher.load(keys.clone(), fetch).await?;
    let keys = keys.into_iter().collect();
    Ok(answer.iter().filter(|item| is_for(item, &keys)).cloned().collect())
}

async fn read_parts(octavia: &Octavia, mut ids: Vec<LoadBalancerId>) -> Result<Arc<Parts>> {
    ids.sort();
    ids.dedup();
    let scopes: Vec<_> = if ids.len() > FEW { vec![None] } else { ids.iter().map(Some).collect() };
    let mut parts = Parts::default();
    for scope in scopes {
        let (listeners, pools) = tokio::try_join!(octavia.listeners(scope), octavia.pools(scope))?;
        let is_wanted = |of: &[LoadBalancerId]| {
            of.iter().any(|id| scope.map_or(ids.contains(id), |scope| scope == id))
        };
        parts
            .listeners
            .extend(listeners.into_iter().filter(|listener| is_wanted(&listener.loadbalancers)));
        parts.pools.extend(pools.into_iter().filter(|pool| is_wanted(&pool.loadbalancers)));
    }
    let wanted: Vec<_> =
        parts.pools.iter().filter_map(|pool| pool.healthmonitor_id.as_ref()).collect();
    let monitors = if wanted.len() > FEW {
        octavia.monitors().await?
    } else {
        try_join_all(wanted.into_iter().map(|id| octavia.monitor(id)))
            .await?
            .into_iter()
            .flatten()
            .collect()
    };
    parts.monitors = monitors.into_iter().map(|monitor| (monitor.id.clone(), monitor)).collect();
    Ok(Arc::new(parts))
}
