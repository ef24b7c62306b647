//! The effect of each write to Octavia.

use std::{collections::BTreeMap, net::IpAddr};

use openstack_client::{
    ListenerId, LoadBalancerId, MemberId, MonitorId, PoolId, PortId, ProjectId, SubnetId,
    load_balancer::{OperatingStatus, ProvisioningStatus::Active, *},
    network::Subnet,
};

use crate::{
    resources::{LoadBalancerTree, PoolTree},
    step::Change,
};

#[derive(Debug, Clone, PartialEq)]
pub struct OctaviaModel {
    pub project: ProjectId,
    pub default_provider: String,
    pub trees: Vec<LoadBalancerTree>,
    /// How many things have been made.
    pub serial: usize,
    /// Members are numbered apart, so that their order doesn't change the IDs of the rest.
    pub member_serial: usize,
}

impl OctaviaModel {
    /// Ends all pending work. Returns the VIP ports that went with their load balancers.
    pub fn finish(&mut self) -> Vec<PortId> {
        let gone = self
            .trees
            .extract_if(.., |it| it.load_balancer.provisioning_status.is_deleting_or_deleted());
        let ports = gone.filter_map(|tree| tree.load_balancer.vip_port_id).collect();
        let statuses = self.trees.iter_mut().map(|it| &mut it.load_balancer.provisioning_status);
        statuses.filter(|status| status.is_busy()).for_each(|status| *status = Active);
        ports
    }

    pub fn create(&mut self, new: &NewLoadBalancer, subnets: &[Subnet]) -> LoadBalancerId {
        self.serial += 1;
        let number = self.serial;
        let subnet = |id: &SubnetId| subnets.iter().find(|subnet| subnet.id == *id);
        let vip = |id: &SubnetId, asked: Option<IpAddr>| {
            let range = subnet(id)?.cidr;
            asked.or(range.hosts().nth(1000 + number)).or(Some(range.addr()))
        };
        let additional = new.additional_vips.iter().map(|it| AdditionalVip {
            ip_address: vip(&it.subnet_id, it.ip_address),
            ..it.clone()
        });
        let mut tree = LoadBalancerTree::without_parts(LoadBalancer {
            id: LoadBalancerId::placeholder("lb", number),
            project_id: self.project.clone(),
            provisioning_status: ProvisioningStatus::PendingCreate,
            admin_state_up: true,
            name: new.name.clone(),
            description: new.description.clone(),
            provider: new.provider.clone().unwrap_or_else(|| self.default_provider.clone()),
            tags: new.tags.clone().unwrap_or_default(),
            // This sorts after any real time.
            created_at: format!("9{number:09}"),
            updated_at: None,
            vip_address: vip(&new.vip_subnet_id, new.vip_address),
            additional_vips: additional.collect(),
            vip_port_id: new.vip_port_id.clone().or(Some(PortId::placeholder("vip", number))),
            vip_subnet_id: Some(new.vip_subnet_id.clone()),
            vip_network_id: subnet(&new.vip_subnet_id).map(|it| it.network_id.clone()),
            flavor_id: new.flavor_id.clone(),
            availability_zone: new.availability_zone.clone(),
            listeners: Vec::new(),
            pools: Vec::new(),
        });
        for listener in &new.listeners {
            Editor {
                tree: &mut tree,
                serial: &mut self.serial,
                member_serial: &mut self.member_serial,
            }
            .create_listener(listener);
        }
        let id = tree.load_balancer.id.clone();
        self.trees.push(tree);
        id
    }

    /// Makes the change at once, and leaves the load balancer's status as it is.
    pub fn edit(&mut self, id: &LoadBalancerId, change: &Change) -> Option<&mut LoadBalancerTree> {
        let tree = self.trees.iter_mut().find(|tree| tree.load_balancer.id == *id)?;
        Editor { tree, serial: &mut self.serial, member_serial: &mut self.member_serial }
            .change(change);
        Some(tree)
    }
}

struct Editor<'a> {
    tree: &'a mut LoadBalancerTree,
    serial: &'a mut usize,
    member_serial: &'a mut usize,
}

impl Editor<'_> {
    fn next(&mut self) -> usize {
        *self.serial += 1;
        *self.serial
    }

    fn next_member(&mut self) -> usize {
        *self.member_serial += 1;
        *self.member_serial
    }

    fn listener(&mut self, id: &ListenerId) -> Option<&mut Listener> {
        self.tree.listeners.iter_mut().find(|it| it.id == *id)
    }

    fn pool(&mut self, id: &PoolId) -> Option<&mut PoolTree> {
        self.tree.pools.iter_mut().find(|it| it.pool.id == *id)
    }

    fn pool_with(&mut self, monitor: &MonitorId) -> Option<&mut PoolTree> {
        self.tree.pools.iter_mut().find(|it| it.pool.healthmonitor_id.as_ref() == Some(monitor))
    }

    fn change(&mut self, change: &Change) -> Option<()> {
        match change {
            Change::Update(fields) | Change::Adopt(fields) => {
                let it = &mut self.tree.load_balancer;
                set(&mut it.name, &fields.name);
                set(&mut it.description, &fields.description);
                set(&mut it.tags, &fields.tags);
            }
            Change::Delete { .. } => {}
            Change::CreateListener(new) => self.create_listener(new),
            Change::UpdateListener(id, _, fields) => update_listener(self.listener(id)?, fields),
            Change::CloseListener(id, _, text) | Change::ReopenListener(id, _, text) => {
                let listener = self.listener(id)?;
                listener.admin_state_up = matches!(change, Change::ReopenListener(..));
                listener.description.clone_from(text);
            }
            Change::DeleteListener(id, _) => {
                self.tree.listeners.retain(|listener| listener.id != *id);
                self.tree.load_balancer.listeners.retain(|other| other != id);
                self.tree
                    .pools
                    .iter_mut()
                    .for_each(|it| it.pool.listeners.retain(|other| other != id));
            }
            Change::CreatePool(listener, _, new) => self.create_pool(listener, new)?,
            Change::UpdatePool(id, _, fields) => update_pool(&mut self.pool(id)?.pool, fields),
            Change::DeletePool(id, _) => {
                for listener in &mut self.tree.listeners {
                    listener.default_pool_id.take_if(|pool| pool == id);
                }
                self.tree.pools.retain(|tree| tree.pool.id != *id);
                self.tree.load_balancer.pools.retain(|other| other != id);
            }
            Change::SetMembers { pool, members, .. } => self.write_members(pool, members, false)?,
            Change::AddMembers(pool, _, members) => self.write_members(pool, members, true)?,
            Change::CreateMember(pool, _, new) => {
                self.write_members(pool, std::slice::from_ref(new), true)?
            }
            Change::UpdateMember(pool, _, id, fields) => {
                update_member(self.pool(pool)?.members.iter_mut().find(|it| it.id == *id)?, fields);
            }
            Change::DeleteMember(pool, _, id) => self.pool(pool)?.members.retain(|it| it.id != *id),
            Change::CreateMonitor(pool, _, new) => self.create_monitor(pool, new)?,
            Change::UpdateMonitor(id, _, fields) => {
                update_monitor(self.pool_with(id)?.monitor.as_mut()?, fields)
            }
            Change::DeleteMonitor(id, _) => {
                let tree = self.pool_with(id)?;
                (tree.monitor, tree.pool.healthmonitor_id) = (None, None);
            }
        }
        Some(())
    }

    fn create_listener(&mut self, new: &NewListener) {
        let id = ListenerId::placeholder("listener", self.next());
        let mut listener = Listener {
            id: id.clone(),
            provisioning_status: Active,
            protocol: new.protocol,
            protocol_port: new.protocol_port,
            admin_state_up: true,
            description: String::new(),
            name: String::new(),
            tags: Vec::new(),
            loadbalancers: vec![self.tree.load_balancer.id.clone()],
            default_pool_id: None,
            default_tls_container_ref: None,
            sni_container_refs: Vec::new(),
            insert_headers: BTreeMap::new(),
            client_ca_tls_container_ref: None,
            l7policies: Vec::new(),
            allowed_cidrs: Vec::new(),
            connection_limit: Some(-1),
            timeouts: Timeouts::DEFAULT,
        };
        update_listener(&mut listener, &new.fields);
        self.tree.load_balancer.listeners.push(id.clone());
        self.tree.listeners.push(listener);
        if let Some(pool) = &new.default_pool {
            self.create_pool(&id, pool);
        }
    }

    fn create_pool(&mut self, listener: &ListenerId, new: &NewPool) -> Option<()> {
        let id = PoolId::placeholder("pool", self.next());
        self.listener(listener)?.default_pool_id = Some(id.clone());
        let mut pool = Pool {
            id: id.clone(),
            provisioning_status: Active,
            protocol: new.protocol,
            lb_algorithm: Algorithm::Unknown,
            name: String::new(),
            tags: Vec::new(),
            admin_state_up: true,
            session_persistence: None,
            loadbalancers: vec![self.tree.load_balancer.id.clone()],
            listeners: vec![listener.clone()],
            healthmonitor_id: None,
        };
        update_pool(&mut pool, &new.fields);
        self.tree.load_balancer.pools.push(id.clone());
        self.tree.pools.push(PoolTree { pool, members: Vec::new(), monitor: None });
        self.write_members(&id, &new.members, false);
        self.create_monitor(&id, new.healthmonitor.as_ref()?)
    }

    /// Octavia matches members by address and port. With `is_additive`, the others stay.
    fn write_members(
        &mut self,
        pool: &PoolId,
        members: &[NewMember],
        is_additive: bool,
    ) -> Option<()> {
        let old = std::mem::take(&mut self.pool(pool)?.members);
        let mut old: BTreeMap<_, _> =
            old.into_iter().map(|it| ((it.address, it.protocol_port), it)).collect();
        let mut written = Vec::new();
        for new in members {
            let mut member =
                old.remove(&(new.address, new.protocol_port)).unwrap_or_else(|| Member {
                    id: MemberId::placeholder("member", self.next_member()),
                    provisioning_status: Active,
                    operating_status: Some(OperatingStatus::Online),
                    address: new.address,
                    protocol_port: new.protocol_port,
                    name: String::new(),
                    subnet_id: new.subnet_id.clone(),
                    monitor_port: None,
                    weight: Some(1),
                    admin_state_up: true,
                    backup: false,
                });
            update_member(&mut member, &new.fields);
            written.push(member);
        }
        if !is_additive {
            old.clear();
        }
        self.pool(pool)?.members = old.into_values().chain(written).collect();
        Some(())
    }

    fn create_monitor(&mut self, pool: &PoolId, new: &NewMonitor) -> Option<()> {
        let mut monitor = Monitor {
            id: MonitorId::placeholder("monitor", self.next()),
            provisioning_status: Active,
            kind: new.kind,
            name: String::new(),
            admin_state_up: true,
            timing: new.fields.timing?,
            probe: HttpProbe::default(),
        };
        update_monitor(&mut monitor, &new.fields);
        let tree = self.pool(pool)?;
        (tree.pool.healthmonitor_id, tree.monitor) = (Some(monitor.id.clone()), Some(monitor));
        Some(())
    }
}

fn set<T: Clone>(field: &mut T, new: &Option<T>) {
    new.iter().for_each(|new| field.clone_from(new));
}

fn update_listener(it: &mut Listener, fields: &ListenerFields) {
    it.provisioning_status = Active;
    set(&mut it.name, &fields.name);
    set(&mut it.tags, &fields.tags);
    set(&mut it.allowed_cidrs, &fields.allowed_cidrs);
    set(&mut it.insert_headers, &fields.insert_headers);
    set(&mut it.connection_limit, &fields.connection_limit.map(Some));
    set(&mut it.default_tls_container_ref, &fields.default_tls_container_ref.clone().map(Some));
    set(&mut it.sni_container_refs, &fields.sni_container_refs);
    let (old, new) = (it.timeouts, fields.timeouts);
    it.timeouts = Timeouts {
        client_data: new.client_data.or(old.client_data),
        member_connect: new.member_connect.or(old.member_connect),
        member_data: new.member_data.or(old.member_data),
        tcp_inspect: new.tcp_inspect.or(old.tcp_inspect),
    };
}

fn update_pool(it: &mut Pool, fields: &PoolFields) {
    it.provisioning_status = Active;
    set(&mut it.name, &fields.name);
    set(&mut it.tags, &fields.tags);
    set(&mut it.lb_algorithm, &fields.lb_algorithm);
    set(&mut it.session_persistence, &fields.session_persistence);
}

fn update_member(it: &mut Member, fields: &MemberFields) {
    it.provisioning_status = Active;
    if it.operating_status == Some(OperatingStatus::Offline) {
        it.operating_status = Some(OperatingStatus::Online);
    }
    set(&mut it.name, &fields.name);
    set(&mut it.monitor_port, &fields.monitor_port);
    set(&mut it.weight, &fields.weight.map(Some));
    set(&mut it.admin_state_up, &fields.admin_state_up);
    set(&mut it.backup, &fields.backup);
}

fn update_monitor(it: &mut Monitor, fields: &MonitorFields) {
    it.provisioning_status = Active;
    set(&mut it.name, &fields.name);
    set(&mut it.admin_state_up, &fields.admin_state_up);
    set(&mut it.timing, &fields.timing);
    set(&mut it.probe, &fields.probe);
}
