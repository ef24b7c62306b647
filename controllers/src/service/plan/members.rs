//! Which nodes a pool sends traffic to, and at which of their addresses.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
};

use openstack_client::{
    LoadBalancerId, SubnetId,
    load_balancer::{Member, MemberFields, NewMember},
    network::{Port, Subnet},
};

use super::{
    Planner, Stage,
    families::Stack,
    if_changed,
    shape::{PortShape, Shape},
};
use crate::{
    cluster::{AddressType, IpFamily, Node},
    service::{
        annotations::{Setting, Unreadable},
        finding::Reason,
        names,
        observed::PoolTree,
        record::Aspect,
        step::{Change, Step},
    },
};

pub struct Backends<'a> {
    /// The member subnet of each family that is served.
    pub subnets: BTreeMap<IpFamily, Option<SubnetId>>,
    /// Empty when the pools are to be left as they are.
    pub nodes: Vec<Backend<'a>>,
}

pub struct Backend<'a> {
    name: &'a str,
    address: IpAddr,
    /// Known only where security groups are managed.
    pub port: Option<&'a Port>,
    is_member: bool,
}

impl Backend<'_> {
    fn is_secured(&self) -> bool {
        self.port.is_some_and(Port::is_secured)
    }
}

impl<'a> Backends<'a> {
    pub fn all_secured(&self) -> bool {
        self.nodes.iter().all(Backend::is_secured)
    }

    /// Leaves out the new nodes that no security group can guard, if that leaves any to serve.
    pub fn refuse_unsecured(&mut self) -> Vec<&'a str> {
        let has_secured = self.nodes.iter().any(Backend::is_secured);
        let is_refused = |node: &mut Backend| has_secured && !node.is_secured() && !node.is_member;
        self.nodes.extract_if(.., is_refused).map(|node| node.name).collect()
    }
}

/// A node's addresses of one family, the usual one first.
pub fn addresses(node: &Node, family: IpFamily) -> impl Iterator<Item = IpAddr> {
    node.ips(AddressType::InternalIp, family).chain(node.ips(AddressType::ExternalIp, family))
}

impl<'a> Planner<'a> {
    pub(super) fn backends(&mut self, stacks: &[Stack], present: &[&Member]) -> Backends<'a> {
        let mut backends = Backends { subnets: BTreeMap::new(), nodes: Vec::new() };
        for stack in stacks {
            let chosen = self.chosen_member_subnet(stack.family);
            backends.nodes.extend(self.nodes_in(stack.family, chosen, present));
            backends.subnets.insert(stack.family, self.member_subnet(stack, chosen, present));
        }
        if backends.nodes.is_empty() {
            self.report(Reason::NoMembers.because(format!(
                "no node can be a member, so the pools stay as they are; a member needs an {} address and the labels of node-selector",
                self.desired.family
            )));
        }
        backends
    }

    fn nodes_in(
        &mut self,
        family: IpFamily,
        chosen: Setting<Option<&Subnet>>,
        present: &[&Member],
    ) -> Vec<Backend<'a>> {
        let (desired, observed) = (self.desired, self.observed);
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

        let mut seen = HashSet::new();
        let nodes = desired.nodes.iter().filter_map(|node| {
            let address =
                address(node).filter(|ip| desired.selector.is_ok() || in_use.contains(ip))?;
            // A floating IP is on no port, but leads to that of the usual address.
            let port_of = |ip| ports.of(node).iter().find(|port| port.has_address(ip)).copied();
            let is_external = desired.address_type == Ok(AddressType::ExternalIp);
            let port = port_of(address).or_else(|| port_of(usual(node).filter(|_| is_external)?));
            seen.insert(address).then_some(Backend {
                name: node.name(),
                address,
                port,
                is_member: in_use.contains(&address),
            })
        });
        nodes.collect()
    }

    fn member_subnet(
        &self,
        &Stack { family, vip_subnet }: &Stack,
        chosen: Setting<Option<&Subnet>>,
        present: &[&Member],
    ) -> Option<SubnetId> {
        let observed = self.observed;
        // cloud.conf's subnet-id is for every Service, and so may be of the other family.
        let general = self.settings.placement.subnet.as_ref().and_then(|id| observed.subnet(id));
        let general = general.filter(|subnet| IpFamily::of(subnet.cidr.addr()) == family);
        let subnet = match chosen {
            Ok(chosen) => chosen.or(general).map(|subnet| &subnet.id).or(vip_subnet),
            Err(_) => {
                let mut present = present.iter().filter(|it| IpFamily::of(it.address) == family);
                present.find_map(|member| member.subnet_id.as_ref()).or(vip_subnet)
            }
        };
        subnet.cloned()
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

    /// `present` gives the health check port when the monitor's settings can't be read.
    pub(super) fn new_members(
        &self,
        shape: &Shape,
        port: &PortShape,
        present: &[Member],
    ) -> Vec<NewMember> {
        let Some(node_port) = port.asked.node_port else { return Vec::new() };
        let monitor_port = match &port.check {
            Ok(check) => check.as_ref().and_then(|check| check.port),
            Err(_) => present.iter().find_map(|member| member.monitor_port),
        };
        let member = |node: &Backend| NewMember {
            address: node.address,
            protocol_port: node_port,
            subnet_id: shape.backends.subnets.get(&IpFamily::of(node.address)).cloned().flatten(),
            fields: MemberFields {
                name: Some(if self.settings.serial_calls {
                    names::serial_member(node.name, node.address, node_port)
                } else {
                    node.name.to_owned()
                }),
                monitor_port: monitor_port.map(Some),
                ..MemberFields::default()
            },
        };
        let mut members: Vec<_> = shape.backends.nodes.iter().map(member).collect();
        for kept in present.iter().filter(|member| self.is_of_unreadable_node(member)) {
            if members.iter().all(|member| member.address != kept.address) {
                members.push(NewMember {
                    address: kept.address,
                    protocol_port: kept.protocol_port,
                    subnet_id: kept.subnet_id.clone(),
                    fields: MemberFields {
                        name: Some(kept.name.clone()),
                        monitor_port: kept.monitor_port.map(Some),
                        ..MemberFields::default()
                    },
                });
            }
        }
        members
    }

    fn is_of_unreadable_node(&self, member: &Member) -> bool {
        self.desired.unreadable_nodes.iter().any(|node| {
            member.name == *node.name
                || member.name
                    == names::serial_member(&node.name, member.address, member.protocol_port)
        })
    }

    pub(super) fn members(
        &mut self,
        on: &LoadBalancerId,
        shape: &Shape,
        port: &PortShape,
        tree: &PoolTree,
    ) {
        if shape.backends.nodes.is_empty() {
            return;
        }
        let (pool, slot) = (&tree.pool.id, port.asked.slot);
        let mut stale: HashMap<_, _> = tree
            .members
            .iter()
            .map(|member| ((member.address, member.protocol_port), member))
            .collect();
        let (mut all, mut singly, mut added) = (Vec::new(), Vec::new(), 0);
        for mut new in self.new_members(shape, port, &tree.members) {
            match stale.remove(&(new.address, new.protocol_port)) {
                Some(member) => {
                    let fields = corrections(member, &new, self.settings.serial_calls);
                    if fields != MemberFields::default() {
                        singly.push(Change::UpdateMember(
                            pool.clone(),
                            slot,
                            member.id.clone(),
                            fields.clone(),
                        ));
                    }
                    // A member's subnet can't change.
                    new.subnet_id.clone_from(&member.subnet_id);
                    new.fields = MemberFields {
                        name: new.fields.name,
                        monitor_port: fields.monitor_port.or(new.fields.monitor_port),
                        ..fields
                    };
                }
                None => {
                    added += 1;
                    singly.push(Change::CreateMember(pool.clone(), slot, new.clone()));
                }
            }
            all.push(new);
        }
        let leaving = tree
            .members
            .iter()
            .filter(|member| stale.contains_key(&(member.address, member.protocol_port)));
        // The last member stays until one that replaces it exists, since the cloud may refuse that.
        let leaving = leaving.skip(usize::from(added > 0 && added == all.len()));
        singly.extend(
            leaving.map(|member| Change::DeleteMember(pool.clone(), slot, member.id.clone())),
        );

        let changes = if self.settings.serial_calls || singly.is_empty() {
            singly
        } else {
            vec![Change::SetMembers {
                pool: pool.clone(),
                slot,
                members: all,
                added,
                removed: stale.len(),
            }]
        };
        // The address waits for an empty pool, but not for nodes that keep coming and going.
        let stage = if tree.members.is_empty() { Stage::Build } else { Stage::Members };
        changes.into_iter().for_each(|change| self.push(stage, Step::Octavia(on.clone(), change)));
    }
}

fn corrections(member: &Member, wanted: &NewMember, serial: bool) -> MemberFields {
    MemberFields {
        name: wanted.fields.name.clone().filter(|name| !serial && *name != member.name),
        monitor_port: if_changed(wanted.fields.monitor_port.flatten(), &member.monitor_port),
        weight: member.weight.and_then(|weight| if_changed(1, &weight)),
        admin_state_up: if_changed(true, &member.admin_state_up),
        backup: if_changed(false, &member.backup),
    }
}
