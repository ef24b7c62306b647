//! Neutron's state and rules. A request that it would refuse is a fault of the planner, and panics.

use std::net::IpAddr;

use openstack_client::{
    PortId, SecurityGroupId, SubnetId,
    load_balancer::LoadBalancer,
    network::{
        FloatingIp, IngressRule, NewFloatingIp, Opening, Port, RemoteGroup, RuleProtocol,
        SecurityGroup, SecurityRule, Subnet,
    },
};
use serde_json::json;

use super::{of, world::PROJECT};
use crate::{fixtures::parse, service::step::Step};

#[derive(Debug, Clone, PartialEq)]
pub struct Neutron {
    pub subnets: Vec<Subnet>,
    pub ports: Vec<Port>,
    pub floating_ips: Vec<FloatingIp>,
    pub groups: Vec<SecurityGroup>,
    /// The one that every server has.
    pub default_group: SecurityGroup,
    serial: usize,
}

impl Neutron {
    pub fn new() -> Self {
        let subnet = |(id, network, cidr)| Subnet {
            id: of(id),
            network_id: of(network),
            cidr: of(cidr),
            name: String::new(),
            tags: Vec::new(),
            ipv6_address_mode: Default::default(),
        };
        let subnets = [
            ("nodes-v4", "nodes", "10.0.0.0/16"),
            ("nodes-v6", "nodes", "fd00::/64"),
            ("second-v4", "second", "10.1.0.0/16"),
        ];
        let subnets = subnets.map(subnet).into();
        let default_group = parse(json!({"id": "default", "name": "default"}));
        let (ports, floating_ips, groups) = (Vec::new(), Vec::new(), Vec::new());
        let mut neutron = Self { subnets, ports, floating_ips, groups, default_group, serial: 0 };
        for range in ["0.0.0.0/0", "::/0"] {
            neutron.admit(range, Some(RemoteGroup::SecurityGroup(of("default"))));
        }
        neutron
    }

    /// Opens every port of every server to a range.
    pub fn admit(&mut self, range: &str, remote: Option<RemoteGroup>) {
        let rule = IngressRule {
            protocol: RuleProtocol::Any,
            ports: 0..=u16::MAX,
            from: of(range),
            remote,
        };
        let id = of(format!("default-rule-{}", self.default_group.rules.len()));
        self.default_group.rules.push(SecurityRule { id, ingress: Some(rule) });
    }

    /// Moves the nodes' network from unique local addresses to global ones.
    pub fn make_ipv6_global(&mut self) {
        self.subnets[1].cidr = of("2001:db8:1::/64");
        let fixed_ips = self.ports.iter_mut().flat_map(|port| &mut port.fixed_ips);
        fixed_ips.for_each(|ip| {
            ip.ip_address = of(ip.ip_address.to_string().replace("fd00", "2001:db8:1"))
        });
    }

    pub fn ipv6(&self, number: u8) -> String {
        format!("{}{number}", self.subnets[1].cidr.addr())
    }

    pub fn subnet(&self, id: &SubnetId) -> &Subnet {
        self.subnets.iter().find(|subnet| subnet.id == *id).expect("no such subnet")
    }

    /// Gives a server two NICs, and returns the addresses of the first.
    pub fn add_server(&mut self, number: u8) -> [IpAddr; 2] {
        let (v4, v6) = (format!("10.0.0.{number}"), self.ipv6(number));
        let fixed = |subnet, address| json!({"subnet_id": subnet, "ip_address": address});
        for (network, fixed_ips) in [
            ("nodes", vec![fixed("nodes-v4", &v4), fixed("nodes-v6", &v6)]),
            ("second", vec![fixed("second-v4", &format!("10.1.0.{number}"))]),
        ] {
            self.ports.push(parse(json!({
                "id": format!("{network}-{number}"),
                "network_id": network,
                "device_id": format!("server-{number}"),
                "fixed_ips": fixed_ips,
                "security_groups": ["default"],
            })));
        }
        [of(v4), of(v6)]
    }

    pub fn delete_port(&mut self, id: &PortId) {
        for ip in self.floating_ips.iter_mut().filter(|ip| ip.port.as_ref() == Some(id)) {
            ip.port = None;
        }
    }

    pub fn floating_ip_on(&self, root: &LoadBalancer) -> Option<&FloatingIp> {
        self.floating_ips.iter().find(|ip| ip.port == root.vip_port_id)
    }

    fn next(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn assert_has_no_floating_ip(&self, port: &PortId) {
        let has_one = self.floating_ips.iter().any(|ip| ip.port.as_ref() == Some(port));
        assert!(!has_one, "port {port} has a floating IP already");
    }

    pub fn allocate(&mut self, new: &NewFloatingIp) -> IpAddr {
        let number = self.next();
        let address = new.address.unwrap_or_else(|| of(format!("203.0.113.{number}")));
        assert!(address.is_ipv4(), "a floating IP is IPv4");
        assert!(self.floating_ips.iter().all(|ip| ip.address != address), "{address} is taken");
        new.port.iter().for_each(|port| self.assert_has_no_floating_ip(port));
        self.floating_ips.push(FloatingIp {
            id: of(format!("ip-{number}")),
            address,
            network: new.network.clone(),
            port: new.port.clone(),
            project: Some(of(PROJECT)),
            description: new.description.clone(),
            revision_number: Some(0),
        });
        address
    }

    /// As with `If-Match`.
    fn update(&mut self, seen: &FloatingIp, port: Option<PortId>, disown: bool) {
        let ip = self.floating_ips.iter_mut().find(|ip| *ip == seen).expect("a stale revision");
        ip.revision_number = ip.revision_number.map(|number| number + 1);
        ip.port = port;
        if disown {
            ip.description.clear();
        }
    }

    fn group(&mut self, id: &SecurityGroupId) -> &mut SecurityGroup {
        self.groups.iter_mut().find(|group| group.id == *id).expect("no such group")
    }

    fn rule(&mut self, opening: Option<Opening>) -> SecurityRule {
        SecurityRule { id: of(format!("rule-{}", self.next())), ingress: opening.map(Into::into) }
    }

    fn groups_of(&mut self, seen: &Port) -> &mut Vec<SecurityGroupId> {
        let port = self.ports.iter_mut().find(|port| port.id == seen.id).expect("no such port");
        &mut port.security_groups
    }

    pub fn change(&mut self, step: &Step) {
        match step {
            Step::AttachAddress { ip, port, disown } => {
                self.assert_has_no_floating_ip(port);
                self.update(ip, Some(port.clone()), *disown);
            }
            Step::DetachAddress { ip, disown } => self.update(ip, None, *disown),
            Step::DisownAddress(ip) => self.update(ip, ip.port.clone(), true),
            Step::ReleaseAddress(ip) => {
                self.update(ip, None, false);
                self.floating_ips.retain(|other| other.id != ip.id);
            }
            Step::CreateGroup { name, .. } => {
                let egress = vec![self.rule(None), self.rule(None)];
                let number = self.next();
                self.groups.push(SecurityGroup {
                    id: of(format!("group-{number}")),
                    name: name.clone(),
                    created_at: format!("{number:09}"),
                    rules: egress,
                });
            }
            Step::AddRules(id, openings) => {
                for opening in openings {
                    let rule = self.rule(Some(*opening));
                    let rules = &mut self.group(id).rules;
                    assert!(
                        rules.iter().all(|old| old.opening() != rule.opening()),
                        "duplicate rule"
                    );
                    rules.push(rule);
                }
            }
            Step::DeleteRule { id, .. } => {
                self.groups.iter_mut().for_each(|group| group.rules.retain(|rule| rule.id != *id));
            }
            Step::JoinGroup(id, ports) => {
                self.group(id);
                for port in ports {
                    assert!(port.is_secured(), "a port without port security takes no group");
                    self.groups_of(port).push(id.clone());
                }
            }
            Step::LeaveGroup(id, ports) => {
                ports.iter().for_each(|port| self.groups_of(port).retain(|group| group != id));
            }
            Step::DeleteGroup(id) => {
                assert!(self.ports.iter().all(|port| !port.security_groups.contains(id)), "in use");
                self.groups.retain(|group| group.id != *id);
            }
            _ => unreachable!("{step} is not for Neutron"),
        }
    }
}
