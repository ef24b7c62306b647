//! One Service and everything around it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    num::NonZeroUsize,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use futures::FutureExt;
use kube_support::{Key, Meta, Object};
use load_balancer::{
    apply::{ActionResult, Executor, Failure, FailureKind, History, Progress},
    feedback::{Feedback, MonitorRollout, Refusals, ReplacementProgress},
    finding::Reason,
    impact::ChangeSummary,
    key_pair::KeyPair,
    model::{Model, NeutronModel, OctaviaModel},
    naming::{Names, fingerprint_prefix},
    observe::Observed,
    plan::Plan,
    resources::LoadBalancerTree,
    spec::ProviderChoice,
    step::Action,
};
use openstack_client::{
    LoadBalancerId,
    key_manager::StoredSecret,
    load_balancer::{ApiVersion, LoadBalancer},
    network::{FloatingIp, IpFamily, IpProtocol, RemoteGroup, SecurityGroup},
};
use serde_json::json;

use super::{invariants, network, of, reachability, validity};
use crate::{
    cluster::{
        AddressType, ConditionStatus, Node, NodeAddress, Service, ServicePort, TrafficPolicy,
    },
    fixtures,
    service::{
        annotations::{ADDRESS, Annotation, ID},
        backends::{Nodes, PodLocations},
        build::build,
        desired::Desired,
        other_services,
        reconcile::{self, Environment, Outcome},
        settings::{LoadBalancerSettings, ServiceSettings},
        status::writes::writes,
    },
};

/// Far more than the longest history needs, which is in serial mode.
const MAX_PASSES: usize = 400;

#[derive(Debug, Clone, PartialEq)]
pub struct World {
    pub settings: ServiceSettings,
    pub cluster: Option<String>,
    pub service: Service,
    pub nodes: Vec<Node>,
    pub unreadable_nodes: Vec<Key>,
    pub endpoints: PodLocations,
    model: Model,
    pub version: ApiVersion,
    /// The first is the default.
    pub providers: Vec<String>,
    /// The one that every server has.
    pub default_group: SecurityGroup,
    /// How often each TLS Secret that can be used has been renewed.
    pub secrets: BTreeMap<&'static str, u8>,
    /// The IDs of what isn't this Service's, which the planner has to work out for itself.
    pub foreign: BTreeSet<String>,
    /// The IDs of the foreign load balancers that the Service may be a guest on.
    pub hosts: BTreeSet<String>,
    pub feedback: Feedback,
    /// Another Service that has the address which this one asks for.
    pub address_holder: Option<String>,
    /// The cluster's other Services.
    pub others: Vec<Arc<Service>>,
}

impl Deref for World {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Model {
        &mut self.model
    }
}

impl World {
    /// A new public Service `web/front` on 80/TCP, two nodes, and an empty cloud with amphora.
    pub fn new() -> Self {
        let service = json!({
            "metadata": {"namespace": "web", "name": "front", "uid": "1111-2222"},
            "spec": {"type": "LoadBalancer", "ipFamilies": ["IPv4"], "ports": [{"port": 80, "nodePort": 30080}]},
        });
        let default_monitor = MonitorRollout { has_turn: true, ..MonitorRollout::default() };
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
            unreadable_nodes: Vec::new(),
            endpoints: PodLocations::NotWatched,
            model: Model {
                octavia: OctaviaModel {
                    project: of("project"),
                    default_provider: "amphora".into(),
                    trees: Vec::new(),
                    serial: 0,
                    member_serial: 0,
                },
                neutron: NeutronModel { subnets: network::subnets(), ..NeutronModel::default() },
                barbican: Ok(Some(Vec::new())),
                certificate_serial: 0,
                made_up_addresses: Vec::new(),
            },
            version: ApiVersion(2, 30),
            providers: vec!["amphora".into(), "ovn".into()],
            default_group: fixtures::parse(json!({"id": "default", "name": "default"})),
            secrets: BTreeMap::from([("front", 0), ("shop", 0)]),
            foreign: BTreeSet::new(),
            hosts: BTreeSet::new(),
            feedback: Feedback {
                default_monitor,
                replacement: ReplacementProgress::UNHINDERED,
                ..Feedback::default()
            },
            address_holder: None,
            others: Vec::new(),
        };
        for range in ["0.0.0.0/0", "::/0"] {
            world.admit(range, Some(RemoteGroup::SecurityGroup(of("default"))));
        }
        world.add_node(1);
        world.add_node(2);
        world
    }

    pub fn has_tags(&self) -> bool {
        self.version >= ApiVersion(2, 5)
    }

    pub fn tree_of(&mut self, id: &LoadBalancerId) -> &mut LoadBalancerTree {
        self.octavia.trees.iter_mut().find(|tree| tree.load_balancer.id == *id).unwrap()
    }

    pub fn floating_ip_on(&self, load_balancer: &LoadBalancer) -> Option<&FloatingIp> {
        self.neutron.floating_ips.iter().find(|ip| ip.port == load_balancer.vip_port_id)
    }

    pub fn certificates(&self) -> &[StoredSecret] {
        self.barbican.iter().flatten().next().map_or(&[], Vec::as_slice)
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

    /// Whether a load balancer is OVN's or, with none, the next one would be.
    pub fn has_ovn(&self) -> bool {
        self.octavia.trees.iter().any(is_ovn) || (self.octavia.trees.is_empty() && self.is_ovn())
    }

    pub fn make_local(&mut self) {
        self.service.spec.external_traffic_policy = TrafficPolicy::Local;
        self.service.spec.health_check_node_port = Some(32000);
    }

    pub fn add_node(&mut self, number: u8) {
        let mut node = fixtures::node(&format!("node-{number}"));
        node.ready = ConditionStatus::True;
        node.provider_id = Some(format!("openstack:///server-{number}"));
        node.labels.set("number", &number.to_string());
        node.addresses = (self.add_server(number).into_iter())
            .map(|ip| NodeAddress { kind: AddressType::InternalIp, address: ip.to_string() })
            .collect();
        self.nodes.push(node);
    }

    pub fn add_port(&mut self, port: u16, protocol: IpProtocol) {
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
        self.desired().spec.names
    }

    pub fn family(&self) -> IpFamily {
        self.service.spec.ip_families[0]
    }

    pub fn vip_subnet(&self) -> &'static str {
        if self.family() == IpFamily::V4 { "nodes-v4" } else { "nodes-v6" }
    }

    pub fn is_ours(&self, id: impl ToString) -> bool {
        !self.foreign.contains(&id.to_string())
    }

    /// The load balancer that the Service names.
    pub fn tree(&mut self) -> Option<&mut LoadBalancerTree> {
        let id = self.get(&ID)?.to_owned();
        self.octavia.trees.iter_mut().find(|tree| tree.load_balancer.id.as_str() == id)
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.get(&ADDRESS).map(of)
    }

    pub fn desired(&self) -> Desired {
        let nodes = Nodes::new(
            &Vec::from_iter(self.nodes.iter().cloned().map(Arc::new)),
            self.unreadable_nodes.clone(),
        );
        let mut desired =
            build(&Arc::new(self.service.clone()), &self.settings, &nodes, &self.endpoints);
        let read = |name: &str| {
            let pair = self.secrets.get(name).map(|issue| KeyPair {
                fingerprint: format!("{}{issue:010x}", fingerprint_prefix(name)),
                bundle: Arc::new(Vec::new().into()),
            });
            (
                name.to_owned(),
                pair.ok_or_else(|| Reason::CertificateUnavailable.because("it is bad")),
            )
        };
        let spec = &mut desired.spec;
        spec.certificates.key_pairs = spec.secrets().into_iter().map(read).collect();
        spec.names.cluster_id.clone_from(&self.cluster);
        spec.address.asked_is_reserved_by.clone_from(&self.address_holder);
        spec.claim.others =
            other_services::sharing(&self.service, &self.settings.cluster_name, &self.others);
        desired
    }

    fn is_work(&self) -> bool {
        self.service.wants_load_balancer() || self.service.has_finalizer
    }

    fn observe_and_plan(&self) -> (Plan, Observed) {
        let (desired, mut world) = (self.desired(), self.clone());
        let mut run = Run::new(&mut world);
        let planned = reconcile::observe_and_plan(&mut run, &desired, self.feedback.clone());
        planned.now_or_never().unwrap().unwrap()
    }

    pub fn plan(&self) -> Plan {
        if self.is_work() { self.observe_and_plan().0 } else { Plan::default() }
    }

    pub fn planned(&self) -> Vec<Action> {
        self.plan().steps.into_iter().map(|step| step.action).collect()
    }

    /// Runs passes until nothing is left to do, and returns the actions that were taken.
    pub fn converge(&mut self) -> Vec<Action> {
        self.run(usize::MAX)
    }

    /// The same, but the controller dies after this many writes.
    pub fn run(&mut self, writes: usize) -> Vec<Action> {
        Run { writes, ..Run::new(self) }.finish().taken
    }

    /// As `converge`, in a cloud that answers some actions with a failure.
    pub fn converge_despite(
        &mut self,
        kind: FailureKind,
        fails: impl Fn(&Action) -> bool,
    ) -> Vec<Action> {
        Run::new(self).failing(&|action| fails(action).then_some(kind)).finish().taken
    }

    /// As `converge`, but returns only what `plan` says would interrupt traffic.
    pub fn converge_and_list_interruptions(&mut self) -> Vec<Action> {
        Run::new(self).finish().interruptions
    }
}

pub fn is_ovn(tree: &LoadBalancerTree) -> bool {
    tree.load_balancer.provider == "ovn"
}

/// One life of the controller.
pub struct Run<'w> {
    world: &'w mut World,
    /// How many it makes before it dies.
    writes: usize,
    failure: &'w dyn Fn(&Action) -> Option<FailureKind>,
    observed: Option<Observed>,
    pub taken: Vec<Action>,
    pub interruptions: Vec<Action>,
    /// What it has learned that the cloud refuses.
    pub refusals: Refusals,
}

impl<'w> Run<'w> {
    pub fn new(world: &'w mut World) -> Self {
        let (taken, interruptions, refusals) = Default::default();
        Self {
            world,
            writes: usize::MAX,
            failure: &|_| None,
            observed: None,
            taken,
            interruptions,
            refusals,
        }
    }

    pub fn failing(self, failure: &'w dyn Fn(&Action) -> Option<FailureKind>) -> Self {
        Self { failure, ..self }
    }

    pub fn pass(&mut self, history: &mut History) -> Outcome {
        self.world.service.has_finalizer |= self.world.service.wants_load_balancer();
        let desired = self.world.desired();
        let outcome = reconcile::pass(self, &desired, history).now_or_never().unwrap().unwrap();
        if std::env::var_os("PLANNER_SEED").is_some() {
            let steps = Vec::from_iter(outcome.plan.steps.iter().map(|it| it.action.to_string()));
            println!("{:?}\n{:?}", desired.service.meta.annotations, desired.service.spec);
            println!("{steps:?}\n{:?}\n{:?}\n", outcome.findings(), outcome.applied);
        }
        self.refusals = history.feedback().refusals;
        let Some(Observed { resources: cloud, .. }) = &self.observed else { return outcome };
        let interrupts = |step: &&_| {
            ChangeSummary::of(step, cloud).is_some_and(|it| it.impact.interrupts_traffic())
        };
        self.interruptions.extend(outcome.done().filter(interrupts).map(|it| it.action.clone()));
        outcome
    }

    pub fn finish(mut self) -> Self {
        let mut history = History::with_refusals(self.world.feedback.refusals.clone());
        let mut was_settled = false;
        for _ in 0..MAX_PASSES {
            if !self.world.is_work() {
                return self;
            }
            let outcome = self.pass(&mut history);
            let again = outcome.done().find(|step| was_settled && step.action.is_in_cloud());
            assert_eq!(again, None, "a plan ran to its end, and the next one has more to do");
            assert!(
                outcome.findings().iter().all(|it| it.reason != Reason::WriteIgnored),
                "{outcome:#?}"
            );
            let progress = &outcome.applied.progress;
            if self.writes == 0 {
                return self;
            }
            was_settled = *progress == Progress::Settled && outcome.failure().is_none();
            history.skip_create_delay();
            if *progress == Progress::Again {
                continue;
            }
            if self.world.waits().next().is_some() {
                self.world.finish_pending_work();
                was_settled = false;
            } else if outcome.applied.done.is_empty() {
                assert_eq!(outcome.plan.wait, None, "waiting for what will never happen");
                return self;
            }
        }
        panic!("the plans don't converge; they end with {:#?}", self.taken.rchunks(4).next());
    }

    fn may_write(&mut self) -> bool {
        self.writes.checked_sub(1).inspect(|left| self.writes = *left).is_some()
    }
}

impl Environment for Run<'_> {
    type Resources = Model;
    type ReferencedResources = World;

    fn resources(&self) -> &Model {
        self.world
    }

    fn referenced(&self) -> &World {
        self.world
    }

    fn add_rollout_state(&self, feedback: Feedback) -> Feedback {
        let Feedback { default_monitor, replacement, .. } = self.world.feedback.clone();
        Feedback { default_monitor, replacement, ..feedback }
    }

    async fn update_rollouts(&mut self, _: &Plan, _: &mut Feedback) -> Result<bool, Failure> {
        Ok(false)
    }

    async fn before_apply(&mut self, _: &Plan, observed: Option<Observed>) -> Result<(), Failure> {
        self.observed = observed.or(self.observed.take());
        Ok(())
    }
}

impl Executor for Run<'_> {
    async fn execute(&mut self, action: &Action) -> Result<ActionResult, Failure> {
        const DEAD: Result<ActionResult, Failure> = Ok(ActionResult::NotYet(Progress::Settled));
        if let Some(kind) = (self.failure)(action) {
            return Err(Failure { kind, message: "no".into(), cause: None });
        }
        let before = self.world.clone();
        let taken = match action {
            Action::Service(change) => {
                for write in writes(change, &before.service, &before.desired().style) {
                    if !self.may_write() {
                        return DEAD;
                    }
                    write.apply_to(&mut self.world.service);
                }
                ActionResult::Done
            }
            _ if self.may_write() => self.world.model.execute(action),
            _ => return DEAD,
        };
        validity::check_step(&before, action, self.world);
        invariants::check_step(&before, action, self.world);
        reachability::check_step(&before, action, self.world);
        self.taken.push(action.clone());
        Ok(taken)
    }
}
