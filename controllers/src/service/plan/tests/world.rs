//! One Service and everything around it. The planner is shown all of it, whoever's it is.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    num::NonZeroUsize,
    sync::Arc,
};

use openstack_client::{key_manager::StoredSecret, load_balancer::ApiVersion, network::Port};
use serde_json::json;

use super::{invariants, neutron::Neutron, octavia::Octavia, of, reachability};
use crate::{
    cluster::{
        AddressType, IpFamily, Key, Meta, Node, NodeAddress, Object, Service, ServicePort,
        TrafficPolicy, Transport, Uid,
    },
    fixtures,
    service::{
        annotations::{ADDRESS, ADOPT, Annotation, ID, RECORD},
        desired::Desired,
        finding::Reason,
        names::Names,
        observed::{Certificates, FloatingSource, Observed, Pacing, Refusals, Site, Tree},
        plan::{Plan, plan},
        read::read,
        settings::{LoadBalancerSettings, ProviderChoice, ServiceSettings},
        step::Step,
        tls::key_pair,
        values::SecretName,
    },
};

pub const PROJECT: &str = "project";
/// Far more than the longest history needs, which is in serial mode.
const MAX_PASSES: usize = 400;

#[derive(Debug, Clone, PartialEq)]
pub struct World {
    pub settings: ServiceSettings,
    pub cluster: Option<Uid>,
    pub service: Service,
    pub nodes: Vec<Node>,
    pub octavia: Octavia,
    pub neutron: Neutron,
    /// How often each TLS Secret that can be used has been renewed.
    pub secrets: BTreeMap<&'static str, u8>,
    pub barbican: Vec<StoredSecret>,
    pub may_list_barbican: bool,
    certificates_stored: usize,
    /// The IDs of what isn't this Service's, which the planner has to work out for itself.
    pub foreign: BTreeSet<String>,
    /// The IDs of the foreign load balancers that the Service may be a guest on.
    pub hosts: BTreeSet<String>,
    pub refusals: Refusals,
    pub pacing: Pacing,
    /// What the cluster's other Services mean for this one.
    pub address_holder: Option<Key>,
    pub failed_monitor: Option<Key>,
}

impl World {
    /// A new public Service `web/front` on 80/TCP, two nodes, and an empty cloud with amphora.
    pub fn new() -> Self {
        let service = json!({
            "metadata": {"namespace": "web", "name": "front", "uid": "1111-2222"},
            "spec": {"type": "LoadBalancer", "ipFamilies": ["IPv4"], "ports": [{"port": 80, "nodePort": 30080}]},
        });
        let mut world = Self {
            settings: ServiceSettings {
                cluster_name: "prod".into(),
                concurrency: NonZeroUsize::MIN,
                accept_new: true,
                cluster_cidrs: Vec::new(),
                load_balancer: LoadBalancerSettings::default(),
            },
            cluster: Some("prod-uid".into()),
            service: Service::from_wire(fixtures::parse(service)).unwrap(),
            nodes: Vec::new(),
            octavia: Octavia::new(ApiVersion(2, 28)),
            neutron: Neutron::new(),
            secrets: BTreeMap::from([("front", 0), ("shop", 0)]),
            barbican: Vec::new(),
            may_list_barbican: true,
            certificates_stored: 0,
            foreign: BTreeSet::new(),
            hosts: BTreeSet::new(),
            refusals: Refusals::default(),
            pacing: Pacing { has_monitor_turn: true, ..Pacing::default() },
            address_holder: None,
            failed_monitor: None,
        };
        world.add_node(1);
        world.add_node(2);
        world
    }

    pub fn config(&mut self) -> &mut LoadBalancerSettings {
        &mut self.settings.load_balancer
    }

    pub fn use_ovn(&mut self) {
        self.config().provider = ProviderChoice::Named("ovn".into());
    }

    pub fn is_ovn(&self) -> bool {
        self.settings.load_balancer.provider == ProviderChoice::Named("ovn".into())
    }

    pub fn make_ipv6_global(&mut self) {
        self.neutron.make_ipv6_global();
        let addresses = self.nodes.iter_mut().flat_map(|node| &mut node.addresses);
        addresses.for_each(|it| it.address = it.address.replace("fd00", "2001:db8:1"));
    }

    pub fn make_local(&mut self) {
        self.service.spec.external_traffic_policy = TrafficPolicy::Local;
        self.service.spec.health_check_node_port = Some(32000);
    }

    pub fn add_node(&mut self, number: u8) {
        let mut node = fixtures::node(&format!("node-{number}"));
        node.provider_id = Some(format!("openstack:///server-{number}"));
        node.labels.set("number", &number.to_string());
        node.addresses = (self.neutron.add_server(number).into_iter())
            .map(|ip| NodeAddress { kind: AddressType::InternalIp, address: ip.to_string() })
            .collect();
        self.nodes.push(node);
    }

    pub fn add_port(&mut self, port: u16, protocol: Transport) {
        let new =
            ServicePort { name: format!("p{port}"), protocol, port, node_port: Some(30000 + port) };
        self.service.spec.ports.retain(|old| (old.port, old.protocol) != (port, protocol));
        self.service.spec.ports.push(new);
    }

    pub fn set<T>(&mut self, annotation: &Annotation<T>, text: impl ToString) {
        self.service.meta.annotations.insert(annotation.key.into(), text.to_string());
    }

    pub fn set_on<T>(&mut self, port: &str, annotation: &Annotation<T>, text: &str) {
        self.service.meta.annotations.insert(format!("{}.{port}", annotation.key), text.into());
    }

    pub fn unset<T>(&mut self, annotation: &Annotation<T>) {
        self.service.meta.annotations.remove(annotation.key);
    }

    pub fn get<T>(&self, annotation: &Annotation<T>) -> Option<&str> {
        Meta::annotation(&self.service.meta, annotation.key)
    }

    pub fn names(&self) -> Names {
        Names::new(&self.settings.cluster_name, &self.service)
    }

    pub fn family(&self) -> IpFamily {
        self.service.spec.ip_families[0]
    }

    pub fn vip_subnet(&self) -> &'static str {
        subnet_in(self.family())
    }

    pub fn is_ours(&self, id: impl ToString) -> bool {
        !self.foreign.contains(&id.to_string())
    }

    /// The load balancer that the Service names.
    pub fn tree(&mut self) -> Option<&mut Tree> {
        let id = self.get(&ID)?.to_owned();
        self.octavia.trees.iter_mut().find(|tree| tree.root.id.as_str() == id)
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.get(&ADDRESS).map(of)
    }

    pub fn desired(&self) -> Desired {
        let nodes = self.nodes.iter().cloned().map(Arc::new).collect();
        read(&Arc::new(self.service.clone()), &self.settings, nodes)
    }

    pub fn plan(&self) -> Plan {
        if !self.service.wants_load_balancer() && !self.service.has_finalizer {
            return Plan::default();
        }
        let desired = self.desired();
        let site = Site {
            subnet: self.neutron.subnet(&of(self.vip_subnet())).clone(),
            second_subnet: desired
                .second_family
                .map(|it| self.neutron.subnet(&of(subnet_in(it))).clone()),
            providers: self.octavia.providers.clone(),
        };
        let source = FloatingSource::Network { network: of("public"), subnets: Vec::new() };
        let server =
            |port: &Port| (port.device_id.clone(), port.device_id.replace("server", "node"));
        let observed = Observed {
            version: self.octavia.version,
            project: of(PROJECT),
            cluster: self.cluster.clone(),
            load_balancers: self.octavia.as_read(),
            floating_ips: self.neutron.floating_ips.clone(),
            groups: self.neutron.groups.clone(),
            ports: self.neutron.ports.clone(),
            node_groups: [
                &self.neutron.groups[..],
                std::slice::from_ref(&self.neutron.default_group),
            ]
            .concat(),
            subnets: self.neutron.subnets.clone(),
            surrounding_ranges: self.neutron.subnets.iter().map(|subnet| subnet.cidr).collect(),
            member_servers: Some(self.neutron.ports.iter().map(server).collect()),
            address_holder: self.address_holder.clone(),
            failed_monitor: self.failed_monitor.clone(),
            pacing: self.pacing.clone(),
            site: Some(Ok(site)),
            floating_source: desired.floating.is_ok().then_some(Ok(source)),
            certificates: self.certificates(&desired),
            refusals: self.refusals.clone(),
        };
        plan(&desired, &self.settings.load_balancer, &observed)
    }

    fn certificates(&self, desired: &Desired) -> Certificates {
        let read = |name: &SecretName| {
            let pair = self.secrets.get(name.as_str()).map(|issue| key_pair(name, *issue));
            (name.clone(), pair.ok_or_else(|| Reason::CertificateUnavailable.because("it is bad")))
        };
        let is_recorded = desired.claim.record.as_ref().is_some_and(|record| record.certificates);
        let is_listed = is_recorded || !desired.secrets().is_empty();
        Certificates {
            bad_references: HashMap::new(),
            secrets: desired.secrets().into_iter().map(read).collect(),
            stored: match (is_listed, self.may_list_barbican) {
                (false, _) => Ok(Vec::new()),
                (true, true) => Ok(self.barbican.clone()),
                (true, false) => Err(Reason::CertificateUnavailable.because("forbidden")),
            },
        }
    }

    /// Runs passes until nothing is left to do, and returns the steps that were taken.
    pub fn converge(&mut self) -> Vec<Step> {
        self.run(usize::MAX)
    }

    /// The same, but the controller dies after this many writes.
    pub fn run(&mut self, mut writes: usize) -> Vec<Step> {
        let mut taken = Vec::new();
        let mut was_settled = false;
        for _ in 0..MAX_PASSES {
            self.service.has_finalizer |= self.service.wants_load_balancer();
            let plan = self.plan();
            if std::env::var_os("PLANNER_SEED").is_some() {
                let steps: Vec<_> = plan.steps.iter().map(Step::to_string).collect();
                println!("{:?}\n{:?}", self.service.meta.annotations, self.service.spec);
                println!("{steps:?}\n{:?}\n", plan.findings);
            }
            let again = plan.steps.iter().find(|step| was_settled && step.is_in_cloud());
            assert_eq!(again, None, "a plan ran to its end, and the next one has more to do");
            let end = plan.steps.iter().position(Step::ends_the_pass);
            let mut allocated = None;
            for step in plan.steps.iter().take(end.map_or(usize::MAX, |end| end + 1)) {
                let before = self.clone();
                for part in 0..parts(step) {
                    let Some(left) = writes.checked_sub(1) else { return taken };
                    writes = left;
                    self.write(step, part, &mut allocated);
                }
                invariants::check_step(&before, step, self);
                reachability::check_step(&before, step, self);
                taken.push(step.clone());
            }
            was_settled = end.is_none() && plan.wait.is_none();
            if end.is_none() && self.finish_pending_work() {
                was_settled = false;
            } else if plan.steps.is_empty() {
                assert_eq!(plan.wait, None, "waiting for what will never happen");
                return taken;
            }
        }
        panic!("the plans don't converge; they end with {:#?}", &taken[taken.len() - 4..]);
    }

    /// One pass, as `apply` takes it when the cloud refuses one of its steps.
    pub fn run_past_refusal(&mut self, steps: &[Step], refused: usize) {
        let later = steps[refused + 1..].iter().filter(|step| step.goes_on_after(&steps[refused]));
        let mut allocated = None;
        for step in steps[..refused].iter().chain(later) {
            let before = self.clone();
            (0..parts(step)).for_each(|part| self.write(step, part, &mut allocated));
            reachability::check_step(&before, step, self);
            if step.ends_the_pass() {
                break;
            }
        }
    }

    /// Lets Octavia finish what it is doing, and says whether there was anything.
    pub fn finish_pending_work(&mut self) -> bool {
        let was_busy = self.octavia.is_busy();
        self.octavia.finish().iter().for_each(|port| self.neutron.delete_port(port));
        was_busy
    }

    fn write(&mut self, step: &Step, part: usize, allocated: &mut Option<IpAddr>) {
        match (step, part) {
            (Step::Record { record, claim }, _) => {
                self.set(&RECORD, json!(record));
                if *claim {
                    self.set(&ID, &record.id);
                }
            }
            (Step::EndTransfer, _) => self.unset(&ADOPT),
            (Step::Publish { address, .. }, 0) => {
                self.set(&ADDRESS, address.or(*allocated).unwrap());
            }
            (Step::Publish { ingress, .. }, _) => {
                self.service.ingress = ingress.entries(self.address().unwrap());
            }
            (Step::Unpublish(ingress), _) => self.service.ingress.clone_from(ingress),
            (Step::Finish { .. }, 0) if self.service.meta.deleting => {}
            (Step::Finish { forget_id }, 0) => {
                self.unset(&RECORD);
                self.unset(&ADDRESS);
                if *forget_id {
                    self.unset(&ID);
                }
            }
            (Step::Finish { .. }, _) => {
                self.service.ingress.clear();
                self.service.has_finalizer = false;
            }
            (Step::Create(new), _) => drop(self.octavia.create(new, &self.neutron)),
            (Step::StoreCertificate { name, .. }, _) => {
                self.certificates_stored += 1;
                let id = format!("stored-{}", self.certificates_stored);
                let url = format!("https://barbican.example/v1/secrets/{id}");
                self.barbican.push(StoredSecret { id: of(id), name: name.clone(), url });
            }
            (Step::DeleteCertificate(stored), _) => self.barbican.retain(|it| it != stored),
            (Step::Octavia(id, change), _) => self.octavia.change(id, change),
            (Step::AllocateAddress(new), _) => *allocated = Some(self.neutron.allocate(new)),
            _ => self.neutron.change(step),
        }
    }
}

/// A Service's annotations and its status can't be written at once.
fn parts(step: &Step) -> usize {
    if matches!(step, Step::Publish { .. } | Step::Finish { .. }) { 2 } else { 1 }
}

fn subnet_in(family: IpFamily) -> &'static str {
    if family == IpFamily::V4 { "nodes-v4" } else { "nodes-v6" }
}
