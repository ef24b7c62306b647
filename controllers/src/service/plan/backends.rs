//! Which nodes get a Service's traffic, at which of their addresses, and on which subnets.

use std::{collections::HashSet, net::IpAddr};

use openstack_client::{
    SubnetId,
    load_balancer::Member,
    network::{Port, Subnet},
};

use super::{Planner, families::Stack, shape::Capabilities};
use crate::{
    cluster::{AddressType, IpFamily, Node},
    service::{
        annotations::{Setting, Unreadable},
        finding::Reason,
        record::Aspect,
    },
};

pub struct Backends<'a> {
    /// Empty when the pools are to keep the members whose servers still exist.
    pub nodes: Vec<Backend<'a>>,
    /// The addresses at which a node would let in more than the source ranges.
    pub unguarded: HashSet<IpAddr>,
}

/// A node in one IP family.
pub struct Backend<'a> {
    pub node: &'a Node,
    pub address: IpAddr,
    pub subnet: Option<SubnetId>,
    /// Whether naming that subnet would cost an amphora its additional VIP.
    would_drop_vip: bool,
    /// Read only where the plan depends on it.
    pub port: Option<&'a Port>,
}

impl<'a> Backend<'a> {
    pub fn name(&self) -> &'a str {
        self.node.name()
    }

    /// The subnet to name to Octavia. With none, an amphora reaches the member from a VIP's subnet.
    pub fn subnet_to_plug(&self, can: Capabilities) -> Option<&SubnetId> {
        self.subnet.as_ref().filter(|_| can.is_ovn || !self.would_drop_vip)
    }

    fn is_secured(&self) -> bool {
        self.port.is_some_and(Port::is_secured)
    }
}

impl<'a> Backends<'a> {
    /// Leaves out the nodes that no security group can guard, if that leaves any to serve.
    pub fn leave_out_unsecured(&mut self) -> Vec<&'a str> {
        let has_secured = self.nodes.iter().any(Backend::is_secured);
        self.leave_out(|node| has_secured && !node.is_secured())
    }

    /// Returns their names.
    pub fn leave_out(&mut self, is_unguarded: impl Fn(&Backend) -> bool) -> Vec<&'a str> {
        let left_out: Vec<_> = self.nodes.extract_if(.., |node| is_unguarded(node)).collect();
        self.unguarded.extend(left_out.iter().map(|node| node.address));
        left_out.iter().map(Backend::name).collect()
    }
}

/// A node's addresses of one family, the usual one first.
pub fn addresses(node: &Node, family: IpFamily) -> impl Iterator<Item = IpAddr> {
    node.ips(AddressType::InternalIp, family).chain(node.ips(AddressType::ExternalIp, family))
}

impl<'a> Planner<'a> {
    pub(super) fn backends(&mut self, stacks: &[Stack], present: &[&Member]) -> Backends<'a> {
        let mut nodes = Vec::new();
        for stack in stacks {
            let chosen = self.chosen_member_subnet(stack.family);
            nodes.extend(self.nodes_in(stack, chosen, present));
        }
        if nodes.is_empty() {
            self.report(Reason::NoMembers.because(format!(
                "no node can be a member, so the pools keep those whose servers still exist; a member needs an {} address and the labels of node-selector",
                self.desired.family
            )));
        }
        if self.manages_group() {
            let located = nodes.iter().filter(|it| it.node.server_id().is_some());
            for Backend { node, address, .. } in located.filter(|it| it.port.is_none()) {
                let mut finding = Reason::MemberPortMissing.because(format!(
                    "the server in the provider ID of node {} has no port with the address {address}, so no security group lets load balancers in; if the server was replaced, delete the Node and restart its kubelet",
                    node.name()
                ));
                finding.node = Some(node.meta.key.clone());
                self.report(finding);
            }
        }
        Backends { nodes, unguarded: HashSet::new() }
    }

    fn nodes_in(
        &mut self,
        stack: &Stack,
        chosen: Setting<Option<&Subnet>>,
        present: &[&Member],
    ) -> Vec<Backend<'a>> {
        let (desired, observed, family) = (self.desired, self.observed, stack.family);
        let ports = observed.node_ports();
        let in_use: HashSet<IpAddr> = present.iter().map(|member| member.address).collect();
        let of_ports = |node: &Node| {
            let fixed = ports.of(node).iter().flat_map(|port| &port.fixed_ips);
            fixed
                .map(|ip| ip.ip_address)
                .filter(|ip| IpFamily::of(*ip) == family)
                .collect::<Vec<_>>()
        };
        let usual = |node: &Node| addresses(node, family).next();
        let in_subnet = |node: &Node, subnet: &Subnet| {
            // The kubelet's --node-ip hides a second NIC's address from the Node.
            addresses(node, family).chain(of_ports(node)).find(|ip| subnet.cidr.contains(ip))
        };

        let asked = |node: &Node| {
            let in_chosen = chosen.ok().flatten().and_then(|subnet| in_subnet(node, subnet));
            in_chosen.or_else(|| node.ips(desired.address_type.ok()?, family).next())
        };
        let moves = |node: &Node| {
            usual(node)
                .is_some_and(|ip| in_use.contains(&ip) && asked(node).is_some_and(|new| new != ip))
        };
        let stay = chosen.is_err()
            || desired.address_type.is_err()
            || (desired.nodes.iter().any(|node| moves(node))
                && self.is_held(Aspect::MemberSubnet, "change the members' addresses"));
        let address = |node: &Node| {
            let preferred = if stay {
                addresses(node, family).chain(of_ports(node)).find(|ip| in_use.contains(ip))
            } else {
                asked(node)
            };
            usual(node).map(|usual| preferred.unwrap_or(usual))
        };

        let named = self.named_member_subnet(stack, chosen, present);
        let mut seen = HashSet::new();
        let nodes = desired.nodes.iter().filter_map(|node| {
            let address =
                address(node).filter(|ip| desired.selector.is_ok() || in_use.contains(ip))?;
            // A floating IP is on no port, but leads to that of the usual address.
            let port_of = |ip| ports.of(node).iter().find(|port| port.has_address(ip)).copied();
            let is_external = desired.address_type == Ok(AddressType::ExternalIp);
            let port = port_of(address).or_else(|| port_of(usual(node).filter(|_| is_external)?));
            let fixed = port.and_then(|it| it.fixed_ips.iter().find(|ip| ip.ip_address == address));
            let subnet = named.as_ref().or(fixed.map(|ip| &ip.subnet_id)).or(stack.vip_subnet);
            let network = subnet.and_then(|id| observed.subnet(id)).map(|it| &it.network_id);
            let network = network.or(port.map(|it| &it.network_id));
            // Nothing says that a router joins the subnet of member-subnet-id to the VIP's.
            let is_reachable = subnet == stack.vip_subnet || !matches!(chosen, Ok(Some(_)));
            let would_drop_vip = match (stack.shared_network, subnet, network) {
                (Some(shared), Some(subnet), Some(network)) => {
                    is_reachable && shared.loses_vip_to(subnet, network)
                }
                _ => false,
            };
            let subnet = subnet.cloned();
            seen.insert(address).then_some(Backend { node, address, subnet, would_drop_vip, port })
        });
        nodes.collect()
    }

    /// The subnet that a setting gives all members. With none, each is on its node's own.
    fn named_member_subnet(
        &self,
        &Stack { family, vip_subnet, .. }: &Stack,
        chosen: Setting<Option<&Subnet>>,
        present: &[&Member],
    ) -> Option<SubnetId> {
        let Ok(chosen) = chosen else {
            let mut present = present.iter().filter(|it| IpFamily::of(it.address) == family);
            return present.find_map(|member| member.subnet_id.clone());
        };
        // cloud.conf's subnet-id is for every Service, and so may be of the other family.
        let general =
            self.settings.placement.subnet.as_ref().and_then(|id| self.observed.subnet(id));
        let general = general.filter(|subnet| IpFamily::of(subnet.cidr.addr()) == family);
        let for_vip = self.desired.vip.as_ref().ok().and_then(|vip| vip.subnet.as_ref());
        let for_vip = for_vip.filter(|id| Some(*id) == vip_subnet);
        chosen.or(general).map(|subnet| &subnet.id).or(for_vip).cloned()
    }

    fn chosen_member_subnet(&mut self, family: IpFamily) -> Setting<Option<&'a Subnet>> {
        let Some(id) = self.desired.member_subnet.as_ref().map_err(|e| *e)? else {
            return Ok(None);
        };
        let fault = match self.observed.subnet(id) {
            Some(subnet) if IpFamily::of(subnet.cidr.addr()) == family => return Ok(Some(subnet)),
            Some(_) if self.desired.second_family.is_some() => return Ok(None),
            Some(_) => format!("is not {family} like the Service"),
            None => "doesn't exist, or this project can't see it".to_owned(),
        };
        self.refuse(
            Reason::InvalidConfiguration
                .because(format!("the member subnet {id} {fault}; correct member-subnet-id")),
        );
        Err(Unreadable)
    }
}
