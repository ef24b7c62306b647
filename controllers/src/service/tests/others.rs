//! What others leave in the cloud. Names are spelled out here, so that `naming` is put to the test.

use std::{collections::BTreeMap, net::IpAddr};

use load_balancer::step::{Change, Publication};
use openstack_client::{
    LoadBalancerId, PortId,
    load_balancer::{ProvisioningStatus::Active, *},
    network::{IpFamily, IpProtocol, NewFloatingIp},
};

use super::{of, world::World};
use crate::{
    cluster::{AddressType, ServicePort, SessionAffinity, TrafficPolicy},
    service::{annotations as a, ingress::IngressStyle},
};

/// A tag and a header that a person has added.
pub const PERSONS: &str = "X-Forwarded-Port";
/// A server on our nodes' network that is no node of ours.
const STRANGER: u8 = 99;

/// Someone else's load balancer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Neighbour {
    /// Of `web/front` in a cluster of the same name that runs upstream.
    SameNameOnUpstream,
    /// The same, made by this controller.
    SameNameWithMarks,
    /// Like ours in every way, but in another project.
    OtherProject,
    /// Of `web/front` in a cluster of another name.
    OtherCluster,
    /// Of another Service in this cluster.
    OtherService,
    Person,
}

impl World {
    fn tags(&self, tags: &[&str]) -> Option<Vec<String>> {
        self.has_tags().then(|| tags.iter().map(|&tag| tag.to_owned()).collect())
    }

    pub fn create(&mut self, new: &NewLoadBalancer) -> LoadBalancerId {
        let subnets = self.neutron.subnets.clone();
        self.octavia.create(new, &subnets)
    }

    fn bare(&mut self, name: &str, description: &str, tags: &[&str]) -> LoadBalancerId {
        let new = NewLoadBalancer {
            name: name.into(),
            description: description.into(),
            tags: self.tags(tags),
            provider: self.is_ovn().then(|| "ovn".into()),
            flavor_id: None,
            availability_zone: None,
            vip_subnet_id: of(self.vip_subnet()),
            vip_port_id: None,
            vip_address: None,
            additional_vips: Vec::new(),
            listeners: Vec::new(),
        };
        let id = self.create(&new);
        self.tree_of(&id).load_balancer.provisioning_status = Active;
        id
    }

    pub fn floating_ip(&mut self, description: &str, port: Option<PortId>) -> IpAddr {
        let description = description.into();
        let (network, subnets) = (of("public"), Vec::new());
        self.neutron.allocate(&NewFloatingIp { network, subnets, address: None, port, description })
    }

    pub fn foreign_ip(&mut self, description: &str, port: Option<PortId>) -> IpAddr {
        let address = self.floating_ip(description, port);
        let id = self.neutron.floating_ips.last().unwrap().id.to_string();
        self.foreign.insert(id);
        address
    }

    fn plain_listener(&self, name: String, tags: &[&str], port: &ServicePort) -> NewListener {
        let protocol = match port.protocol {
            IpProtocol::Tcp => Protocol::Tcp,
            IpProtocol::Udp => Protocol::Udp,
            IpProtocol::Sctp => Protocol::Sctp,
        };
        let method = if self.is_ovn() { Algorithm::SourceIpPort } else { Algorithm::RoundRobin };
        let fields = PoolFields {
            name: Some(name.replacen("listener", "pool", 1)),
            lb_algorithm: Some(method),
            ..PoolFields::default()
        };
        NewListener {
            protocol,
            protocol_port: port.port,
            fields: ListenerFields {
                name: Some(name),
                tags: self.tags(tags),
                ..Default::default()
            },
            default_pool: Some(NewPool { protocol, fields, members: vec![], healthmonitor: None }),
        }
    }

    fn member(&self, name: &str, address: IpAddr, protocol_port: u16) -> NewMember {
        let fields = MemberFields { name: Some(name.into()), ..MemberFields::default() };
        NewMember { address, protocol_port, subnet_id: Some(of(self.vip_subnet())), fields }
    }

    /// Another Service's listener, or with no `service` a person's. It leads to a stranger.
    pub fn foreign_listener(&mut self, on: &LoadBalancerId, service: Option<&str>, port: u16) {
        if self.neutron.ports.iter().all(|port| port.device_id != format!("server-{STRANGER}")) {
            self.add_server(STRANGER);
        }
        let name = service.map_or("by hand".into(), |service| format!("listener_0_{service}"));
        let port = ServicePort { port, ..ServicePort::default() };
        let mut new = self.plain_listener(name, service.as_slice(), &port);
        let address = match self.family() {
            IpFamily::V4 => format!("10.0.0.{STRANGER}"),
            IpFamily::V6 => self.ipv6(STRANGER),
        };
        let member = self.member("stranger", of(address), 30080);
        new.default_pool.as_mut().unwrap().members.push(member);
        self.octavia.edit(on, &Change::CreateListener(Box::new(new)));
        let listener = self.tree_of(on).listeners.last().unwrap().clone();
        self.foreign.insert(listener.id.to_string());
        self.foreign.extend(listener.default_pool_id.iter().map(ToString::to_string));
    }

    /// Another Service of this cluster joins a load balancer.
    pub fn add_guest(&mut self, on: &LoadBalancerId, internal: bool) {
        let name = format!("kube_service_{}_web_guest", self.settings.cluster_name);
        self.foreign_listener(on, Some(&name), 8443);
        let mark = internal.then(|| "kube_internal_guest_uid_guest".to_owned());
        self.tree_of(on).load_balancer.tags.extend([name].into_iter().chain(mark));
    }

    pub fn add_neighbour(&mut self, kind: Neighbour, public: bool) -> LoadBalancerId {
        let here = self.settings.cluster_name.clone();
        let (cluster, service) = match kind {
            Neighbour::OtherCluster => ("staging", "front"),
            Neighbour::OtherService => (here.as_str(), "back"),
            _ => (here.as_str(), "front"),
        };
        let name = format!("kube_service_{cluster}_web_{service}");
        let about = format!("Kubernetes external service web/{service} from cluster {cluster}");
        let id = match kind {
            Neighbour::Person => self.bare("by hand", "", &[]),
            Neighbour::SameNameWithMarks => {
                self.bare(&name, &about, &[&name, "kube_owner_uid_twin", "kube_cluster_id_twin"])
            }
            Neighbour::OtherProject => {
                self.bare(&name, &about, &[&name, &self.names().owner_tag()])
            }
            _ => self.bare(&name, &about, &[&name]),
        };
        self.foreign.insert(id.to_string());
        self.foreign_listener(&id, (kind != Neighbour::Person).then_some(&name), 8080);
        let root = &mut self.tree_of(&id).load_balancer;
        if kind == Neighbour::OtherProject {
            root.project_id = of("other");
        }
        let port = root.vip_port_id.clone();
        if public && self.family() == IpFamily::V4 {
            self.foreign_ip(&format!("Floating IP for {about}"), port);
        }
        id
    }

    /// The user asks to share a load balancer.
    pub fn share(&mut self, host: &LoadBalancerId) {
        self.hosts.insert(host.to_string());
        self.set(&a::ID, host);
    }

    /// Upstream knows no other spelling.
    fn upstream_reads<T>(&self, annotation: &a::Annotation<T>) -> bool {
        self.get(annotation) == Some("true")
    }

    pub fn is_public_to_upstream(&self) -> bool {
        self.family() == IpFamily::V4 && !self.upstream_reads(&a::INTERNAL)
    }

    /// Serves the Service as upstream does, on a host or on a load balancer of its own.
    pub fn run_upstream(&mut self, host: Option<LoadBalancerId>, legacy: bool) -> LoadBalancerId {
        let cluster = &self.settings.cluster_name;
        let tag = format!("kube_service_{cluster}_web_front");
        let about = format!("Kubernetes external service web/front from cluster {cluster}");
        let name = if legacy { "a11112222" } else { &tag };
        let id = host.clone().unwrap_or_else(|| self.bare(name, &about, &[]));
        let tags = self.tags(&[&tag]).unwrap_or_default();
        self.tree_of(&id).load_balancer.tags.extend(tags);
        for (index, port) in self.service.spec.ports.clone().iter().enumerate() {
            let new = self.upstream_listener(&format!("{index}_{name}"), &tag, port);
            self.octavia.edit(&id, &Change::CreateListener(Box::new(new)));
        }
        let root = self.tree_of(&id).load_balancer.clone();
        if host.is_none() && self.is_public_to_upstream() {
            self.floating_ip(&format!("Floating IP for {about}"), root.vip_port_id.clone());
        }
        let floating = self.floating_ip_on(&root).map(|ip| ip.address);
        let address = floating.or(root.vip_address).unwrap();
        self.set(&a::ID, &id);
        self.set(&a::ADDRESS, address);
        self.service.ingress = IngressStyle::default().entries(address, &Publication::default());
        self.service.has_finalizer = true;
        id
    }

    fn upstream_listener(&self, suffix: &str, tag: &str, port: &ServicePort) -> NewListener {
        let (spec, version) = (&self.service.spec, self.version);
        let has = |minor| !self.is_ovn() && version >= ApiVersion(2, minor);
        let mut new = self.plain_listener(format!("listener_{suffix}"), &[tag], port);
        let mut pool = new.default_pool.take().unwrap();
        let is_tcp = port.protocol == IpProtocol::Tcp;
        if is_tcp && has(0) && self.upstream_reads(&a::FORWARDED_FOR) {
            (new.protocol, pool.protocol) = (Protocol::Http, Protocol::Http);
            let header = ("X-Forwarded-For".to_owned(), "true".to_owned());
            new.fields.insert_headers = Some(BTreeMap::from([header]));
        } else if is_tcp && has(0) && self.upstream_reads(&a::PROXY_PROTOCOL) {
            pool.protocol = Protocol::Proxy;
        }
        new.fields.allowed_cidrs = has(12).then(|| self.written_ranges(&[self.family()])).flatten();
        if spec.session_affinity == SessionAffinity::ClientIp {
            let by_address = SessionPersistence { kind: Persistence::SourceIp };
            pool.fields.session_persistence = Some(Some(by_address));
        }

        let is_monitored = self.settings.load_balancer.create_monitor == Some(true)
            && (has(0) || port.protocol != IpProtocol::Sctp);
        let is_local = spec.external_traffic_policy == TrafficPolicy::Local;
        let by_http = is_monitored && is_local && has(if is_tcp { 0 } else { 16 });
        for node in &self.nodes {
            let address = node.ips(AddressType::InternalIp, self.family()).next().unwrap();
            let mut member = self.member(node.name(), address, port.node_port.unwrap());
            member.fields.monitor_port = by_http.then_some(spec.health_check_node_port);
            pool.members.push(member);
        }
        pool.healthmonitor = is_monitored.then(|| NewMonitor {
            kind: match port.protocol {
                _ if by_http => MonitorType::Http,
                IpProtocol::Tcp => MonitorType::Tcp,
                IpProtocol::Udp => MonitorType::UdpConnect,
                IpProtocol::Sctp => MonitorType::Sctp,
            },
            fields: MonitorFields {
                name: Some(format!("monitor_{suffix}")),
                admin_state_up: None,
                timing: Some(MonitorTiming {
                    delay: 5,
                    timeout: 3,
                    max_retries: 1,
                    max_retries_down: 3,
                }),
                probe: by_http.then(|| HttpProbe {
                    http_method: Some("GET".into()),
                    url_path: Some("/healthz".into()),
                    expected_codes: Some("200".into()),
                }),
            },
        });
        NewListener { default_pool: Some(pool), ..new }
    }
}
