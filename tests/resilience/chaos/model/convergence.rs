//! The state that the edits should lead to.

use std::collections::BTreeSet;
use std::fmt::Debug;

use harness::{
    NodeExt, SHUTDOWN_TAINT, ServiceExt, UNINITIALIZED_TAINT, Value, ValueExt, json, pod_cidrs,
};
use k8s_openapi::api::core::v1::Service;

use super::{Machine, Model, TLS_PORT, Wanted};
use crate::chaos::foreign::Foreign;
use crate::chaos::inventory::Inventory;
use crate::chaos::second_region;
use crate::load_balancer_services;

impl Model {
    /// Everything that is wanted exists, and nothing else.
    pub async fn converged(&self, cloud: &Inventory, foreign: &Foreign) -> Result<(), String> {
        self.nodes_converged(cloud, foreign).await?;
        let services = load_balancer_services(&self.cluster).await;
        let names = services.iter().filter_map(|it| it.metadata.name.as_ref());
        expect("Services", names.collect::<Vec<_>>(), self.services.keys().collect())?;
        for (service, (name, wanted)) in services.iter().zip(&self.services) {
            self.service_converged(service, wanted, cloud).map_err(|it| format!("{name}: {it}"))?;
        }

        let count = self.services.len();
        let public = self.services.values().filter(|it| !it.internal).count();
        let named = |all: &[Value], prefix| {
            all.iter().filter(|it| it.text("name").starts_with(prefix)).count()
        };
        // One of each is foreign.
        expect("load balancers", cloud.balancers.len(), count + 1)?;
        expect(
            "VIP ports",
            named(&cloud.ports, "octavia-lb-") - named(&cloud.ports, "octavia-lb-vrrp"),
            count + 1,
        )?;
        expect("floating IPs", cloud.floating_ips.len(), public + 1)?;
        expect("security groups", named(&cloud.groups, "lb-sg-"), count + 1)?;
        let wanted = || self.services.values();
        let with_tls = wanted().filter(|it| it.tls).count();
        expect("certificates", cloud.certificates.len(), with_tls)?;
        expect(
            "pools",
            cloud.pools.len() + wanted().filter(|it| it.metrics).count(),
            cloud.listeners.len(),
        )
    }

    async fn nodes_converged(&self, cloud: &Inventory, foreign: &Foreign) -> Result<(), String> {
        let nodes = self.cluster.nodes().list(&Default::default()).await.unwrap();
        let names = nodes.iter().filter_map(|node| node.metadata.name.as_ref());
        let near = names.filter(|name| !name.starts_with(second_region::PREFIX));
        expect("Nodes", near.count(), self.nodes.len())?;
        let route = |it: &Value| format!("{} via {}", it.text("destination"), it.text("nexthop"));
        let mut routes = BTreeSet::from([route(&foreign.route)]);
        for Machine { server, range, ready, stopped } in &self.nodes {
            let node = self.cluster.node(&server.name).await;
            let what = format!("taints of {}", server.name);
            expect(&what, node.has_taint(UNINITIALIZED_TAINT), false)?;
            if *ready || *stopped {
                expect(&what, node.has_taint(SHUTDOWN_TAINT), *stopped)?;
            }
            let spec = &pod_cidrs(*range)["spec"];
            for (range, hop) in spec.items("podCIDRs").iter().zip([server.ipv4(), server.ipv6()]) {
                routes.insert(route(&json!({"destination": range, "nexthop": hop})));
                let pairs = cloud.port(server.port()).items("allowed_address_pairs");
                let paired = pairs.iter().any(|pair| pair["ip_address"] == *range);
                expect(&format!("the address pair for {range}"), paired, true)?;
            }
        }
        let pairs =
            cloud.ports.iter().filter(|port| port.text("device_owner").starts_with("compute:az"));
        let pairs: usize = pairs.map(|port| port.items("allowed_address_pairs").len()).sum();
        expect("address pairs", pairs, routes.len())?;
        expect("routes", cloud.routes.iter().map(route).collect(), routes)
    }

    /// Silent nodes stay members only while they outnumber those that answer.
    fn members(&self) -> impl Iterator<Item = &Machine> {
        let running = || self.nodes.iter().filter(|it| !it.stopped);
        let silent = running().filter(|it| !it.ready).count();
        let most_are_silent = 2 * silent > running().count();
        running().filter(move |it| it.ready || most_are_silent)
    }

    fn service_converged(
        &self,
        service: &Service,
        wanted: &Wanted,
        cloud: &Inventory,
    ) -> Result<(), String> {
        let ready = service.condition("LoadBalancerReady").ok_or("no condition")?;
        expect(&ready.message, ready.status.as_str(), "True")?;
        let id = service.annotation("loadbalancer.openstack.org/load-balancer-id");
        let balancer =
            cloud.balancers.iter().find(|it| Some(it.id()) == id).ok_or("no load balancer")?;
        let floating = cloud.floating_ip_of(balancer).map(|it| it.text("floating_ip_address"));
        expect("being internal", floating.is_none(), wanted.internal)?;
        expect("address", service.address(), floating.or(balancer["vip_address"].as_str()))?;

        let second = json!(service.status)["loadBalancer"]["ingress"][1]["ip"].clone();
        expect("the IPv6 address", &second, &balancer["additional_vips"][0]["ip_address"])?;
        expect("being dual-stack", second.is_string(), wanted.dual_stack)?;

        let listeners = wanted.ports.len() + usize::from(wanted.metrics);
        expect("listeners", cloud.listeners_of(balancer).count(), listeners)?;
        for (port, node_port) in wanted.ports.iter().zip(service.node_ports()) {
            let mut listeners = cloud.listeners_of(balancer);
            let listener =
                listeners.find(|it| it["protocol_port"] == *port).ok_or("a listener is missing")?;
            let ranges = listener["allowed_cidrs"].as_array().into_iter().flatten();
            let ranges = ranges.filter_map(Value::as_str).filter(|range| !range.ends_with("/0"));
            let has_tls = cloud.certificates.contains(&listener["default_tls_container_ref"]);
            expect("TLS", has_tls, wanted.tls && *port == TLS_PORT)?;
            let asked = if wanted.internal && wanted.dual_stack {
                BTreeSet::from(["2001:db8:1::/64", "fc00::/7"])
            } else {
                wanted.ranges.clone()
            };
            expect("source ranges", ranges.collect(), asked)?;

            let pool = cloud
                .pools
                .iter()
                .find(|it| it["id"] == listener["default_pool_id"])
                .ok_or("no pool")?;
            expect("having a monitor", pool["healthmonitor_id"].is_string(), true)?;
            let members = pool.items("members").iter().filter_map(|it| cloud.members.get(it.id()));
            let members =
                members.map(|it| format!("{}:{}", it.text("address"), it["protocol_port"]));
            let addresses = self.members().flat_map(|it| &it.server.addresses);
            let nodes = addresses.filter(|ip| ip.is_ipv4() || wanted.dual_stack);
            let nodes = nodes.map(|ip| format!("{ip}:{node_port}"));
            expect("members", members.collect::<BTreeSet<_>>(), nodes.collect())?;
        }

        let uid = service.metadata.uid.as_ref().unwrap();
        let group = cloud
            .groups
            .iter()
            .find(|it| it.text("name").contains(uid))
            .ok_or("no security group")?;
        let opened =
            group.items("security_group_rules").iter().map(|it| it["port_range_min"].as_i64());
        let node_ports = service.node_ports().into_iter().map(|port| Some(port.into()));
        expect("open ports", opened.collect::<BTreeSet<_>>(), node_ports.collect())?;
        let carriers =
            cloud.ports.iter().filter(|it| it.items("security_groups").contains(&group["id"]));
        // A node that has left the pools keeps the group, if it ever had it.
        let mut carriers: BTreeSet<_> = carriers.map(Value::id).collect();
        let members: BTreeSet<_> = self.members().map(|it| it.server.port()).collect();
        let mut others = self.nodes.iter().map(|it| it.server.port()).collect::<BTreeSet<_>>();
        others.retain(|port| !members.contains(port));
        carriers.retain(|port| !others.contains(port));
        expect("ports in the group", carriers, members)
    }
}

fn expect<T: PartialEq + Debug>(what: &str, actual: T, expected: T) -> Result<(), String> {
    if actual == expected { Ok(()) } else { Err(format!("{what}: {actual:?}, not {expected:?}")) }
}
