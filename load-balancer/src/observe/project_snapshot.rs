//! The project's load balancers at one moment, read in a few lists. It has no members and grows
//! old, so it yields fingerprints and never a plan.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    net::IpAddr,
    sync::Arc,
};

use openstack_client::{
    Cloud, LoadBalancerId, MonitorId, PoolId, PortId, Result, SecurityGroupId, ServerId,
    key_manager::StoredSecret,
    load_balancer::{Filter, Listener, LoadBalancer, Member, Monitor, Pool},
    network::{FloatingIp, Port, SecurityGroup},
};
use tokio::sync::Mutex;

use super::{CloudReader, Fingerprint, Listing, ReadResources, observe};
use crate::{
    feedback::Refusals,
    naming::GROUP_PREFIX,
    resources::{LoadBalancerTree, PoolTree},
    server_ports::ServerPorts,
    spec::{LoadBalancerSpec, ServerSet},
};

pub struct ProjectSnapshot<'a>(Lists<'a>);

struct Lists<'a> {
    /// For what only some Services need.
    live: &'a CloudReader,
    load_balancers: Arc<Listing>,
    listeners: Index<LoadBalancerId, Listener>,
    pools: Index<LoadBalancerId, Pool>,
    monitors: HashMap<MonitorId, Monitor>,
    floating_ips: Index<PortId, FloatingIp>,
    groups: Index<String, SecurityGroup>,
    /// Those in any Service's group.
    group_ports: Vec<Port>,
    /// By the hash of the servers' IDs, which can change during a round.
    server_ports: Mutex<HashMap<u64, Result<Arc<ServerPorts>>>>,
}

impl<'a> ProjectSnapshot<'a> {
    pub async fn read(cloud: &Cloud, live: &'a CloudReader) -> Result<Self> {
        let (octavia, neutron) = (cloud.octavia(), cloud.network());
        let found = octavia.load_balancers(&Filter::All).await?;
        let listeners = Index::by(octavia.listeners(None).await?, |it| it.loadbalancers.first());
        let pools = Index::by(octavia.pools(None).await?, |it| it.loadbalancers.first());
        let monitors =
            octavia.monitors().await?.into_iter().map(|it| (it.id.clone(), it)).collect();
        let vip_ports = Vec::from_iter(found.iter().filter_map(|it| it.vip_port_id.clone()));
        let floating_ips = neutron.floating_ips_on(&vip_ports).await?;
        let mut groups = if neutron.has_extension("security-group").await? {
            neutron.all_security_groups().await?
        } else {
            Vec::new()
        };
        groups.retain(|group| group.name.starts_with(GROUP_PREFIX));
        let group_ids = Vec::from_iter(groups.iter().map(|group| group.id.clone()));
        // Many groups take several lists, and a port that is in them all comes in each.
        let mut group_ports = neutron.ports_in_groups(&group_ids).await?;
        group_ports.sort_by(|one, other| one.id.cmp(&other.id));
        group_ports.dedup_by(|one, other| one.id == other.id);
        Ok(Self(Lists {
            group_ports,
            server_ports: Mutex::default(),
            live,
            load_balancers: Arc::new(Listing { found, is_complete: true }),
            listeners,
            pools,
            monitors,
            floating_ips: Index::by(floating_ips, |it| it.port.as_ref()),
            groups: Index::by(groups, |it| Some(&it.name)),
        }))
    }

    /// Of what a pass would have seen.
    pub async fn fingerprint(&self, spec: &LoadBalancerSpec) -> Result<Option<Fingerprint>> {
        Ok(Fingerprint::of(&observe(&self.0, self.0.live, spec, &Refusals::default()).await?))
    }
}

impl ReadResources for Lists<'_> {
    async fn load_balancers(&self, _: Vec<Filter>) -> Result<Arc<Listing>> {
        Ok(self.load_balancers.clone())
    }

    async fn load_balancer(&self, id: &LoadBalancerId) -> Result<Option<LoadBalancer>> {
        self.live.load_balancer(id).await
    }

    async fn with_parts(&self, load_balancer: LoadBalancer) -> Result<LoadBalancerTree> {
        let pools = self.pools.get(&load_balancer.id).into_iter().map(|pool| PoolTree {
            monitor: pool.healthmonitor_id.as_ref().and_then(|id| self.monitors.get(id)).cloned(),
            members: Vec::new(),
            pool,
        });
        let listeners = self.listeners.get(&load_balancer.id);
        Ok(LoadBalancerTree { listeners, pools: pools.collect(), load_balancer })
    }

    async fn members(&self, pool: &PoolId) -> Result<Vec<Member>> {
        self.live.members(pool).await
    }

    async fn floating_ips_on(&self, ports: Vec<PortId>) -> Result<Vec<FloatingIp>> {
        let ports = BTreeSet::from_iter(ports);
        Ok(ports.iter().flat_map(|port| self.floating_ips.get(port)).collect())
    }

    async fn floating_ips_at(&self, addresses: Vec<IpAddr>) -> Result<Vec<FloatingIp>> {
        self.live.floating_ips_at(addresses).await
    }

    async fn groups_named(&self, name: String) -> Result<Vec<SecurityGroup>> {
        Ok(self.groups.get(&name))
    }

    async fn ports_in_groups(&self, groups: Vec<SecurityGroupId>) -> Result<Vec<Port>> {
        let is_in = |port: &&Port| groups.iter().any(|id| port.security_groups.contains(id));
        Ok(self.group_ports.iter().filter(is_in).cloned().collect())
    }

    async fn ports_of_servers(&self, servers: Vec<ServerId>) -> Result<Vec<Port>> {
        self.live.ports_of_servers(servers).await
    }

    async fn all_server_ports(&self, servers: &Arc<ServerSet>) -> Result<Arc<ServerPorts>> {
        let mut known = self.server_ports.lock().await;
        if let Some(ports) = known.get(&servers.hash_of_ids()) {
            return ports.clone();
        }
        let ports = self.live.all_server_ports(servers).await;
        known.insert(servers.hash_of_ids(), ports.clone());
        ports
    }

    async fn ports_with_addresses(&self, addresses: &[IpAddr]) -> Result<Vec<Port>> {
        self.live.ports_with_addresses(addresses).await
    }

    async fn certificates_named(&self, prefix: &str) -> Result<Option<Vec<StoredSecret>>> {
        self.live.certificates_named(prefix).await
    }
}

struct Index<K, V>(HashMap<K, Vec<V>>);

impl<K: Clone + Eq + Hash, V: Clone> Index<K, V> {
    fn by(values: Vec<V>, key: fn(&V) -> Option<&K>) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for value in values {
            if let Some(key) = key(&value).cloned() {
                index.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(value);
            }
        }
        Self(index)
    }

    fn get(&self, key: &K) -> Vec<V> {
        self.0.get(key).cloned().unwrap_or_default()
    }
}
