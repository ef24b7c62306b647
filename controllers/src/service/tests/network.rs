//! What lies around the load balancer, and what the cloud offers.

use std::{collections::BTreeSet, net::IpAddr};

use load_balancer::observe::ReadReferenced;
use openstack_client::{
    NetworkId, PortId, ProjectId, Result, SecurityGroupId, ServerId, SubnetId,
    key_manager::Certificate,
    load_balancer::ApiVersion,
    network::{
        IngressRule, Network, Port, RemoteGroup, RuleProtocol, SecurityGroup, SecurityRule, Subnet,
    },
};
use serde_json::json;

use super::{of, world::World};
use crate::fixtures::parse;

pub fn subnets() -> Vec<Subnet> {
    let subnet =
        |(id, network, cidr)| parse(json!({"id": id, "network_id": network, "cidr": cidr}));
    [
        ("nodes-v4", "nodes", "10.0.0.0/16"),
        ("nodes-v6", "nodes", "fd00::/64"),
        ("second-v4", "second", "10.1.0.0/16"),
    ]
    .map(subnet)
    .into()
}

impl World {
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
        let global = |address: &str| address.replace("fd00", "2001:db8:1");
        self.neutron.subnets[1].cidr = of("2001:db8:1::/64");
        for ip in self.neutron.ports.iter_mut().flat_map(|port| &mut port.fixed_ips) {
            ip.ip_address = of(global(&ip.ip_address.to_string()));
        }
        let addresses = self.nodes.iter_mut().flat_map(|node| &mut node.addresses);
        addresses.for_each(|it| it.address = global(&it.address));
    }

    pub fn ipv6(&self, number: u8) -> String {
        format!("{}{number}", self.neutron.subnets[1].cidr.addr())
    }

    /// Gives a server two NICs, and returns the addresses of the first.
    pub fn add_server(&mut self, number: u8) -> [IpAddr; 2] {
        let (v4, v6) = (format!("10.0.0.{number}"), self.ipv6(number));
        let fixed = |subnet, address| json!({"subnet_id": subnet, "ip_address": address});
        for (network, fixed_ips) in [
            ("nodes", vec![fixed("nodes-v4", &v4), fixed("nodes-v6", &v6)]),
            ("second", vec![fixed("second-v4", &format!("10.1.0.{number}"))]),
        ] {
            self.neutron.ports.push(parse(json!({
                "id": format!("{network}-{number}"),
                "network_id": network,
                "device_id": format!("server-{number}"),
                "fixed_ips": fixed_ips,
                "security_groups": ["default"],
            })));
        }
        [of(v4), of(v6)]
    }
}

impl ReadReferenced for World {
    async fn version(&self) -> Result<ApiVersion> {
        Ok(self.version)
    }

    async fn project(&self) -> Result<ProjectId> {
        Ok(self.octavia.project.clone())
    }

    async fn providers(&self) -> Result<Vec<String>> {
        Ok(self.providers.clone())
    }

    async fn subnet(&self, id: &SubnetId) -> Result<Option<Subnet>> {
        Ok(self.neutron.subnets.iter().find(|subnet| subnet.id == *id).cloned())
    }

    async fn subnets_on(&self, networks: &[NetworkId]) -> Result<Vec<Subnet>> {
        Ok(self
            .neutron
            .subnets
            .iter()
            .filter(|it| networks.contains(&it.network_id))
            .cloned()
            .collect())
    }

    async fn subnets_routed_to(&self, _: &NetworkId) -> Result<BTreeSet<SubnetId>> {
        Ok(self.neutron.subnets.iter().map(|subnet| subnet.id.clone()).collect())
    }

    /// Any port that is asked for is a free one on the nodes' network.
    async fn port(&self, id: &PortId) -> Result<Option<Port>> {
        let fixed_ips = [json!({"subnet_id": self.vip_subnet(), "ip_address": self.ipv6(250)})];
        Ok(Some(parse(json!({"id": id, "network_id": "nodes", "fixed_ips": fixed_ips}))))
    }

    async fn groups(&self, ids: Vec<SecurityGroupId>) -> Result<Vec<SecurityGroup>> {
        let all = self.neutron.groups.iter().chain([&self.default_group]);
        Ok(all.filter(|group| ids.contains(&group.id)).cloned().collect())
    }

    async fn has_floating_ips(&self) -> Result<bool> {
        Ok(true)
    }

    async fn external_networks(&self) -> Result<Vec<Network>> {
        Ok(vec![parse(json!({"id": "public", "subnets": ["public-v4"], "router:external": true}))])
    }

    async fn gateway_network(&self, _: &SubnetId) -> Result<Option<NetworkId>> {
        Ok(Some(of("public")))
    }

    async fn server_name(&self, id: &ServerId) -> Result<Option<String>> {
        Ok(Some(id.as_str().replace("server", "node")))
    }

    async fn has_certificate(&self, _: &Certificate) -> Result<Option<bool>> {
        Ok(Some(true))
    }
}
