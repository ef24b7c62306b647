//! Reads what lies around a load balancer, once it is known which one is the Service's: subnets,
//! the nodes' ports and their groups, and where a floating IP would come from.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use futures::future::try_join_all;
use ipnet::IpNet;
use openstack_client::{
    NetworkId, Result, ServerId, SubnetId,
    load_balancer::{LoadBalancer, Member, ProvisioningStatus},
    network::Subnet,
};

use super::{Observer, add_ports, other_services};
use crate::{
    cluster::{IpFamily, Node},
    service::{
        desired::Desired,
        observed::{Observed, Tree},
        ownership::{Role, Standing},
        placement,
        plan::{Capabilities, addresses},
        tls,
    },
};

/// The Service's load balancer, or the one that is to be made.
pub struct Target {
    tree: Option<Tree>,
    members: Vec<Member>,
    may_allocate: bool,
    lacks_default_monitor: bool,
}

impl Target {
    pub fn absent(desired: &Desired) -> Self {
        Self {
            tree: None,
            members: Vec::new(),
            may_allocate: desired.families().any(|it| it == IpFamily::V4),
            lacks_default_monitor: desired.default_monitors().next().is_some(),
        }
    }

    pub fn found(desired: &Desired, standing: &Standing) -> Self {
        let pools = standing.pools(desired);
        let is_monitored =
            |slot| pools.iter().any(|(at, pool)| *at == slot && pool.monitor.is_some());
        Self {
            tree: Some(standing.tree.clone()),
            members: standing.members(desired).into_iter().cloned().collect(),
            may_allocate: standing.role == Role::Owner
                && standing.tree.root.vip_address.is_some_and(|vip| vip.is_ipv4()),
            lacks_default_monitor: desired.default_monitors().any(|(slot, _)| !is_monitored(slot)),
        }
    }

    fn root(&self) -> Option<&LoadBalancer> {
        self.tree.as_ref().map(|tree| &tree.root)
    }
}

impl Observer<'_> {
    pub(super) async fn add_surroundings(
        &self,
        observed: &mut Observed,
        target: &Target,
        has_node_ports: bool,
    ) -> Result<()> {
        let desired = self.desired;
        if target.root().is_none_or(|root| root.provisioning_status == ProvisioningStatus::Error) {
            let full = &observed.refusals.full_subnets;
            observed.site =
                Some(placement::site(self.octavia, self.inventory, desired, full).await?);
        }
        let vip_subnets = vip_subnets(observed, target);
        let chosen = desired.member_subnet.as_ref().ok().and_then(Option::as_ref);
        let named = chosen.into_iter().chain(&self.settings.placement.subnet);
        self.add_subnets(observed, named.chain(&vip_subnets).cloned().collect()).await?;

        if let Some(tree) = target.tree.as_ref().filter(|it| !it.root.additional_vips.is_empty()) {
            let members = tree.pools.iter().flat_map(|pool| &pool.members);
            let named = members.filter_map(|member| member.subnet_id.clone());
            self.add_subnets(observed, named.collect()).await?;
        }

        let mut subnets = vip_subnets.iter().filter_map(|id| observed.subnet(id));
        let global = subnets.find(|it| desired.is_private_by_default(it.cidr.addr()));
        if let Some(network) = global.map(|subnet| subnet.network_id.clone()) {
            observed.surrounding_ranges = self.ranges_around(&network).await?;
        }
        self.add_nodes(observed, target, has_node_ports).await?;
        self.add_floating_source(observed, target, vip_subnets.first()).await?;

        if let Some(asked) = desired.address.ok().flatten().filter(|it| !desired.publishes(*it)) {
            observed.address_holder =
                other_services::address_holder(desired, &(self.services)(), asked);
        }
        if target.lacks_default_monitor {
            observed.failed_monitor = other_services::failed_monitor(desired, &(self.services)());
        }
        observed.certificates.bad_references =
            tls::bad_references(self.cloud, self.settings, desired, target.tree.as_ref()).await?;
        Ok(())
    }

    async fn add_subnets(&self, observed: &mut Observed, ids: BTreeSet<SubnetId>) -> Result<()> {
        for id in ids {
            if observed.subnet(&id).is_none() {
                observed.subnets.extend(self.inventory.subnet(&id).await?);
            }
        }
        Ok(())
    }

    async fn ranges_around(&self, network: &NetworkId) -> Result<Vec<IpNet>> {
        let neutron = &self.inventory.neutron;
        let mut subnets = neutron.subnets_on(std::slice::from_ref(network)).await?;
        for id in neutron.subnets_routed_to(network).await? {
            subnets.extend(self.inventory.subnet(&id).await?);
        }
        Ok(subnets.into_iter().map(|subnet| subnet.cidr).collect())
    }

    /// The nodes' ports, and their subnets and groups, as far as the plan depends on them.
    async fn add_nodes(
        &self,
        observed: &mut Observed,
        target: &Target,
        has_node_ports: bool,
    ) -> Result<()> {
        let desired = self.desired;
        let manages_group = observed.manages_group(desired, self.settings);
        let provider = target.root().filter(|_| observed.site.is_none()).map(|root| &root.provider);
        let is_ovn = provider.map(|name| Capabilities::new(observed.version, name).is_ovn);
        let is_restricted = desired.source_ranges.as_ref().is_ok_and(|ranges| !ranges.is_empty())
            || !observed.surrounding_ranges.is_empty();
        // With a group of ours, another may let too many in. Without, none may let probes in.
        let needs_rules = if manages_group {
            is_restricted && is_ovn != Some(false)
        } else {
            target.lacks_default_monitor && is_ovn != Some(true)
        };
        let has_no_node = desired.selector.is_err()
            || !desired.nodes.iter().any(|node| addresses(node, desired.family).next().is_some());
        let needs_ports =
            manages_group || needs_rules || has_no_node || self.has_node_elsewhere(observed);
        if needs_ports && !has_node_ports {
            add_ports(observed, self.node_ports().await?);
        }
        if has_no_node {
            self.add_member_servers(observed, &target.members).await?;
        }
        if !manages_group && !needs_rules {
            return Ok(());
        }

        let node_ports = observed.node_ports();
        let ports = || desired.cluster_nodes.iter().flat_map(|node| node_ports.of(node));
        let groups: BTreeSet<_> = ports().flat_map(|port| port.security_groups.clone()).collect();
        let of_nodes = ports().flat_map(|port| &port.fixed_ips).map(|ip| &ip.subnet_id);
        let of_members = target.members.iter().filter_map(|member| member.subnet_id.as_ref());
        let subnets = of_nodes.chain(of_members).cloned().collect();
        self.add_subnets(observed, subnets).await?;
        if needs_rules {
            observed.node_groups = match self.inventory.groups(groups.into_iter().collect()).await {
                // The planner takes a group that it isn't shown as unknown.
                Err(error) if !error.is_transient() => Vec::new(),
                groups => groups?,
            };
        }
        Ok(())
    }

    /// Whether it takes Neutron to tell some node's address or subnet.
    fn has_node_elsewhere(&self, observed: &Observed) -> bool {
        let desired = self.desired;
        let is_on = |node: &Node, subnet: &Subnet| {
            addresses(node, IpFamily::of(subnet.cidr.addr())).any(|ip| subnet.cidr.contains(&ip))
        };
        let is_known = |ip: IpAddr| observed.subnets.iter().any(|it| it.cidr.contains(&ip));
        let Ok(chosen) = &desired.member_subnet else { return true };
        let chosen = chosen.as_ref().and_then(|id| observed.subnet(id));
        desired.nodes.iter().any(|node| {
            // The kubelet's --node-ip hides a second NIC's address from the Node.
            chosen.is_some_and(|subnet| !is_on(node, subnet))
                || !desired.families().filter_map(|it| addresses(node, it).next()).all(is_known)
        })
    }

    /// Finds out which servers have the members' addresses now.
    async fn add_member_servers(&self, observed: &mut Observed, members: &[Member]) -> Result<()> {
        let addresses: Vec<_> = members.iter().map(|member| member.address).collect();
        let ports = self.inventory.neutron.ports_with_addresses(&addresses).await?;
        let nodes: HashSet<_> =
            self.desired.cluster_nodes.iter().filter_map(|node| node.server_id()).collect();
        let ids = ports.iter().filter_map(|port| port.device_id.parse::<ServerId>().ok());
        let ids: BTreeSet<_> = ids.filter(|id| !nodes.contains(id)).collect();
        let nova = self.cloud.compute();
        let servers = try_join_all(ids.iter().map(|id| nova.server(id))).await?;
        let names =
            servers.into_iter().flatten().map(|server| (server.id.to_string(), server.name));
        observed.member_servers = Some(names.collect::<HashMap<_, _>>());
        add_ports(observed, ports);
        Ok(())
    }

    async fn add_floating_source(
        &self,
        observed: &mut Observed,
        target: &Target,
        vip_subnet: Option<&SubnetId>,
    ) -> Result<()> {
        let desired = self.desired;
        let lacks_address = match desired.address_in(IpFamily::V4) {
            Ok(Some(asked)) => observed.floating_ip_at(asked).is_none(),
            _ => target.root().and_then(|root| observed.floating_ip_on(root)).is_none(),
        };
        if target.may_allocate
            && desired.is_public()
            && lacks_address
            && let Ok(request) = &desired.floating
        {
            observed.floating_source =
                Some(placement::floating_source(self.inventory, request, vip_subnet).await?);
        }
        Ok(())
    }
}

/// Those that the load balancer has, then those of a new one. IPv4 comes first in each.
fn vip_subnets(observed: &Observed, target: &Target) -> Vec<SubnetId> {
    let sites = observed.site.iter().flatten();
    let mut new: Vec<_> =
        sites.flat_map(|it| [&it.subnet].into_iter().chain(&it.second_subnet)).collect();
    new.sort_by_key(|subnet| subnet.cidr);
    let present = target.root().into_iter().flat_map(LoadBalancer::vips).filter_map(|(_, it)| it);
    present.chain(new.iter().map(|it| &it.id)).cloned().collect()
}
