//! Networks, subnets, routers and floating IPs of a test's own.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Cloud;
use crate::{ValueExt, merged};

impl Cloud {
    /// The same account, with `private`, its subnets and the router replaced by new ones that have
    /// the same names and ranges. Tests of routes need a router to themselves.
    pub async fn with_new_network(&self) -> Self {
        let network = self.create_network("private").await;
        let ipv4 = self.create_subnet(&network, "private-v4", "10.0.0.0/20").await;
        let ipv6 = self.create_subnet(&network, "private-v6", "2001:db8:1::/64").await;
        let router = self.create_router(&[&ipv4, &ipv6]).await;
        let own = json!({
            "networks": {"private": network},
            "subnets": {"private-v4": ipv4, "private-v6": ipv6},
            "router_id": router,
        });
        Self { manifest: Arc::new(merged(self.manifest().clone(), own)), ..self.clone() }
    }

    /// Returns the ID.
    pub async fn create_network(&self, name: &str) -> String {
        self.neutron().create("networks", json!({"name": name})).await.id().to_owned()
    }

    /// Returns the ID. The range decides the family.
    pub async fn create_subnet(&self, network: &str, name: &str, cidr: &str) -> String {
        let family = if cidr.contains(':') {
            // Unlike SLAAC, stateful DHCPv6 lets a port ask for an IPv4 address alone.
            let mode = "dhcpv6-stateful";
            json!({"ip_version": 6, "ipv6_address_mode": mode, "ipv6_ra_mode": mode})
        } else {
            json!({"ip_version": 4})
        };
        let fields = merged(family, json!({"network_id": network, "name": name, "cidr": cidr}));
        self.neutron().create("subnets", fields).await.id().to_owned()
    }

    /// The subnet `PREFIX.0/24`, whose one allocatable address is taken. Returns the ID.
    pub async fn create_full_subnet(&self, network: &str, prefix: &str) -> String {
        let only = format!("{prefix}.9");
        let fields = json!({
            "network_id": network, "cidr": format!("{prefix}.0/24"), "ip_version": 4,
            "enable_dhcp": false, "allocation_pools": [{"start": only, "end": only}],
        });
        let subnet = self.neutron().create("subnets", fields).await.id().to_owned();
        let port = json!({"network_id": network, "fixed_ips": [{"subnet_id": subnet}]});
        self.neutron().create("ports", port).await;
        subnet
    }

    /// A router between `public` and the subnets. Returns the ID.
    pub async fn create_router(&self, subnets: &[&str]) -> String {
        let neutron = self.neutron();
        let gateway = json!({"network_id": self.network("public")});
        let fields = json!({"name": "router", "external_gateway_info": gateway});
        let router = neutron.create("routers", fields).await.id().to_owned();
        for subnet in subnets {
            let path = format!("routers/{router}/add_router_interface");
            neutron.put(&path, json!({"subnet_id": subnet})).await;
        }
        router
    }

    /// Allocates a floating IP on `public`, with further fields such as `port_id`.
    pub async fn create_floating_ip(&self, fields: Value) -> Value {
        let base = json!({"floating_network_id": self.network("public")});
        self.neutron().create("floatingips", merged(base, fields)).await
    }
}
