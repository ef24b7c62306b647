//! Octavia's state and rules. A request that it would refuse is a fault of the planner, and panics.

use std::{collections::BTreeMap, net::IpAddr};

use openstack_client::{
    ListenerId, LoadBalancerId, PoolId, PortId, SubnetId,
    load_balancer::{ProvisioningStatus::*, *},
};

use super::{neutron::Neutron, of, world::PROJECT};
use crate::service::{
    observed::{PoolTree, Slot, Tree},
    step::Change,
};

const MAX_BODY_BYTES: usize = 112 * 1024;

fn size(body: &impl serde::Serialize) -> usize {
    serde_json::to_vec(body).unwrap().len()
}

#[derive(Debug, Clone, PartialEq)]
pub struct Octavia {
    pub version: ApiVersion,
    /// The first is the default.
    pub providers: Vec<String>,
    pub trees: Vec<Tree>,
    serial: usize,
}

impl Octavia {
    pub fn new(version: ApiVersion) -> Self {
        let providers = vec!["amphora".into(), "ovn".into()];
        Self { version, providers, trees: Vec::new(), serial: 0 }
    }

    pub fn has_tags(&self) -> bool {
        self.version >= ApiVersion(2, 5)
    }

    /// The parts of a busy load balancer are not read.
    pub fn as_read(&self) -> Vec<Tree> {
        let read = |tree: &Tree| match tree.root.provisioning_status.is_busy() {
            true => Tree { root: tree.root.clone(), listeners: Vec::new(), pools: Vec::new() },
            false => tree.clone(),
        };
        self.trees.iter().map(read).collect()
    }

    pub fn is_busy(&self) -> bool {
        self.trees.iter().any(|tree| tree.root.provisioning_status.is_busy())
    }

    /// Returns the VIP ports that went with their load balancers.
    pub fn finish(&mut self) -> Vec<PortId> {
        let gone = self.trees.extract_if(.., |tree| tree.root.provisioning_status.is_going());
        let ports = gone.filter_map(|tree| tree.root.vip_port_id).collect();
        for tree in self.trees.iter_mut().filter(|tree| tree.root.provisioning_status.is_busy()) {
            tree.root.provisioning_status = Active;
        }
        ports
    }

    pub fn tree(&mut self, id: &LoadBalancerId) -> &mut Tree {
        self.trees.iter_mut().find(|tree| tree.root.id == *id).expect("no such load balancer")
    }

    pub fn create(&mut self, new: &NewLoadBalancer, neutron: &Neutron) -> LoadBalancerId {
        assert!(size(new) <= MAX_BODY_BYTES, "413");
        self.serial += 1;
        let number = self.serial;
        let id: LoadBalancerId = of(format!("lb-{number}"));
        let allocate = |subnet: &SubnetId, asked: Option<IpAddr>| {
            let range = neutron.subnet(subnet).cidr;
            let vip = asked.or_else(|| range.hosts().nth(1000 + number)).unwrap();
            assert!(range.contains(&vip), "the VIP is outside its subnet");
            assert!(
                self.trees.iter().flat_map(|it| it.root.vips()).all(|it| it.0 != vip),
                "VIP in use"
            );
            Some(vip)
        };
        assert!(
            new.additional_vips.is_empty() || self.version >= ApiVersion(2, 26),
            "one VIP only"
        );
        let additional = new.additional_vips.iter().map(|it| AdditionalVip {
            ip_address: allocate(&it.subnet_id, it.ip_address),
            ..it.clone()
        });
        let subnet = neutron.subnet(&new.vip_subnet_id);
        let root = LoadBalancer {
            id: id.clone(),
            project_id: of(PROJECT),
            provisioning_status: PendingCreate,
            admin_state_up: true,
            name: new.name.clone(),
            description: new.description.clone(),
            provider: new.provider.clone().unwrap_or_else(|| self.providers[0].clone()),
            tags: Vec::new(),
            created_at: format!("{number:09}"),
            vip_address: allocate(&subnet.id, new.vip_address),
            additional_vips: additional.collect(),
            vip_port_id: Some(of(format!("vip-{number}"))),
            vip_subnet_id: Some(subnet.id.clone()),
            vip_network_id: Some(subnet.network_id.clone()),
            flavor_id: new.flavor_id.clone(),
            availability_zone: new.availability_zone.clone(),
            listeners: Vec::new(),
            pools: Vec::new(),
        };
        self.trees.push(Tree { root, listeners: Vec::new(), pools: Vec::new() });
        let mut editor = self.edit(&id);
        editor.rules.since(6, &new.flavor_id);
        editor.rules.since(14, &new.availability_zone);
        editor.rules.tag(&mut editor.tree.root.tags, &new.tags);
        new.listeners.iter().for_each(|listener| editor.create_listener(listener));
        id
    }

    pub fn change(&mut self, id: &LoadBalancerId, change: &Change) {
        let root = &mut self.tree(id).root;
        let deletes = matches!(change, Change::Delete { .. });
        let status = root.provisioning_status;
        assert!(status == Active || (deletes && status == Error), "{change:?} while {status}");
        root.provisioning_status = if deletes { PendingDelete } else { PendingUpdate };
        self.edit(id).change(change);
    }

    /// Changes a load balancer at once, as if Octavia had finished already.
    pub fn edit(&mut self, id: &LoadBalancerId) -> Editor<'_> {
        let tree = self.trees.iter_mut().find(|tree| tree.root.id == *id).unwrap();
        let rules = Rules { version: self.version, is_ovn: tree.root.provider == "ovn" };
        Editor { tree, rules, serial: &mut self.serial }
    }
}

#[derive(Clone, Copy)]
struct Rules {
    version: ApiVersion,
    is_ovn: bool,
}

impl Rules {
    /// For a field that came with API 2.`minor`, and that OVN lacks.
    #[track_caller]
    fn since<T>(self, minor: u32, field: &Option<T>) {
        let is_known = !self.is_ovn && self.version >= ApiVersion(2, minor);
        assert!(field.is_none() || is_known, "a field of API 2.{minor} is not supported");
    }

    fn tag(self, tags: &mut Vec<String>, new: &Option<Vec<String>>) {
        assert!(new.is_none() || self.version >= ApiVersion(2, 5), "tags are not supported");
        assert!(new.iter().flatten().all(|tag| tag.len() <= 255), "a tag is too long");
        set(tags, new);
    }
}

fn set<T: Clone>(field: &mut T, new: &Option<T>) {
    new.iter().for_each(|new| field.clone_from(new));
}

fn rename(name: &mut String, new: &Option<String>) {
    set(name, new);
    assert!(name.len() <= 255, "a name is too long");
}

pub struct Editor<'a> {
    tree: &'a mut Tree,
    rules: Rules,
    serial: &'a mut usize,
}

impl Editor<'_> {
    fn id(&mut self, kind: &str) -> String {
        *self.serial += 1;
        format!("{kind}-{}", self.serial)
    }

    fn listener(&mut self, id: &ListenerId) -> &mut Listener {
        self.tree.listeners.iter_mut().find(|it| it.id == *id).expect("no such listener")
    }

    fn pool(&mut self, id: &PoolId) -> &mut PoolTree {
        self.tree.pools.iter_mut().find(|it| it.pool.id == *id).expect("no such pool")
    }

    pub fn change(&mut self, change: &Change) {
        match change {
            Change::Update(fields) | Change::Adopt(fields) => {
                rename(&mut self.tree.root.name, &fields.name);
                rename(&mut self.tree.root.description, &fields.description);
                self.rules.tag(&mut self.tree.root.tags, &fields.tags);
            }
            Change::Delete { cascade, .. } => {
                let is_empty = self.tree.listeners.is_empty() && self.tree.pools.is_empty();
                assert!(*cascade || is_empty, "the load balancer has children");
            }
            Change::CreateListener(new) => self.create_listener(new),
            Change::UpdateListener(id, _, fields) => self.update_listener(id, fields),
            Change::CloseListener(id, _, text) | Change::ReopenListener(id, _, text) => {
                let listener = self.listener(id);
                listener.admin_state_up = matches!(change, Change::ReopenListener(..));
                rename(&mut listener.description, &Some(text.clone()));
            }
            Change::DeleteListener(id, _) => {
                self.listener(id);
                self.tree.listeners.retain(|listener| listener.id != *id);
                self.tree.root.listeners.retain(|listener| listener != id);
                self.tree.pools.iter_mut().for_each(|it| it.pool.listeners.retain(|l| l != id));
            }
            Change::CreatePool(listener, _, new) => self.create_pool(listener, new),
            Change::UpdatePool(id, _, fields) => {
                assert!(!self.rules.is_ovn || fields.admin_state_up.is_some(), "OVN would fail");
                self.update_pool(id, fields);
            }
            Change::DeletePool(id, _) => {
                for listener in self.pool(id).pool.listeners.clone() {
                    self.listener(&listener).default_pool_id = None;
                }
                self.tree.pools.retain(|tree| tree.pool.id != *id);
                self.tree.root.pools.retain(|pool| pool != id);
            }
            Change::SetMembers { pool, members, .. } => {
                assert!(size(members) <= MAX_BODY_BYTES, "413");
                let old = std::mem::take(&mut self.pool(pool).members);
                for new in members {
                    let key = (new.address, new.protocol_port);
                    match old.iter().find(|old| (old.address, old.protocol_port) == key) {
                        Some(old) => self.add_member(pool, old.clone(), &new.fields),
                        None => self.create_member(pool, new),
                    }
                }
            }
            Change::AddMembers(pool, _, members) => {
                assert!(self.rules.version >= ApiVersion(2, 11), "no additive batches");
                assert!(size(members) <= MAX_BODY_BYTES, "413");
                members.iter().for_each(|new| self.create_member(pool, new));
            }
            Change::CreateMember(pool, _, new) => self.create_member(pool, new),
            Change::UpdateMember(pool, _, id, fields) => {
                let member = self.pool(pool).members.iter_mut().find(|member| member.id == *id);
                update_member(member.expect("no such member"), fields);
            }
            Change::DeleteMember(pool, _, id) => {
                let members = &mut self.pool(pool).members;
                assert_eq!(members.extract_if(.., |member| member.id == *id).count(), 1);
            }
            Change::CreateMonitor(pool, _, new) => self.create_monitor(pool, new),
            Change::UpdateMonitor(id, _, fields) => {
                let mut monitors = self.tree.pools.iter_mut().flat_map(|tree| &mut tree.monitor);
                update_monitor(monitors.find(|it| it.id == *id).expect("no such monitor"), fields);
            }
            Change::DeleteMonitor(id, _) => {
                let mut pools = self.tree.pools.iter_mut();
                let tree = pools.find(|it| it.pool.healthmonitor_id.as_ref() == Some(id)).unwrap();
                (tree.monitor, tree.pool.healthmonitor_id) = (None, None);
            }
        }
    }

    fn create_listener(&mut self, new: &NewListener) {
        let slot = Slot::new(new.protocol_port, new.protocol);
        assert!(self.tree.listeners.iter().all(|it| Slot::of_listener(it) != slot), "{slot} taken");
        let id: ListenerId = of(self.id("listener"));
        self.tree.root.listeners.push(id.clone());
        self.tree.listeners.push(Listener {
            id: id.clone(),
            provisioning_status: Active,
            protocol: new.protocol,
            protocol_port: new.protocol_port,
            admin_state_up: true,
            description: String::new(),
            name: String::new(),
            tags: Vec::new(),
            loadbalancers: vec![self.tree.root.id.clone()],
            default_pool_id: None,
            default_tls_container_ref: None,
            sni_container_refs: Vec::new(),
            insert_headers: BTreeMap::new(),
            allowed_cidrs: Vec::new(),
            connection_limit: Some(-1),
            timeouts: Timeouts {
                client_data: Some(50_000),
                member_connect: Some(5_000),
                member_data: Some(50_000),
                tcp_inspect: Some(0),
            },
        });
        self.update_listener(&id, &new.fields);
        new.default_pool.iter().for_each(|pool| self.create_pool(&id, pool));
    }

    fn update_listener(&mut self, id: &ListenerId, fields: &ListenerFields) {
        let rules = self.rules;
        let is_ipv4: Vec<_> = self.tree.root.vips().map(|(vip, _)| vip.is_ipv4()).collect();
        let listener = self.listener(id);
        listener.provisioning_status = Active;
        rename(&mut listener.name, &fields.name);
        rules.tag(&mut listener.tags, &fields.tags);
        rules.since(12, &fields.allowed_cidrs);
        set(&mut listener.allowed_cidrs, &fields.allowed_cidrs);
        set(&mut listener.insert_headers, &fields.insert_headers);
        set(&mut listener.connection_limit, &fields.connection_limit.map(Some));
        let certificate = fields.default_tls_container_ref.clone().map(Some);
        set(&mut listener.default_tls_container_ref, &certificate);
        set(&mut listener.sni_container_refs, &fields.sni_container_refs);
        rules.since(25, &(listener.protocol == Protocol::Prometheus).then_some(()));
        let (old, new) = (&mut listener.timeouts, fields.timeouts);
        for (old, new) in [
            (&mut old.client_data, new.client_data),
            (&mut old.member_connect, new.member_connect),
            (&mut old.member_data, new.member_data),
            (&mut old.tcp_inspect, new.tcp_inspect),
        ] {
            rules.since(1, &new);
            *old = new.or(*old);
        }

        let is_tls = listener.protocol == Protocol::TerminatedHttps;
        let is_http = is_tls || listener.protocol == Protocol::Http;
        assert!(!(is_http && rules.is_ovn), "OVN has no HTTP");
        assert!(is_http || listener.insert_headers.is_empty(), "headers need HTTP");
        assert_eq!(is_tls, listener.default_tls_container_ref.is_some(), "certificate");
        let ranges = &listener.allowed_cidrs;
        assert!(ranges.iter().all(|it| is_ipv4.contains(&it.addr().is_ipv4())), "range's family");
    }

    fn create_pool(&mut self, listener: &ListenerId, new: &NewPool) {
        use Protocol::*;
        let id: PoolId = of(self.id("pool"));
        let is_ovn = self.rules.is_ovn;
        let front = self.listener(listener);
        assert_eq!(front.default_pool_id.replace(id.clone()), None, "the listener has a pool");
        let fits = match (front.protocol, new.protocol) {
            (Tcp | Http | TerminatedHttps, Http | Proxy | ProxyV2) => !is_ovn,
            (front, back) => front == back,
        };
        assert!(fits, "a {} pool behind a {} listener", new.protocol, front.protocol);
        let pool = Pool {
            id: id.clone(),
            provisioning_status: Active,
            protocol: new.protocol,
            lb_algorithm: new.fields.lb_algorithm.expect("a pool needs an algorithm"),
            name: String::new(),
            tags: Vec::new(),
            admin_state_up: true,
            session_persistence: None,
            loadbalancers: vec![self.tree.root.id.clone()],
            listeners: vec![listener.clone()],
            healthmonitor_id: None,
        };
        self.tree.root.pools.push(id.clone());
        self.tree.pools.push(PoolTree { pool, members: Vec::new(), monitor: None });
        self.update_pool(&id, &new.fields);
        new.members.iter().for_each(|member| self.create_member(&id, member));
        new.healthmonitor.iter().for_each(|monitor| self.create_monitor(&id, monitor));
    }

    fn update_pool(&mut self, id: &PoolId, fields: &PoolFields) {
        let rules = self.rules;
        let pool = &mut self.pool(id).pool;
        pool.provisioning_status = Active;
        rename(&mut pool.name, &fields.name);
        rules.tag(&mut pool.tags, &fields.tags);
        set(&mut pool.lb_algorithm, &fields.lb_algorithm);
        set(&mut pool.session_persistence, &fields.session_persistence);
        let by_source = matches!(pool.lb_algorithm, Algorithm::SourceIp | Algorithm::SourceIpPort);
        assert!(by_source || !rules.is_ovn, "OVN can't balance by {}", pool.lb_algorithm);
    }

    fn create_member(&mut self, pool: &PoolId, new: &NewMember) {
        let member = Member {
            id: of(self.id("member")),
            provisioning_status: Active,
            operating_status: None,
            address: new.address,
            protocol_port: new.protocol_port,
            name: String::new(),
            subnet_id: new.subnet_id.clone(),
            monitor_port: None,
            weight: Some(1),
            admin_state_up: true,
            backup: false,
        };
        self.add_member(pool, member, &new.fields);
    }

    fn add_member(&mut self, pool: &PoolId, mut member: Member, fields: &MemberFields) {
        let members = &mut self.pool(pool).members;
        let key = |member: &Member| (member.address, member.protocol_port);
        assert!(members.iter().all(|other| key(other) != key(&member)), "duplicate member");
        update_member(&mut member, fields);
        members.push(member);
    }

    fn create_monitor(&mut self, pool: &PoolId, new: &NewMonitor) {
        let (id, rules) = (of(self.id("monitor")), self.rules);
        let tree = self.pool(pool);
        let is_datagram = matches!(tree.pool.protocol, Protocol::Udp | Protocol::Sctp);
        match new.kind {
            MonitorType::Http => rules.since(if is_datagram { 16 } else { 0 }, &Some(())),
            MonitorType::Sctp if rules.is_ovn => panic!("OVN has no SCTP monitor"),
            kind => assert_eq!(is_datagram, kind != MonitorType::Tcp, "a {kind} monitor"),
        }
        let mut monitor = Monitor {
            id,
            provisioning_status: Active,
            kind: new.kind,
            name: String::new(),
            admin_state_up: true,
            timing: new.fields.timing.expect("a monitor needs its timing"),
            probe: HttpProbe::default(),
        };
        update_monitor(&mut monitor, &new.fields);
        tree.pool.healthmonitor_id = Some(monitor.id.clone());
        assert_eq!(tree.monitor.replace(monitor), None, "the pool has a monitor");
    }
}

fn update_member(member: &mut Member, fields: &MemberFields) {
    member.provisioning_status = Active;
    rename(&mut member.name, &fields.name);
    set(&mut member.monitor_port, &fields.monitor_port);
    set(&mut member.weight, &fields.weight.map(Some));
    set(&mut member.admin_state_up, &fields.admin_state_up);
    set(&mut member.backup, &fields.backup);
}

fn update_monitor(monitor: &mut Monitor, fields: &MonitorFields) {
    assert!(fields.probe.is_none() || monitor.kind == MonitorType::Http, "a probe needs HTTP");
    monitor.provisioning_status = Active;
    rename(&mut monitor.name, &fields.name);
    set(&mut monitor.admin_state_up, &fields.admin_state_up);
    set(&mut monitor.timing, &fields.timing);
    set(&mut monitor.probe, &fields.probe);
}
