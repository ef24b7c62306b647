//! Worlds from seeds. A world is given a history, so that its state is one that can come about.

use fastrand::Rng;
use load_balancer::{
    finding::Reason,
    resources::ListenerPort,
    step::{Action, Change},
};
use openstack_client::{
    load_balancer::{ApiVersion, Listener, Protocol, ProvisioningStatus},
    network::{IpFamily, IpProtocol},
};

use super::{
    of,
    others::{Neighbour, PERSONS},
    reachability::MISSPELT_INTERNAL,
    world::World,
};
use crate::{
    cluster::{ServiceType, SessionAffinity, TrafficPolicy},
    service::annotations::{self as a, Annotation},
};

pub const CERTIFICATE: &str = "https://barbican.example/v1/containers/certificate";
/// For `spec.loadBalancerIP`: nobody's yet, the user's and free, and the user's and in use.
const ADDRESSES: [&str; 5] = ["", "198.51.100.1", "198.51.100.2", "203.0.113.1", "203.0.113.2"];

pub struct Generator {
    rng: Rng,
    pub world: World,
}

impl Generator {
    /// A new Service that upstream could serve too, in a cloud with other people's things in it.
    pub fn new(seed: u64) -> Self {
        let mut it = Self { rng: Rng::with_seed(seed), world: World::new() };
        it.choose_cloud();
        it.choose_service();
        it.add_bystanders();
        it
    }

    fn one_in(&mut self, number: u8) -> bool {
        self.rng.u8(..number) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Gives the annotation one of the values, or removes it.
    fn vary<T>(&mut self, annotation: &Annotation<T>, values: &[&str]) {
        match values.get(self.rng.usize(..=values.len())) {
            Some(value) => self.world.set(annotation, value),
            None => self.world.unset(annotation),
        }
    }

    fn choose_cloud(&mut self) {
        if self.one_in(3) {
            self.world.version = ApiVersion(2, self.pick(&[0, 1, 4, 5, 11, 12, 15, 16]));
        }
        if self.one_in(4) {
            self.world.use_ovn();
        }
        if self.one_in(3) {
            self.world.cluster = None;
        }
        self.world.config().serial_calls = self.one_in(5);
        self.world.config().cascade_delete = !self.one_in(4);
        self.world.config().create_monitor = self.pick(&[None, Some(false), Some(true)]);
        if self.one_in(2) {
            self.world.make_ipv6_global();
        }
        if self.one_in(2) {
            self.open_nodes();
        }
    }

    /// Someone adds a rule to the nodes' own group.
    fn open_nodes(&mut self) {
        let range = self.pick(&["0.0.0.0/0", "::/0", "10.0.0.0/16", "192.0.2.0/25"]);
        self.world.admit(range, None);
    }

    fn choose_service(&mut self) {
        if self.one_in(8) {
            self.world.service.spec.ip_families = vec![IpFamily::V6];
        }
        if self.one_in(4) {
            self.toggle_dual_stack();
        }
        for _ in 0..self.rng.u8(..3) {
            match self.rng.u8(..7) {
                0 => self.vary(&a::INTERNAL, &["true", "True"]),
                1 => self.vary(&a::FORWARDED_FOR, &["true", "True"]),
                2 => self.vary(&a::PROXY_PROTOCOL, &["true", "True"]),
                3 => self.vary(&a::SOURCE_RANGES, &["192.0.2.0/24,2001:db8::/32"]),
                4 => self.add_port(),
                5 => self.world.service.spec.session_affinity = SessionAffinity::ClientIp,
                _ => self.toggle_policy(),
            }
        }
    }

    fn toggle_dual_stack(&mut self) {
        let families = &mut self.world.service.spec.ip_families;
        *families = match families[..] {
            [IpFamily::V4] => vec![IpFamily::V4, IpFamily::V6],
            [IpFamily::V6] => vec![IpFamily::V6, IpFamily::V4],
            _ => vec![families[0]],
        };
    }

    fn add_port(&mut self) {
        let protocol = self.pick(&[IpProtocol::Tcp, IpProtocol::Udp, IpProtocol::Sctp]);
        let port = self.pick(&[80, 443]);
        self.world.add_port(port, protocol);
    }

    fn toggle_policy(&mut self) {
        let spec = &mut self.world.service.spec;
        (spec.external_traffic_policy, spec.health_check_node_port) =
            match spec.external_traffic_policy {
                TrafficPolicy::Cluster => (TrafficPolicy::Local, Some(32000)),
                TrafficPolicy::Local => (TrafficPolicy::Cluster, None),
            };
    }

    fn add_bystanders(&mut self) {
        use Neighbour::*;
        self.world.foreign_ip("", None);
        self.world.foreign_ip("", Some(of("nodes-1")));
        for kind in [SameNameOnUpstream, SameNameWithMarks, OtherProject, OtherCluster] {
            if self.one_in(4) {
                self.world.add_neighbour(kind, true);
            }
        }
        // As upstream leaves one that another cluster's `web/front` has asked to keep.
        self.world.foreign_ip(&self.world.names().floating_ip_description(), None);
        let (name, description) = ("lb-sg-twin-web-front".into(), String::new());
        self.world.neutron.change(&Action::CreateGroup { name, description });
        let id = self.world.neutron.groups[0].id.to_string();
        self.world.foreign.insert(id);
    }

    fn maybe_share(&mut self) -> Option<openstack_client::LoadBalancerId> {
        use Neighbour::*;
        (self.world.has_tags() && self.one_in(4)).then(|| {
            let kind = self.pick(&[OtherCluster, OtherService, Person]);
            let host = self.world.add_neighbour(kind, self.world.is_public_to_upstream());
            self.world.share(&host);
            host
        })
    }

    /// Upstream has served the Service, and has ignored some settings that we honour.
    pub fn left_by_upstream(&mut self) {
        let host = self.maybe_share();
        let is_legacy = host.is_none() && self.one_in(6);
        self.world.run_upstream(host, is_legacy);
        if self.one_in(6) {
            self.world.service.spec.load_balancer_ip = self.pick(&ADDRESSES).into();
        }
        if self.one_in(6) && self.world.family() == IpFamily::V4 {
            self.world.set(&a::MEMBER_SUBNET, "second-v4");
        }
    }

    /// Any beginning, then events, between which the controller may get part of its work done.
    pub fn live(&mut self) {
        self.world.config().manage_security_groups = self.pick(&[None, Some(false), Some(true)]);
        if self.one_in(3) {
            self.left_by_upstream();
        } else {
            self.maybe_share();
            if !self.one_in(4) {
                self.world.converge();
            }
        }
        for _ in 0..self.rng.u8(..8) {
            match self.rng.u8(..18) {
                0..4 => self.edit(),
                4 => self.move_address(),
                5 => self.change_nodes(),
                6..9 => self.edit_beyond_upstream(),
                9..12 => self.disturb_cloud_but_leave_evidence(),
                12..15 => self.change_safeguards(),
                _ => self.ask_for_another_load_balancer(),
            }
            if self.one_in(2) {
                let writes = self.pick(&[1, 2, 3, 4, 6, usize::MAX]);
                self.world.run(writes);
            }
        }
        match self.rng.u8(..8) {
            0 | 1 => self.world.service.meta.deleting = true,
            2 => self.world.service.spec.kind = ServiceType::Other,
            _ => {}
        }
    }

    fn edit(&mut self) {
        match self.rng.u8(..20) {
            0..3 => self.vary(&a::INTERNAL, &["true", "false", "ture"]),
            3 | 4 => self.vary(
                &a::SOURCE_RANGES,
                &["192.0.2.0/25,2001:db8::/48", "198.51.100.0/24", "2001:db8::/32", "nobody", ","],
            ),
            5 => self.vary(&a::IGNORE_SOURCE_RANGES, &["true"]),
            6 => self.vary(&a::PROXY_PROTOCOL, &["v1", "v2", "v3"]),
            7 => self.vary(&a::FORWARDED_FOR, &["true"]),
            8 => self.vary(&a::TLS_CERTIFICATE, &[CERTIFICATE, "nonsense"]),
            9 => self.vary(&a::MONITOR, &["true", "false", "maybe"]),
            10 => self.vary(&a::METHOD, &["SOURCE_IP", "LEAST_CONNECTIONS", "RANDOM"]),
            11 => self.vary(&a::NODE_SELECTOR, &["number=1", "number=0", "!"]),
            12 => self.vary(&a::MEMBER_SUBNET, &["second-v4", "missing"]),
            13 => self.vary(&a::KEEP_FLOATING_IP, &["true", "please"]),
            14 => self.vary(&a::HOSTNAME, &["front.example", "-"]),
            15 => self.toggle_policy(),
            16 => self.add_port(),
            17 => {
                let node_port = self.pick(&[None, Some(31000)]);
                let ports = &mut self.world.service.spec.ports;
                if ports.len() > 1 { drop(ports.remove(0)) } else { ports[0].node_port = node_port }
            }
            18 => {
                self.vary(&a::LISTENER_TAGS, &["blue"]);
                self.vary(&a::TIMEOUT_CLIENT_DATA, &["1000", "soon"]);
            }
            _ if self.can_follow_rename() => self.world.settings.cluster_name = "renamed".into(),
            _ => {}
        }
    }

    fn ask_for_another_load_balancer(&mut self) {
        self.vary(&a::ALLOW_REPLACEMENT, &["true", "true", "true", "true"]);
        match self.rng.u8(..4) {
            0 => self.vary(&a::FLAVOR, &["small", "large"]),
            1 => self.vary(&a::ZONE, &["east", "west"]),
            _ => self.vary(&a::PROVIDER, &["amphora", "ovn"]),
        }
    }

    fn change_safeguards(&mut self) {
        let switch = self.pick(&[None, Some(false), Some(true)]);
        match self.rng.u8(..8) {
            0 => self.world.config().force_internal = switch,
            1 => self.world.config().manage_security_groups = switch,
            2 => self.world.config().ignore_source_ranges = switch == Some(true),
            3 => self.open_nodes(),
            4 => {
                let annotations = &mut self.world.service.meta.annotations;
                if annotations.remove(MISSPELT_INTERNAL).is_none() {
                    annotations.insert(MISSPELT_INTERNAL.into(), "true".into());
                }
            }
            5 => {
                let port = &mut self.world.neutron.ports[0];
                (port.port_security_enabled, port.security_groups) = (Some(false), Vec::new());
            }
            _ => self.vary(&a::SOURCE_RANGES, &["192.0.2.0/24", "0.0.0.0/0", "192.0.2.0/25,::/0"]),
        }
    }

    fn edit_beyond_upstream(&mut self) {
        let port = self.pick(&["80", "p443"]);
        match self.rng.u8(..10) {
            0 => self.toggle_dual_stack(),
            1 | 2 => self.vary(&a::TLS_SECRET, &["front", "front,shop", "shop", "a/b"]),
            3 => {
                let (name, issue) = (self.pick(&["front", "shop"]), self.rng.u8(..4));
                self.world.secrets.insert(name, issue);
                self.world.secrets.retain(|_, issue| *issue < 3);
            }
            4 => {
                let names = self.pick(&["shop", ""]);
                self.world.set_on(port, &a::TLS_SECRET, names);
            }
            5 => {
                let version = self.pick(&["v2", "false"]);
                self.world.set_on(port, &a::PROXY_PROTOCOL, version);
            }
            6 => self.vary(&a::MONITOR_PATH, &["/ready", "ready"]),
            7 => self.vary(&a::FORWARDED_PROTO, &["true", "false"]),
            _ => {
                self.vary(&a::METRICS, &["true", "true", "true"]);
                self.vary(&a::METRICS_PORT, &["443"]);
                self.vary(&a::METRICS_RANGES, &["192.0.2.0/30,2001:db8::/64", "192.0.2.0/29"]);
            }
        }
    }

    /// Otherwise nothing need tie the Service to its old name, and what has that is left alone.
    fn can_follow_rename(&mut self) -> bool {
        let Some(root) = self.world.tree().map(|tree| tree.load_balancer.clone()) else {
            return false;
        };
        let is_marked = root.tags.iter().any(|tag| tag.ends_with("guest_uid_1111-2222"));
        is_marked || (self.world.is_ours(&root.id) && root.name.starts_with("kube_service_"))
    }

    fn move_address(&mut self) {
        self.world.service.spec.load_balancer_ip = self.pick(&ADDRESSES).into();
    }

    fn change_nodes(&mut self) {
        match self.rng.u8(..3) {
            0 => self.world.nodes.iter_mut().for_each(|node| node.addresses.clear()),
            1 if self.world.nodes.len() > 1 => {
                let server = self.world.nodes.remove(0).name().replace("node", "server");
                self.world.neutron.ports.retain(|port| port.device_id != server);
            }
            _ => {
                let last: u8 = of(self.world.nodes.last().unwrap().labels.get("number").unwrap());
                self.world.add_node(last + 1);
            }
        }
    }

    /// Before we have marked it, a load balancer that serves only strangers is rightly left alone.
    fn disturb_cloud_but_leave_evidence(&mut self) {
        let before = self.world.clone();
        self.disturb_cloud();
        let is_disowned = self.world.plan().findings.iter().any(|it| it.reason == Reason::NotOwned);
        if is_disowned && self.world.get(&a::RECORD).is_none() {
            self.world = before;
        }
    }

    fn disturb_cloud(&mut self) {
        self.world.finish_pending_work();
        let Some(tree) = self.world.tree().cloned() else { return self.repeat_create() };
        let (id, has_tags) = (&tree.load_balancer.id, self.world.has_tags());
        let is_owner = self.world.is_ours(id);
        let is_free = |port| tree.listeners.iter().all(|it| it.protocol_port != port);
        // An address that is detached before it could be noted on the Service is beyond finding.
        let floating_ip = self.world.floating_ip_on(&tree.load_balancer).map(|ip| ip.address);
        let is_noted = floating_ip.is_none() || floating_ip == self.world.address();
        match self.rng.u8(..12) {
            0 | 1 if is_owner && is_noted && is_free(8443) => {
                self.world.tree().unwrap().load_balancer.provisioning_status =
                    ProvisioningStatus::PendingDelete;
            }
            2 => {
                self.world.tree().unwrap().load_balancer.provisioning_status =
                    ProvisioningStatus::Error;
                self.vary(&a::RECREATE_ON_ERROR, &["true"]);
            }
            3 if is_noted => {
                self.world.neutron.delete_port(tree.load_balancer.vip_port_id.as_ref().unwrap())
            }
            4 if is_free(9000) => self.world.foreign_listener(id, None, 9000),
            5 if is_owner && has_tags && is_free(8443) => {
                self.world.add_guest(id, floating_ip.is_none());
            }
            6 => {
                let (name, description) = (self.world.names().group(), String::new());
                self.world.neutron.change(&Action::CreateGroup { name, description });
            }
            7 if is_owner => self.repeat_create(),
            _ => self.disturb_listener(),
        }
    }

    /// A create that was still in flight at a restart arrives, and may fail.
    fn repeat_create(&mut self) {
        let mut earlier = self.world.clone();
        earlier.octavia.trees.clear();
        earlier.unset(&a::ID);
        earlier.service.spec.load_balancer_ip.clear();
        let may_create = self.world.hosts.is_empty() && self.world.has_tags();
        if let (true, [Action::Create(new)]) = (may_create, &earlier.planned()[..]) {
            let id = self.world.create(new);
            self.world.service.has_finalizer = true;
            if self.one_in(3) {
                self.world.tree_of(&id).load_balancer.provisioning_status =
                    ProvisioningStatus::Error;
            }
        }
    }

    fn disturb_listener(&mut self) {
        let tree = self.world.tree().cloned().unwrap();
        let is_ours =
            |it: &Listener| self.world.is_ours(&it.id) && it.protocol != Protocol::Prometheus;
        let Some(index) = tree.listeners.iter().position(is_ours) else {
            return;
        };
        let (listener, has_tags) = (&tree.listeners[index], self.world.has_tags());
        let (slot, pool) = (ListenerPort::of(listener), tree.pool_of(listener));
        let change = match (self.rng.u8(..6), pool) {
            (0, _) => Some(Change::DeleteListener(listener.id.clone(), slot)),
            (1, Some(it)) => Some(Change::DeletePool(it.pool.id.clone(), None)),
            (2, Some(it)) => {
                it.monitor.as_ref().map(|it| Change::DeleteMonitor(it.id.clone(), None))
            }
            (3, Some(it)) => (it.members.first())
                .map(|member| Change::DeleteMember(it.pool.id.clone(), slot, member.id.clone())),
            _ => {
                let tree = self.world.tree().unwrap();
                let listener = &mut tree.listeners[index];
                listener.allowed_cidrs.clear();
                if has_tags {
                    tree.load_balancer.tags.push(PERSONS.into());
                    listener.tags.push(PERSONS.into());
                }
                if listener.protocol == Protocol::Http {
                    listener.insert_headers.insert(PERSONS.into(), "true".into());
                }
                None
            }
        };
        if let Some(change) = change {
            self.world.octavia.edit(&tree.load_balancer.id, &change);
        }
    }
}
