//! Reads from OpenStack for all load balancers at once: singly when few want something, and in
//! bulk when many do. Every answer is fresh.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

use futures::future::try_join_all;
use openstack_client::{
    Batcher, Cloud, ErrorKind, LoadBalancerId, MonitorId, NetworkId, PoolId, PortId, ProjectId,
    Result, SecurityGroupId, ServerId, SubnetId,
    key_manager::{Certificate, StoredSecret},
    load_balancer::{ApiVersion, Filter, Listener, LoadBalancer, Member, Monitor, Octavia, Pool},
    network::{FloatingIp, Network, Neutron, Port, SecurityGroup, Subnet},
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{
    list_pacing::ListPacing,
    reader::{Listing, ReadReferenced, ReadResources},
};
use crate::{
    resources::{LoadBalancerTree, PoolTree},
    server_ports::ServerPorts,
    spec::ServerSet,
};

/// Up to this many are read one by one. The project may be large and shared, so a list of all it
/// has must save several requests to be worth it.
const FEW: usize = 3;

type ListBatcher<K, V> = Batcher<K, Result<Arc<Vec<V>>>>;
/// By the hash of the servers' IDs.
type PortsBySet = HashMap<u64, Arc<ServerPorts>>;

pub struct CloudReader {
    cloud: Cloud,
    octavia: Octavia,
    neutron: Neutron,
    load_balancers: Batcher<Filter, Result<Arc<Listing>>>,
    pacing: ListPacing,
    parts: Batcher<LoadBalancerId, Result<Arc<Parts>>>,
    floating_ips_on: ListBatcher<PortId, FloatingIp>,
    floating_ips_at: ListBatcher<IpAddr, FloatingIp>,
    groups_by_name: ListBatcher<String, SecurityGroup>,
    groups_by_id: ListBatcher<SecurityGroupId, SecurityGroup>,
    ports_by_server: ListBatcher<ServerId, Port>,
    all_server_ports: Batcher<Arc<ServerSet>, Result<Arc<PortsBySet>>>,
    group_ports: ListBatcher<SecurityGroupId, Port>,
    /// A subnet's network and range never change.
    subnets: Mutex<HashMap<SubnetId, Arc<OnceCell<Subnet>>>>,
}

#[derive(Default)]
struct Parts {
    listeners: Vec<Listener>,
    pools: Vec<Pool>,
    monitors: HashMap<MonitorId, Monitor>,
}

impl CloudReader {
    pub fn new(cloud: &Cloud) -> Self {
        Self {
            cloud: cloud.clone(),
            octavia: cloud.octavia(),
            neutron: cloud.network(),
            load_balancers: Batcher::default(),
            pacing: ListPacing::default(),
            parts: Batcher::default(),
            floating_ips_on: Batcher::default(),
            floating_ips_at: Batcher::default(),
            groups_by_name: Batcher::default(),
            groups_by_id: Batcher::default(),
            ports_by_server: Batcher::default(),
            all_server_ports: Batcher::default(),
            group_ports: Batcher::default(),
            subnets: Mutex::default(),
        }
    }

    #[must_use]
    pub fn shared_by(self, workers: usize) -> Self {
        Self { pacing: ListPacing::for_workers(workers), ..self }
    }

    pub fn pacing(&self) -> &ListPacing {
        &self.pacing
    }

    /// None if the pool has been deleted since it was listed.
    async fn with_members(&self, pool: Pool, monitor: Option<Monitor>) -> Result<Option<PoolTree>> {
        match self.octavia.members(&pool.id).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            members => Ok(Some(PoolTree { members: members?, pool, monitor })),
        }
    }
}

impl ReadResources for CloudReader {
    async fn load_balancers(&self, filters: Vec<Filter>) -> Result<Arc<Listing>> {
        let fetch = |filters: Vec<Filter>| async move {
            let is_complete = filters.len() > FEW;
            self.pacing.note_list(is_complete);
            let filters = if is_complete { vec![Filter::All] } else { filters };
            let lists = filters.iter().map(|filter| self.octavia.load_balancers(filter));
            Ok(Arc::new(Listing { found: try_join_all(lists).await?.concat(), is_complete }))
        };
        self.pacing.note_waiting();
        self.load_balancers.load_after(self.pacing.next_list(), filters, fetch).await
    }

    async fn load_balancer(&self, id: &LoadBalancerId) -> Result<Option<LoadBalancer>> {
        self.octavia.load_balancer(id).await
    }

    async fn with_parts(&self, load_balancer: LoadBalancer) -> Result<LoadBalancerTree> {
        if load_balancer.listeners.is_empty() && load_balancer.pools.is_empty() {
            return Ok(LoadBalancerTree::without_parts(load_balancer));
        }
        let id = &load_balancer.id;
        let parts = self.parts.load([id.clone()], |ids| read_parts(&self.octavia, ids)).await?;
        let listeners = parts.listeners.iter().filter(|it| it.loadbalancers.contains(id));
        let listeners = listeners.cloned().collect();
        let pools = parts.pools.iter().filter(|pool| pool.loadbalancers.contains(id)).map(|pool| {
            let monitor = pool.healthmonitor_id.as_ref().and_then(|id| parts.monitors.get(id));
            self.with_members(pool.clone(), monitor.cloned())
        });
        let pools: Vec<_> = pools.collect();
        drop(parts);
        let pools = try_join_all(pools).await?.into_iter().flatten().collect();
        Ok(LoadBalancerTree { load_balancer, listeners, pools })
    }

    async fn members(&self, pool: &PoolId) -> Result<Vec<Member>> {
        self.octavia.members(pool).await
    }

    async fn floating_ips_on(&self, ports: Vec<PortId>) -> Result<Vec<FloatingIp>> {
        let fetch = |all: Vec<_>| async move { self.neutron.floating_ips_on(&all).await };
        let is_for = |ip: &FloatingIp, ports: &BTreeSet<_>| {
            ip.port.as_ref().is_some_and(|port| ports.contains(port))
        };
        batched(&self.floating_ips_on, ports, fetch, is_for).await
    }

    async fn floating_ips_at(&self, addresses: Vec<IpAddr>) -> Result<Vec<FloatingIp>> {
        let fetch = |all: Vec<_>| async move { self.neutron.floating_ips_at(&all).await };
        batched(&self.floating_ips_at, addresses, fetch, |ip, all| all.contains(&ip.address)).await
    }

    async fn groups_named(&self, name: String) -> Result<Vec<SecurityGroup>> {
        if !self.neutron.has_extension("security-group").await? {
            return Ok(Vec::new());
        }
        let fetch = |all: Vec<_>| async move { self.neutron.security_groups_named(&all).await };
        batched(&self.groups_by_name, vec![name], fetch, |it, all| all.contains(&it.name)).await
    }

    async fn ports_in_groups(&self, groups: Vec<SecurityGroupId>) -> Result<Vec<Port>> {
        let fetch = |all: Vec<_>| async move { self.neutron.ports_in_groups(&all).await };
        let is_for = |port: &Port, groups: &BTreeSet<_>| {
            port.security_groups.iter().any(|id| groups.contains(id))
        };
        batched(&self.group_ports, groups, fetch, is_for).await
    }

    async fn ports_of_servers(&self, servers: Vec<ServerId>) -> Result<Vec<Port>> {
        let fetch = |all: Vec<_>| async move { self.neutron.ports_of_servers(&all).await };
        let is_for = |port: &Port, servers: &BTreeSet<ServerId>| {
            port.device_id.parse().is_ok_and(|id| servers.contains(&id))
        };
        batched(&self.ports_by_server, servers, fetch, is_for).await
    }

    async fn all_server_ports(&self, servers: &Arc<ServerSet>) -> Result<Arc<ServerPorts>> {
        let fetch = |sets| read_server_ports(&self.neutron, sets);
        let by_set = self.all_server_ports.load([servers.clone()], fetch).await?;
        Ok(by_set.get(&servers.hash_of_ids()).cloned().unwrap_or_default())
    }

    async fn ports_with_addresses(&self, addresses: &[IpAddr]) -> Result<Vec<Port>> {
        self.neutron.ports_with_addresses(addresses).await
    }

    async fn certificates_named(&self, prefix: &str) -> Result<Option<Vec<StoredSecret>>> {
        let Some(barbican) = self.cloud.barbican_if_listed().await? else { return Ok(None) };
        barbican.secrets_named(prefix).await.map(Some)
    }
}

impl ReadReferenced for CloudReader {
    async fn version(&self) -> Result<ApiVersion> {
        self.octavia.version().await
    }

    async fn project(&self) -> Result<ProjectId> {
        self.cloud.project().await
    }

    async fn providers(&self) -> Result<Vec<String>> {
        self.octavia.providers().await
    }

    async fn subnet(&self, id: &SubnetId) -> Result<Option<Subnet>> {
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

    async fn subnets_on(&self, networks: &[NetworkId]) -> Result<Vec<Subnet>> {
        self.neutron.subnets_on(networks).await
    }

    async fn subnets_routed_to(&self, network: &NetworkId) -> Result<BTreeSet<SubnetId>> {
        self.neutron.subnets_routed_to(network).await
    }

    async fn port(&self, id: &PortId) -> Result<Option<Port>> {
        self.neutron.port(id).await
    }

    async fn groups(&self, ids: Vec<SecurityGroupId>) -> Result<Vec<SecurityGroup>> {
        let fetch = |all: Vec<_>| async move { self.neutron.security_groups(&all).await };
        batched(&self.groups_by_id, ids, fetch, |group, ids| ids.contains(&group.id)).await
    }

    async fn has_floating_ips(&self) -> Result<bool> {
        self.neutron.has_floating_ips().await
    }

    async fn external_networks(&self) -> Result<Vec<Network>> {
        self.neutron.external_networks().await
    }

    async fn gateway_network(&self, subnet: &SubnetId) -> Result<Option<NetworkId>> {
        self.neutron.gateway_network(subnet).await
    }

    async fn server_name(&self, id: &ServerId) -> Result<Option<String>> {
        Ok(self.cloud.compute().server(id).await?.map(|server| server.name))
    }

    async fn has_certificate(&self, certificate: &Certificate) -> Result<Option<bool>> {
        let Some(barbican) = self.cloud.barbican_if_listed().await? else { return Ok(None) };
        barbican.exists(certificate).await.map(Some)
    }
}

/// Joins a batch, and picks this caller's part from its answer.
async fn batched<K: Clone + Ord, V: Clone, F: Future<Output = Result<Vec<V>>>>(
    batcher: &ListBatcher<K, V>,
    keys: Vec<K>,
    fetch: impl FnOnce(Vec<K>) -> F,
    is_for: impl Fn(&V, &BTreeSet<K>) -> bool,
) -> Result<Vec<V>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let answer = batcher.load(keys.clone(), |all| async { fetch(all).await.map(Arc::new) }).await?;
    let keys = keys.into_iter().collect();
    Ok(answer.iter().filter(|item| is_for(item, &keys)).cloned().collect())
}

/// The sets differ only while nodes come and go.
async fn read_server_ports(
    neutron: &Neutron,
    sets: Vec<Arc<ServerSet>>,
) -> Result<Arc<PortsBySet>> {
    let sets: HashMap<_, _> = sets.into_iter().map(|set| (set.hash_of_ids(), set)).collect();
    let ids = Vec::from_iter(sets.values().flat_map(|set| set.ids()).cloned());
    let ports = neutron.ports_of_servers(&ids).await?;
    let ports_of = |set: &ServerSet| {
        Arc::new(ports.iter().filter(|port| set.has_device(&port.device_id)).cloned().collect())
    };
    Ok(Arc::new(sets.iter().map(|(hash, set)| (*hash, ports_of(set))).collect()))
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
