//! A request that OpenStack would refuse is a fault of the planner, and panics here.

use std::{collections::HashSet, hash::Hash};

use load_balancer::{
    resources::{ListenerPort, LoadBalancerTree},
    step::{Action, Change},
};
use openstack_client::load_balancer::{
    Algorithm, ApiVersion, MonitorType, Protocol,
    ProvisioningStatus::{Active, Error},
};
use serde_json::{Value, json};

use super::world::{World, is_ovn};

const MAX_BODY_BYTES: usize = 112 * 1024;

pub fn check_step(before: &World, action: &Action, after: &World) {
    match action {
        Action::Create(new) => {
            let tree = after.octavia.trees.last().unwrap();
            check_body(&json!(new), before.version, tree);
            check_tree(tree, before.version);
            for (vip, subnet) in tree.load_balancer.vips() {
                let mut subnets = before.neutron.subnets.iter();
                assert!(
                    subnets.any(|it| Some(&it.id) == subnet && it.cidr.contains(&vip)),
                    "{vip}"
                );
            }
            let vips = after.octavia.trees.iter().flat_map(|it| it.load_balancer.vips());
            assert_distinct(vips.map(|(vip, _)| vip), "VIP");
        }
        Action::Octavia(id, change) => {
            let [old, new] = [before, after].map(|world| {
                let mut trees = world.octavia.trees.iter();
                trees.find(|it| it.load_balancer.id == *id).expect("no such load balancer")
            });
            check_change(old, change, before.version);
            if !matches!(change, Change::Delete { .. }) {
                check_tree(new, before.version);
            }
        }
        _ => check_neutron(before, action, after),
    }
}

fn check_change(tree: &LoadBalancerTree, change: &Change, version: ApiVersion) {
    let status = tree.load_balancer.provisioning_status;
    let deletes = matches!(change, Change::Delete { .. });
    assert!(status == Active || (deletes && status == Error), "{change:?} while {status}");
    let listener = |id: &_| tree.listeners.iter().find(|it| it.id.eq(id)).expect("no listener");
    let pool = |id: &_| tree.pools.iter().find(|it| it.pool.id.eq(id)).expect("no pool");
    let monitor = |id: &_| {
        tree.pools.iter().flat_map(|it| &it.monitor).find(|it| it.id.eq(id)).expect("no monitor")
    };
    let body = match change {
        Change::Update(fields) | Change::Adopt(fields) => json!(fields),
        Change::Delete { cascade, .. } => {
            return assert!(
                *cascade || (tree.listeners.is_empty() && tree.pools.is_empty()),
                "children"
            );
        }
        Change::CreateListener(new) => json!(new),
        Change::UpdateListener(id, _, fields) => json!([listener(id).id, fields]),
        Change::CloseListener(id, _, text) | Change::ReopenListener(id, _, text) => {
            json!({"id": listener(id).id, "description": text})
        }
        Change::DeleteListener(id, _) => json!(listener(id).id),
        Change::CreatePool(id, _, new) => {
            assert_eq!(listener(id).default_pool_id, None, "the listener has a pool");
            json!(new)
        }
        Change::UpdatePool(id, _, fields) => {
            assert!(!is_ovn(tree) || fields.admin_state_up.is_some(), "OVN would fail");
            json!([pool(id).pool.id, fields])
        }
        Change::DeletePool(id, _) => json!(pool(id).pool.id),
        Change::SetMembers { pool: id, members, .. } => json!([pool(id).pool.id, members]),
        Change::AddMembers(id, _, members) => {
            assert!(version >= ApiVersion(2, 11), "no additive batches");
            json!([pool(id).pool.id, members])
        }
        Change::CreateMember(id, _, new) => {
            let keys = pool(id).members.iter().map(|it| (it.address, it.protocol_port));
            assert_distinct(keys.chain([(new.address, new.protocol_port)]), "member");
            json!(new)
        }
        Change::UpdateMember(id, _, member, _) | Change::DeleteMember(id, _, member) => {
            return assert!(pool(id).members.iter().any(|it| it.id == *member), "no member");
        }
        Change::CreateMonitor(id, _, new) => {
            assert_eq!(pool(id).monitor, None, "the pool has a monitor");
            json!(new)
        }
        Change::UpdateMonitor(id, _, fields) => json!([monitor(id).id, fields]),
        Change::DeleteMonitor(id, _) => json!(monitor(id).id),
    };
    check_body(&body, version, tree);
}

/// Each field must be one that the version and the provider know, and fit its column.
fn check_body(body: &Value, version: ApiVersion, tree: &LoadBalancerTree) {
    assert!(body.to_string().len() <= MAX_BODY_BYTES, "413");
    let mut values = vec![body];
    while let Some(value) = values.pop() {
        values.extend(value.as_array().into_iter().flatten());
        assert!(value.as_str().is_none_or(|text| text.len() <= 255), "too long: {value}");
        for (name, value) in value.as_object().into_iter().flatten() {
            let (minor, is_in_ovn) = match name.as_str() {
                _ if name.starts_with("timeout_") => (1, false),
                "tags" => (5, true),
                "flavor_id" => (6, false),
                "allowed_cidrs" => (12, false),
                "availability_zone" => (14, false),
                "additional_vips" => (26, true),
                _ => (0, true),
            };
            assert!(version >= ApiVersion(2, minor) && (is_in_ovn || !is_ovn(tree)), "no {name}");
            values.push(value);
        }
    }
}

fn check_tree(tree: &LoadBalancerTree, version: ApiVersion) {
    use Protocol::*;
    let is_proxy_since = |minor| !is_ovn(tree) && version >= ApiVersion(2, minor);
    assert_distinct(tree.listeners.iter().map(ListenerPort::of), "port");
    for listener in &tree.listeners {
        let is_tls = listener.protocol == TerminatedHttps;
        let is_http = is_tls || listener.protocol == Http;
        assert!(!is_http || !is_ovn(tree), "OVN has no HTTP");
        assert!(listener.protocol != Prometheus || is_proxy_since(25), "no metrics");
        assert!(is_http || listener.insert_headers.is_empty(), "headers need HTTP");
        assert_eq!(is_tls, listener.default_tls_container_ref.is_some(), "certificate");
        for range in &listener.allowed_cidrs {
            assert!(
                tree.load_balancer.vips().any(|(vip, _)| vip.is_ipv4() == range.addr().is_ipv4()),
                "{range}"
            );
        }
        let Some(it) = tree.pool_of(listener) else { continue };
        let fits = match (listener.protocol, it.pool.protocol) {
            (Tcp | Http | TerminatedHttps, Http | Proxy | ProxyV2) => !is_ovn(tree),
            (front, back) => front == back,
        };
        assert!(fits, "a {} pool behind a {} listener", it.pool.protocol, listener.protocol);
        let by_source =
            matches!(it.pool.lb_algorithm, Algorithm::SourceIp | Algorithm::SourceIpPort);
        assert!(
            by_source || (!is_ovn(tree) && it.pool.lb_algorithm != Algorithm::Unknown),
            "algorithm"
        );
        assert_distinct(it.members.iter().map(|it| (it.address, it.protocol_port)), "member");
        let Some(monitor) = &it.monitor else { continue };
        let is_datagram = matches!(it.pool.protocol, Udp | Sctp);
        let fits = match monitor.kind {
            MonitorType::Http => is_proxy_since(if is_datagram { 16 } else { 0 }),
            MonitorType::Sctp if is_ovn(tree) => false,
            kind => is_datagram == (kind != MonitorType::Tcp) && monitor.probe.url_path.is_none(),
        };
        assert!(fits, "a {} monitor", monitor.kind);
    }
}

fn check_neutron(before: &World, action: &Action, after: &World) {
    let (old, new) = (&before.neutron, &after.neutron);
    match action {
        Action::AttachAddress { ip, .. }
        | Action::DetachAddress { ip, .. }
        | Action::DisownAddress(ip)
        | Action::ReleaseAddress(ip) => {
            assert!(old.floating_ips.contains(ip), "a stale revision");
        }
        Action::AddRules(id, _) => {
            let group = new.groups.iter().find(|it| it.id == *id).expect("no such group");
            assert_distinct(group.rules.iter().filter_map(|rule| rule.port_rule()), "rule");
        }
        Action::JoinGroup(id, ports) => {
            assert!(old.groups.iter().any(|it| it.id == *id), "no such group");
            assert!(ports.iter().all(|it| it.is_secured()), "no port security");
        }
        Action::DeleteGroup(id) => {
            assert!(old.ports.iter().all(|port| !port.security_groups.contains(id)), "in use");
        }
        _ => {}
    }
    assert!(new.floating_ips.iter().all(|ip| ip.address.is_ipv4()), "a floating IP is IPv4");
    assert_distinct(new.floating_ips.iter().map(|ip| ip.address), "floating IP");
    assert_distinct(
        new.floating_ips.iter().filter_map(|ip| ip.port.as_ref()),
        "floating IP's port",
    );
}

fn assert_distinct<T: Eq + Hash>(mut items: impl Iterator<Item = T>, what: &str) {
    let mut seen = HashSet::new();
    assert!(items.all(|item| seen.insert(item)), "a {what} is there twice");
}
