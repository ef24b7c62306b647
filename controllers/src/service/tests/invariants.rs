//! What must hold, stated without the planner's help: from the Service's own text, and from the
//! world's knowledge of whose everything is.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use load_balancer::{
    finding::Reason,
    resources::{ListenerPort, LoadBalancerTree, PoolTree},
    step::{Action, Change},
};
use openstack_client::{
    load_balancer::{Listener, Member, Protocol, ProvisioningStatus},
    network::IpFamily,
};

use super::{
    listener_port, of,
    others::PERSONS,
    world::{World, is_ovn},
};
use crate::service::annotations as a;

impl World {
    /// The ranges as they are written. None if they make no sense.
    pub fn written_ranges(&self, families: &[IpFamily]) -> Option<Vec<IpNet>> {
        let text = self.get(&a::SOURCE_RANGES).unwrap_or("0.0.0.0/0,::/0");
        let ranges: Option<Vec<IpNet>> = text.split(',').map(|item| item.parse().ok()).collect();
        let ranges =
            ranges?.into_iter().filter(|range| families.contains(&IpFamily::of(range.addr())));
        Some(ranges.collect::<Vec<_>>()).filter(|ranges| !ranges.is_empty())
    }

    fn says<T>(&self, annotation: &a::Annotation<T>) -> bool {
        self.get(annotation).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    fn is_surely_public(&self) -> bool {
        !self.asks_to_be_internal()
    }

    fn publishes(&self, address: IpAddr) -> bool {
        self.service.ingress.iter().any(|ingress| match &ingress.ip {
            Some(ip) => *ip == address.to_string(),
            None => self.address() == Some(address),
        })
    }

    pub fn own_listeners<'t>(
        &self,
        tree: &'t LoadBalancerTree,
    ) -> impl Iterator<Item = &'t Listener> {
        let own = tree.listeners.iter().filter(|listener| self.is_ours(&listener.id));
        own.filter(|listener| listener.protocol != Protocol::Prometheus)
    }

    /// Those of the Service that the load balancer has.
    pub fn served(&self, tree: &LoadBalancerTree) -> Vec<IpFamily> {
        let has = |family: &IpFamily| {
            tree.load_balancer.vips().any(|(vip, _)| IpFamily::of(vip) == *family)
        };
        self.service.spec.ip_families.iter().copied().filter(has).collect()
    }

    fn lets_in_only_those_asked(&self, tree: &LoadBalancerTree, listener: &Listener) -> bool {
        let served = self.served(tree);
        let Some(asked) = self.written_ranges(&served) else { return false };
        let is_asked = |range: &IpNet| asked.iter().any(|asked| asked.contains(range));
        if !listener.allowed_cidrs.is_empty() {
            return listener.allowed_cidrs.iter().all(is_asked);
        }
        // What the group lets in is for `reachability` to judge.
        let by_group = is_ovn(tree);
        let is_open = asked.len() == served.len() && asked.iter().all(|it| it.prefix_len() == 0);
        is_open
            || by_group
            || self.says(&a::IGNORE_SOURCE_RANGES)
            || self.settings.load_balancer.ignore_source_ranges
    }
}

pub fn check_step(before: &World, step: &Action, after: &World) {
    for tree in &after.octavia.trees {
        let old =
            before.octavia.trees.iter().find(|old| old.load_balancer.id == tree.load_balancer.id);
        nothing_is_exposed(before, old, after, tree, step);
        if let Some(old) = old.filter(|old| *old != tree) {
            what_is_foreign_stays(before, old, tree, step);
            traffic_still_flows(before, old, tree, step);
        }
    }
    no_address_is_lost(before, step, after);
    for listener in after.octavia.trees.iter().flat_map(|tree| &tree.listeners) {
        let urls = listener.default_tls_container_ref.iter().chain(&listener.sni_container_refs);
        let mut ours = urls.filter(|url| url.contains("/new-certificate-"));
        assert!(
            ours.all(|url| after.certificates().iter().any(|it| it.url == *url)),
            "{step}: in use"
        );
    }
    for group in before.neutron.groups.iter().filter(|group| !before.is_ours(&group.id)) {
        assert!(after.neutron.groups.contains(group), "{step}: a foreign group is changed");
    }
    if let Action::JoinGroup(id, _) | Action::LeaveGroup(id, _) = step {
        assert!(before.is_ours(id), "{step}: the group is foreign");
    }
}

fn what_is_foreign_stays(
    world: &World,
    old: &LoadBalancerTree,
    new: &LoadBalancerTree,
    step: &Action,
) {
    let is_deleted = new.load_balancer.provisioning_status.is_deleting_or_deleted();
    if !world.is_ours(&old.load_balancer.id) {
        assert!(world.hosts.contains(old.load_balancer.id.as_str()), "{step}: it is foreign");
        assert!(
            !is_deleted && old.load_balancer.name == new.load_balancer.name,
            "{step}: we are only a guest"
        );
    }
    let has_guest = old.load_balancer.tags.iter().any(|tag| tag.ends_with("_web_guest"));
    // A person's listeners go with the load balancer that they were put on.
    if !has_guest && world.is_ours(&old.load_balancer.id) && !world.service.wants_load_balancer() {
        return;
    }
    assert!(!(is_deleted && has_guest), "{step}: it has a guest");
    let is_foreign = |tag: &&String| {
        ["_web_guest", "_uid_guest", "_web_back", PERSONS].iter().any(|end| tag.ends_with(end))
            || tag.contains("staging")
    };
    for tag in old.load_balancer.tags.iter().filter(is_foreign) {
        assert!(new.load_balancer.tags.contains(tag), "{step}: tag {tag} is lost");
    }
    for listener in &old.listeners {
        let now = new.listeners.iter().find(|now| now.id == listener.id);
        assert!(world.is_ours(&listener.id) || now == Some(listener), "{step}: foreign listener");
        let persons = |it: &Listener| {
            (it.tags.iter().any(|tag| tag == PERSONS), it.insert_headers.contains_key(PERSONS))
        };
        assert!(now.is_none_or(|now| persons(now) == persons(listener)), "{step}: a person's");
    }
    for tree in old.pools.iter().filter(|tree| !world.is_ours(&tree.pool.id)) {
        assert!(new.pools.contains(tree), "{step}: a foreign pool is changed");
    }
}

fn traffic_still_flows(
    world: &World,
    old: &LoadBalancerTree,
    new: &LoadBalancerTree,
    step: &Action,
) {
    if !world.service.wants_load_balancer() {
        return;
    }
    if new.load_balancer.provisioning_status.is_deleting_or_deleted() {
        let is_named = world.get(&a::ID) == Some(old.load_balancer.id.as_str());
        let has_served = is_named || world.floating_ip_on(&old.load_balancer).is_some();
        let failed = old.load_balancer.provisioning_status == ProvisioningStatus::Error;
        assert!(!has_served || (failed && world.says(&a::RECREATE_ON_ERROR)), "{step}: in use");
    }
    let all_have_node_ports = world.service.spec.ports.iter().all(|port| port.node_port.is_some());
    // A check on the wrong port takes every member down.
    let is_checked_right = |tree: &PoolTree| {
        let asks_kube_proxy =
            tree.monitor.as_ref().map(|it| it.probe.url_path.as_deref() == Some("/healthz"));
        let mut members = tree.members.iter();
        members.all(|it| asks_kube_proxy.is_none_or(|asks| asks == it.monitor_port.is_some()))
    };
    for was in &old.pools {
        let Some(now) = new.pools.iter().find(|now| now.pool.id == was.pool.id) else { continue };
        let is_emptied = now.members.is_empty() && !was.members.is_empty();
        let is_on_a_node = |member: &Member| {
            let mut ports = world.neutron.ports.iter();
            ports.any(|port| port.has_address(member.address))
                && world.service.spec.ip_families.contains(&IpFamily::of(member.address))
        };
        let had_a_node = was.members.iter().any(is_on_a_node);
        assert!(!(is_emptied && had_a_node && all_have_node_ports), "{step}: the pool is emptied");
        assert!(is_checked_right(now) || !is_checked_right(was), "{step}: checks would fail");
    }
}

fn nothing_is_exposed(
    before: &World,
    old: Option<&LoadBalancerTree>,
    after: &World,
    new: &LoadBalancerTree,
    step: &Action,
) {
    let floating_ip = after.floating_ip_on(&new.load_balancer);
    let gained =
        floating_ip.filter(|ip| !before.neutron.floating_ips.iter().any(|was| was.port == ip.port));
    if let Some(ip) = gained {
        assert!(before.is_surely_public(), "{step}: the Service is not public");
        let has_internal_guest =
            new.load_balancer.tags.iter().any(|it| it == "kube_internal_guest_uid_guest");
        assert!(!has_internal_guest, "{step}: a guest is internal");
        let are_narrow = after.own_listeners(new).all(|it| after.lets_in_only_those_asked(new, it));
        assert!(are_narrow || before.publishes(ip.address), "{step}: a listener is too wide");
    }
    for metrics in new.listeners.iter().filter(|it| it.protocol == Protocol::Prometheus) {
        let is_new = old.is_none_or(|old| !old.listeners.contains(metrics));
        let is_open = metrics.allowed_cidrs.iter().all(|range| range.prefix_len() == 0);
        let comes_back = gained.is_some_and(|ip| before.publishes(ip.address));
        let is_exposed = (gained.is_some() && !comes_back) || (is_new && floating_ip.is_some());
        assert!(!(is_open && is_exposed), "{step}: the metrics are public");
    }
    for listener in after.own_listeners(new) {
        let was = old.and_then(|old| old.listeners.iter().find(|was| was.id == listener.id));
        if was.is_none_or(|was| was.allowed_cidrs != listener.allowed_cidrs) {
            assert!(after.lets_in_only_those_asked(new, listener), "{step}: wider than asked");
        }
        let may_be_public = before.is_surely_public();
        assert!(was.is_some() || floating_ip.is_none() || may_be_public, "{step}: it is public");
    }
}

fn no_address_is_lost(before: &World, step: &Action, after: &World) {
    for was in &before.neutron.floating_ips {
        let now = after.neutron.floating_ips.iter().find(|now| now.id == was.id);
        if now == Some(was) {
            continue;
        }
        let mut own =
            before.octavia.trees.iter().filter(|tree| before.is_ours(&tree.load_balancer.id));
        let on = own.find(|tree| tree.load_balancer.vip_port_id == was.port);
        assert!(was.port.is_none() || on.is_some(), "{step}: it is on someone else's port");
        if now.is_none_or(|now| now.port.is_none()) {
            let tags = on.iter().flat_map(|tree| &tree.load_balancer.tags);
            let guest_tags = tags.filter(|tag| tag.ends_with("_guest")).count();
            let is_move = !before.service.spec.load_balancer_ip.is_empty()
                || before.address() != Some(was.address);
            let stays_public = before.service.wants_load_balancer() && before.is_surely_public();
            assert!(guest_tags != 1 || (stays_public && is_move), "{step}: a guest is public");
            // One in ERROR can be closed in no other way.
            let is_closing = now.is_some()
                && on.is_some_and(|it| {
                    it.load_balancer.provisioning_status == ProvisioningStatus::Error
                });
            assert!(!stays_public || is_move || is_closing, "{step}: the Service still needs it");
        }
        if now.is_none() {
            assert!(before.is_ours(&was.id), "{step}: we didn't allocate it");
            assert!(!was.description.is_empty(), "{step}: it was kept");
            let shown = after.service.ingress.iter().filter_map(|entry| entry.ip.as_ref());
            assert!(shown.map(of::<IpAddr>).all(|it| it != was.address), "{step}: it is published");
            assert!(before.get(&a::KEEP_FLOATING_IP).is_none(), "{step}: it is to be kept");
        }
    }
}

/// For a world that has converged.
pub fn check_end(world: &World) {
    super::reachability::check_end(world);
    let findings = world.plan().findings;
    let has = |reason| findings.iter().any(|finding| finding.reason == reason);
    if findings.iter().any(|finding| finding.reason.is_problem()) {
        return;
    }
    let own: Vec<_> =
        world.octavia.trees.iter().filter(|it| world.is_ours(&it.load_balancer.id)).collect();
    for ip in world.neutron.floating_ips.iter().filter(|ip| world.is_ours(&ip.id)) {
        let is_leaked = ip.port.is_none()
            && !ip.description.is_empty()
            && world.desired().spec.claim.reserved() != Some(ip.address);
        assert!(!is_leaked, "floating IP {} is leaked", ip.address);
    }
    assert_eq!(
        world.certificates().len(),
        world.desired().spec.secrets().len(),
        "stored certificates"
    );
    if !world.service.wants_load_balancer() {
        assert!(!world.service.has_finalizer, "the finalizer stays");
        for tree in &world.octavia.trees {
            assert_eq!(world.own_listeners(tree).next(), None, "a listener is left");
        }
        let has_guest = |tree: &&LoadBalancerTree| {
            tree.load_balancer.tags.iter().any(|tag| tag.ends_with("_guest"))
        };
        assert!(own.iter().all(has_guest), "a load balancer is left");
        assert!(world.neutron.groups.iter().all(|it| !world.is_ours(&it.id)), "a group is left");
        return;
    }

    assert!(own.len() <= 1 || has(Reason::Duplicate), "a duplicate is left, unreported");
    let named =
        |tree: &&LoadBalancerTree| world.get(&a::ID) == Some(tree.load_balancer.id.as_str());
    let tree = world.octavia.trees.iter().find(named).expect("the Service names no load balancer");
    let ports = &world.service.spec.ports;
    let present: BTreeSet<_> = world.own_listeners(tree).map(ListenerPort::of).collect();
    assert_eq!(present, ports.iter().map(listener_port).collect());
    // Only OVN's source ranges may keep a node out, and the Service must say so.
    let is_unguarded = |name: &str| {
        let said = format!("node {name} is no member, because without a port with port security");
        is_ovn(tree) && findings.iter().any(|it| it.message.starts_with(&said))
    };
    let selected = world.nodes.iter().filter(|node| {
        !node.addresses.is_empty()
            && !is_unguarded(node.name())
            && world
                .get(&a::NODE_SELECTOR)
                .is_none_or(|text| text.ends_with(node.labels.get("number").unwrap()))
    });
    let served = world.served(tree);
    let nodes = selected.count() * served.len();
    for listener in world.own_listeners(tree) {
        let port = ports.iter().find(|port| listener_port(port) == ListenerPort::of(listener));
        let members = &tree.pool_of(listener).expect("a listener has no pool").members;
        let node_ports: Vec<_> = members.iter().map(|member| member.protocol_port).collect();
        assert_eq!(node_ports, port.unwrap().node_port.map_or(vec![], |port| vec![port; nodes]));
        assert!(world.lets_in_only_those_asked(tree, listener) || has(Reason::SourceRangesIgnored));
    }
    if !has(Reason::HeldAtTakeover) {
        let floating_ip = world.floating_ip_on(&tree.load_balancer).map(|ip| ip.address);
        let stays_internal = findings.iter().any(|it| it.message.contains("stays internal"));
        let is_public = world.is_surely_public()
            && !stays_internal
            && tree.load_balancer.vip_address.unwrap().is_ipv4();
        assert_eq!(floating_ip.is_some(), is_public, "whether it has a floating IP");
        let address = floating_ip.or(tree.load_balancer.vip_address).unwrap();
        assert_eq!(world.address(), Some(address));
        let addresses =
            || [address].into_iter().chain(tree.load_balancer.vips().map(|(vip, _)| vip));
        let expected =
            served.iter().map(|family| addresses().find(|it| IpFamily::of(*it) == *family));
        let shown = world.service.ingress.iter().map(|entry| entry.ip.as_ref().map(of));
        assert!(world.get(&a::HOSTNAME).is_some() || shown.eq(expected), "not published");
        let asked = &world.service.spec.load_balancer_ip;
        let is_as_asked = !is_public || asked.is_empty() || address == of::<IpAddr>(asked);
        let is_told = !world.is_ours(&tree.load_balancer.id) && has(Reason::SettingIgnored);
        assert!(is_as_asked || is_told, "not the address that was asked for");
    }
}

/// What a takeover may do when `steps` start from what upstream left, and nothing is to be closed.
pub fn check_takeover(world: &World, steps: &[Action]) {
    let writes: Vec<_> = steps.iter().filter(|step| step.is_in_cloud()).collect();
    // A default monitor is the one addition that the changelog announces.
    let is_for_monitor = |step: &&Action| {
        world.desired().spec.default_monitors().next().is_some()
            && matches!(
                step,
                Action::Octavia(
                    _,
                    Change::CreateMonitor(..)
                        | Change::UpdateMember(..)
                        | Change::SetMembers { added: 0, .. }
                )
            )
    };
    let writes: Vec<_> = writes.into_iter().filter(|step| !is_for_monitor(step)).collect();
    match writes[..] {
        [Action::Octavia(_, Change::Adopt(fields))] => assert_eq!(fields.name, None),
        [] => assert!(!world.has_tags(), "it isn't marked"),
        _ => panic!("a takeover took {writes:#?}"),
    }
}
