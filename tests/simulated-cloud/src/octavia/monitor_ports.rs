//! The port from which the OVN provider probes a subnet's members. The provider looks for it when it
//! starts on a change, and makes it later, so two changes at once make two.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{Caller, Fields};
use crate::state::State;
use crate::{Kind, neutron};

const PREFIX: &str = "ovn-lb-hm-";

/// The subnets on which the load balancer has monitored members, and which have no such port.
pub fn missing(state: &State, balancer: &str) -> BTreeSet<String> {
    let mut subnets = monitored_subnets(state, state.store.get(Kind::LoadBalancer, balancer));
    if !subnets.is_empty() {
        ports(state).for_each(|(_, subnet)| _ = subnets.remove(subnet));
    }
    subnets
}

pub fn create(state: &mut State, balancer: &str, subnets: &BTreeSet<String>) {
    let project = state.store.get(Kind::LoadBalancer, balancer).text("project_id").to_owned();
    let caller = Caller { user: "octavia".to_owned(), project, admin: true };
    for subnet in subnets {
        let fields = json!({
            "name": format!("{PREFIX}{subnet}"),
            "network_id": state.store.get(Kind::Subnet, subnet)["network_id"],
            "fixed_ips": [{"subnet_id": subnet}],
            "device_id": format!("{PREFIX}{subnet}"),
            "device_owner": "ovn-lb-hm:distributed",
            "port_security_enabled": false,
        });
        // A full subnet gets no port.
        _ = neutron::create(state, &caller, Kind::Port, &fields);
    }
}

pub fn remove_unused(state: &mut State) {
    let balancers = state.store.all(Kind::LoadBalancer);
    let used = BTreeSet::from_iter(balancers.flat_map(|it| monitored_subnets(state, it)));
    let unused = ports(state).filter(|(_, subnet)| !used.contains(*subnet));
    for port in Vec::from_iter(unused.map(|(port, _)| port.to_owned())) {
        neutron::remove_port(state, &port);
    }
}

/// Each port's ID and subnet.
fn ports(state: &State) -> impl Iterator<Item = (&str, &str)> {
    let ports = state.store.all(Kind::Port);
    ports.filter_map(|it| Some((it.text("id"), it.text("name").strip_prefix(PREFIX)?)))
}

fn monitored_subnets(state: &State, balancer: &Value) -> BTreeSet<String> {
    let pools = || state.store.children(Kind::Pool, balancer.text("id")).map(|it| it.text("id"));
    let has_monitor = |pool| state.store.children(Kind::Monitor, pool).next().is_some();
    // One pool's monitor is enough for the provider to make a port for any pool's new members.
    if balancer["provider"] != "ovn" || !pools().any(has_monitor) {
        return BTreeSet::new();
    }
    let members = pools().flat_map(|pool| state.store.children(Kind::Member, pool));
    let of_vip = balancer.text("vip_subnet_id");
    members.map(|member| member.given("subnet_id").unwrap_or(of_vip).to_owned()).collect()
}
