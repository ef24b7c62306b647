//! A whole model: how it is filled from OpenStack, takes actions, and answers reads.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use openstack_client::{
    BarbicanId, Error, LoadBalancerId, PoolId, PortId, Result, SecurityGroupId, ServerId,
    key_manager::StoredSecret,
    load_balancer::{Filter, LoadBalancer, Member, OperatingStatus, ProvisioningStatus},
    network::{FloatingIp, Port, SecurityGroup},
};

use super::{neutron::NeutronModel, octavia::OctaviaModel};
use crate::{
    apply::ActionResult,
    observe::{Listing, ReadReferenced, ReadResources, read_resources, unknown_member_addresses},
    plan::Wait,
    resources::{LoadBalancerTree, is_pending},
    server_ports::ServerPorts,
    spec::{LoadBalancerSpec, ServerSet},
    step::Action,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    pub octavia: OctaviaModel,
    pub neutron: NeutronModel,
    /// What listing the certificates gives. None if the cloud has no Barbican.
    pub barbican: Result<Option<Vec<StoredSecret>>, Error>,
    /// How many certificates have been stored.
    pub certificate_serial: usize,
    pub made_up_addresses: Vec<IpAddr>,
}

impl Model {
    /// Copies every resource that a plan for `spec` could touch. Pending listeners, pools and
    /// members are copied as finished.
    pub async fn of(
        cloud: &(impl ReadResources + ReadReferenced),
        spec: &LoadBalancerSpec,
    ) -> Result<Self> {
        let mut resources = read_resources(cloud, cloud, spec).await?;
        let mut trees = Vec::new();
        for tree in std::mem::take(&mut resources.load_balancers) {
            let tree = Arc::unwrap_or_clone(tree);
            let is_busy = tree.load_balancer.provisioning_status.is_busy();
            let mut tree = if is_busy { cloud.with_parts(tree.load_balancer).await? } else { tree };
            // Pending parts are work that is outstanding, like a pending load balancer.
            if tree.has_pending_parts()
                && tree.load_balancer.provisioning_status == ProvisioningStatus::Active
            {
                tree.load_balancer.provisioning_status = ProvisioningStatus::PendingUpdate;
            }
            trees.push(with_parts_finished(tree));
        }
        let of_servers = cloud.all_server_ports(&spec.backends.all).await?;
        let unknown =
            unknown_member_addresses(trees.iter().flat_map(LoadBalancerTree::members), &of_servers);
        let servers = spec.backends.all.all().iter();
        let mut ports = Vec::from_iter(servers.flat_map(|it| of_servers.of(&it.id)).cloned());
        ports.extend(cloud.ports_with_addresses(&unknown).await?);
        resources.add_ports(ports);

        let barbican = match resources.certificates {
            Ok(stored) => Ok(Some(stored)),
            // The model keeps Barbican's error, so that observing the model reports it too.
            Err(_) => cloud.certificates_named(&spec.names.certificate_prefix()).await,
        };
        // Octavia doesn't say which of several providers is its default.
        let default_provider = match &cloud.providers().await?[..] {
            [only] => only.clone(),
            _ => String::new(),
        };
        let (project, ports, floating_ips, groups) =
            (resources.project, resources.ports, resources.floating_ips, resources.groups);
        Ok(Self {
            octavia: OctaviaModel { project, default_provider, trees, serial: 0, member_serial: 0 },
            neutron: NeutronModel { ports, floating_ips, groups, ..NeutronModel::default() },
            barbican,
            certificate_serial: 0,
            made_up_addresses: Vec::new(),
        })
    }

    /// The load balancers that Octavia is working on.
    pub fn waits(&self) -> impl Iterator<Item = Wait> {
        let all = self.octavia.trees.iter().map(|tree| &tree.load_balancer);
        all.filter(|it| it.provisioning_status.is_busy()).map(Wait::on)
    }

    /// Whether the cloud would choose this address itself, so that the real one can't be known.
    pub fn is_made_up(&self, address: IpAddr) -> bool {
        self.made_up_addresses.contains(&address)
    }

    pub fn finish_pending_work(&mut self) {
        self.octavia.finish().iter().for_each(|port| self.neutron.delete_port(port));
    }

    /// Has no effect for an action on the owner.
    pub fn execute(&mut self, action: &Action) -> ActionResult {
        match (action, &mut self.barbican) {
            (Action::Create(new), _) => {
                let id = self.octavia.create(new, &self.neutron.subnets);
                let asked =
                    [new.vip_address, new.additional_vips.first().and_then(|it| it.ip_address)];
                let vips = self
                    .tree(&id)
                    .into_iter()
                    .flat_map(|it| it.load_balancer.vips())
                    .map(|(vip, _)| vip);
                self.made_up_addresses
                    .extend(Vec::from_iter(vips.filter(|vip| !asked.contains(&Some(*vip)))));
                return ActionResult::accepted(&id, ProvisioningStatus::PendingCreate);
            }
            (Action::Octavia(id, change), _) => {
                if let Some(tree) = self.octavia.edit(id, change) {
                    tree.load_balancer.provisioning_status = change.pending_status();
                }
                return ActionResult::accepted(id, change.pending_status());
            }
            (Action::AllocateAddress(new), _) => {
                let address = self.neutron.allocate(new);
                self.made_up_addresses.extend(new.address.is_none().then_some(address));
                return ActionResult::Allocated(address);
            }
            (Action::StoreCertificate { name, .. }, Ok(Some(stored))) => {
                self.certificate_serial += 1;
                let id = BarbicanId::placeholder("certificate", self.certificate_serial);
                stored.push(StoredSecret { url: format!("secrets/{id}"), id, name: name.clone() });
            }
            (Action::DeleteCertificate(it), Ok(Some(stored))) => stored.retain(|other| other != it),
            _ => _ = self.neutron.change(action),
        }
        ActionResult::Done
    }

    fn tree(&self, id: &LoadBalancerId) -> Option<&LoadBalancerTree> {
        self.octavia.trees.iter().find(|tree| tree.load_balancer.id == *id)
    }
}

/// Parts that are being deleted are gone, those that are being created exist, and every member has
/// passed its probes.
fn with_parts_finished(mut tree: LoadBalancerTree) -> LoadBalancerTree {
    let finish = |status: &mut ProvisioningStatus| {
        let stays = !status.is_deleting_or_deleted();
        if is_pending(*status) {
            *status = ProvisioningStatus::Active;
        }
        stays
    };
    tree.listeners.retain_mut(|listener| finish(&mut listener.provisioning_status));
    tree.pools.retain_mut(|it| finish(&mut it.pool.provisioning_status));
    for it in &mut tree.pools {
        it.members.retain_mut(|member| finish(&mut member.provisioning_status));
        it.members.iter_mut().for_each(|it| it.operating_status = Some(OperatingStatus::Online));
        it.monitor.take_if(|monitor| !finish(&mut monitor.provisioning_status));
        it.pool.healthmonitor_id = it.monitor.as_ref().map(|monitor| monitor.id.clone());
    }
    tree.load_balancer.listeners = tree.listeners.iter().map(|it| it.id.clone()).collect();
    tree.load_balancer.pools = tree.pools.iter().map(|it| it.pool.id.clone()).collect();
    for listener in &mut tree.listeners {
        listener.default_pool_id.take_if(|id| !tree.load_balancer.pools.contains(id));
    }
    tree
}

fn matching<T: Clone>(all: &[T], is_wanted: impl Fn(&T) -> bool) -> Result<Vec<T>> {
    Ok(all.iter().filter(|item| is_wanted(item)).cloned().collect())
}

impl ReadResources for Model {
    async fn load_balancers(&self, filters: Vec<Filter>) -> Result<Arc<Listing>> {
        let all = self.octavia.trees.iter().map(|tree| &tree.load_balancer);
        let listed = all.filter(|it| {
            it.project_id == self.octavia.project && filters.iter().any(|by| by.matches(it))
        });
        Ok(Arc::new(Listing { found: listed.cloned().collect(), is_complete: false }))
    }

    async fn load_balancer(&self, id: &LoadBalancerId) -> Result<Option<LoadBalancer>> {
        Ok(self.tree(id).map(|tree| tree.load_balancer.clone()))
    }

    async fn with_parts(&self, it: LoadBalancer) -> Result<LoadBalancerTree> {
        Ok(self.tree(&it.id).cloned().unwrap_or(LoadBalancerTree::without_parts(it)))
    }

    async fn members(&self, pool: &PoolId) -> Result<Vec<Member>> {
        let pools = self.octavia.trees.iter().flat_map(|tree| &tree.pools);
        Ok(pools.filter(|it| it.pool.id == *pool).flat_map(|it| it.members.clone()).collect())
    }

    async fn floating_ips_on(&self, ports: Vec<PortId>) -> Result<Vec<FloatingIp>> {
        matching(&self.neutron.floating_ips, |ip| ports.iter().any(|port| ip.is_on(Some(port))))
    }

    async fn floating_ips_at(&self, addresses: Vec<IpAddr>) -> Result<Vec<FloatingIp>> {
        matching(&self.neutron.floating_ips, |ip| addresses.contains(&ip.address))
    }

    async fn groups_named(&self, name: String) -> Result<Vec<SecurityGroup>> {
        matching(&self.neutron.groups, |group| group.name == name)
    }

    async fn ports_in_groups(&self, groups: Vec<SecurityGroupId>) -> Result<Vec<Port>> {
        matching(&self.neutron.ports, |port| {
            groups.iter().any(|id| port.security_groups.contains(id))
        })
    }

    async fn ports_of_servers(&self, servers: Vec<ServerId>) -> Result<Vec<Port>> {
        let servers: HashSet<_> = servers.iter().map(ServerId::as_str).collect();
        matching(&self.neutron.ports, |port| servers.contains(&*port.device_id))
    }

    async fn all_server_ports(&self, servers: &Arc<ServerSet>) -> Result<Arc<ServerPorts>> {
        let ports = self.neutron.ports.iter().filter(|port| servers.has_device(&port.device_id));
        Ok(Arc::new(ports.cloned().collect()))
    }

    async fn ports_with_addresses(&self, addresses: &[IpAddr]) -> Result<Vec<Port>> {
        matching(&self.neutron.ports, |port| addresses.iter().any(|it| port.has_address(*it)))
    }

    async fn certificates_named(&self, prefix: &str) -> Result<Option<Vec<StoredSecret>>> {
        let stored = self.barbican.clone()?;
        stored.map(|all| matching(&all, |it| it.name.starts_with(prefix))).transpose()
    }
}
