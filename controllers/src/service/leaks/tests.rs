use kube_support::Object;
use load_balancer::{
    leaks::{
        CleanupScope, Finder, Leak, LeakKind, Next, Project, ResourcesInUse, SweepStep,
        Verdict::{self, Kept, Proven, Unproven},
        find,
    },
    naming::{Names, Part, group_description_for_cleanup},
    resources::{LoadBalancerTree, PoolTree},
    spec::Server,
    step::{Action, Change},
};
use openstack_client::{
    key_manager::StoredSecret,
    load_balancer::{LoadBalancer, ProvisioningStatus},
};
use serde_json::{Value, json};

use super::services::add_user;
use crate::{cluster::AnyService, fixtures::parse};

const US: &str = "00000000-0000-4000-8000-00000000000a";
const THEM: &str = "00000000-0000-4000-8000-00000000000b";
const WEB: &str = "00000000-0000-4000-8000-000000000001";
const OTHER: &str = "00000000-0000-4000-8000-000000000002";
const ADDRESS: &str = "203.0.113.7";
const ALL: [&str; 4] = ["lb", "ip", "group", "secret"];

struct Case {
    scope: CleanupScope,
    project: Project,
    in_use: ResourcesInUse,
}

/// The controller's own names, so that a change to them fails here.
fn names(cluster: &str, name: &str, uid: &str) -> Names {
    let mut names = Names::new(cluster, "shop", name, uid);
    names.cluster_id = Some(US.into());
    names
}

fn cluster_tag(id: &str) -> String {
    format!("kube_cluster_id_{id}")
}

fn port(server: &str, subnet: &str, address: &str, groups: &[&str]) -> Value {
    json!({
        "id": format!("port-{server}"), "network_id": "net", "device_id": server,
        "fixed_ips": [{"subnet_id": subnet, "ip_address": address}], "security_groups": groups,
    })
}

impl Case {
    /// Service shop/web of cluster `prod` has gone, and left one of everything.
    fn new() -> Self {
        let web = names("prod", "web", WEB);
        let mut project = Project::default();
        project.load_balancers.push(parse(json!({
            "id": "lb", "project_id": "p", "provisioning_status": "ACTIVE",
            "name": web.load_balancer, "description": web.description(),
            "tags": [web.load_balancer, web.owner_tag(), cluster_tag(US)],
            "vip_address": "10.0.0.100", "vip_port_id": "vip",
            "listeners": [{"id": "listener"}], "pools": [{"id": "pool"}],
        })));
        project.listeners.push(parse(json!({
            "id": "listener", "provisioning_status": "ACTIVE", "loadbalancers": [{"id": "lb"}],
            "name": Part::Listener.name(0, &web.load_balancer), "protocol": "TCP", "protocol_port": 80,
            "sni_container_refs": ["https://internal/v1/secrets/secret"],
        })));
        let member = parse(json!({
            "id": "member", "provisioning_status": "ACTIVE",
            "address": "10.0.0.1", "protocol_port": 30080, "subnet_id": "nodes",
        }));
        let pool = parse(
            json!({"id": "pool", "provisioning_status": "ACTIVE", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}),
        );
        let (load_balancer, listeners) =
            (project.load_balancers[0].clone(), project.listeners.clone());
        let pools = vec![PoolTree { pool, members: vec![member], monitor: None }];
        project
            .trees
            .insert(load_balancer.id.clone(), LoadBalancerTree { load_balancer, listeners, pools });
        project.floating_ips.push(parse(json!({
            "id": "ip", "floating_ip_address": ADDRESS, "floating_network_id": "public",
            "port_id": "vip", "description": web.floating_ip_description(),
        })));
        let group =
            json!({"id": "group", "name": web.group(), "description": web.group_description()});
        project.groups.push(parse(group));
        project.secrets.push(StoredSecret {
            id: "secret".parse().unwrap(),
            name: web.certificate("0123456789abcdef"),
            url: "https://public/v1/secrets/secret".into(),
        });
        project.ports.push(parse(port(OTHER, "nodes", "10.0.0.1", &["group"])));
        let (internal_addresses, external_addresses) = (Vec::new(), Vec::new());
        let (name, id) = ("node".into(), OTHER.parse().ok());
        project.servers.push(Server {
            zone: None,
            is_ready: true,
            name,
            id,
            internal_addresses,
            external_addresses,
        });
        let scope = CleanupScope {
            name: "prod".into(),
            id: Some(US.into()),
            is_destroyed: false,
            cascade_delete: true,
            release_floating_ips: true,
        };
        Self { scope, project, in_use: ResourcesInUse::default() }
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn load_balancer(&mut self) -> &mut LoadBalancer {
        &mut self.project.load_balancers[0]
    }

    fn tagged(self, tags: impl IntoIterator<Item = String>) -> Self {
        self.with(|it| it.load_balancer().tags.extend(tags))
    }

    /// Adds a Service, whose fields are those of shop/other but for `fields`.
    fn living(mut self, fields: &[(&str, &str, Value)]) -> Self {
        let mut service = json!({
            "metadata": {"namespace": "shop", "name": "other", "uid": OTHER},
            "spec": {"type": "LoadBalancer", "loadBalancerClass": "example.com/other"},
        });
        fields.iter().for_each(|(part, key, value)| service[part][key] = value.clone());
        add_user(&mut self.in_use, &AnyService::from_wire(parse(service)).unwrap());
        self
    }

    fn find(&self) -> Vec<Leak> {
        let leaks =
            find(Finder { scope: &self.scope, project: &self.project, in_use: &self.in_use });
        assert!(leaks.iter().all(|leak| leak.verdict != Unproven || leak.next.is_none()));
        leaks
    }

    fn action(&self, id: &str) -> Action {
        match self.next(id) {
            Some(Next::Take(SweepStep::Action(action))) => *action,
            other => panic!("{other:?}"),
        }
    }

    fn having(&self, verdict: Verdict) -> Vec<String> {
        self.find().into_iter().filter(|leak| leak.verdict == verdict).map(|leak| leak.id).collect()
    }

    fn next(&self, id: &str) -> Option<Next> {
        self.find().into_iter().find(|leak| leak.id == id).unwrap().next
    }

    fn lose_the_load_balancer(&mut self) {
        (self.project.load_balancers, self.project.listeners) = (Vec::new(), Vec::new());
        self.project.floating_ips.iter_mut().for_each(|ip| ip.port = None);
    }
}

fn annotated(name: &str, value: &str) -> (&'static str, &'static str, Value) {
    ("metadata", "annotations", json!({format!("loadbalancer.openstack.org/{name}"): value}))
}

#[test]
fn the_proof_goes_last_and_the_certificate_after_its_listener() {
    let mut case = Case::new().living(&[]);
    assert_eq!(case.having(Proven), ALL);
    assert!(matches!(case.action("ip"), Action::ReleaseAddress(_)));
    assert!(
        matches!(case.next("group"), Some(Next::Take(SweepStep::DeleteGroup(_, on))) if on.len() == 1)
    );
    assert_eq!(case.next("lb"), Some(Next::AfterDeleting(LeakKind::FloatingIp)));
    case.project.floating_ips.clear();
    assert_eq!(case.next("lb"), Some(Next::AfterDeleting(LeakKind::SecurityGroup)));
    case.project.groups.clear();
    assert!(matches!(case.action("lb"), Action::Octavia(_, Change::Delete { .. })));
    assert_eq!(case.next("secret"), Some(Next::AfterDeleting(LeakKind::LoadBalancer)));
    case.scope.cascade_delete = false;
    assert!(matches!(case.action("lb"), Action::Octavia(_, Change::DeletePool(..))));
    case.lose_the_load_balancer();
    assert!(matches!(case.action("secret"), Action::DeleteCertificate(_)));
}

#[test]
fn nothing_of_a_living_service_is_listed_whatever_its_type() {
    let fields = [("metadata", "uid", json!(WEB)), ("spec", "type", json!("ClusterIP"))];
    assert_eq!(Case::new().living(&fields).find(), []);
}

#[test]
fn any_tie_to_a_living_service_saves_the_load_balancer_its_address_and_its_certificate() {
    let guest = names("prod", "other", OTHER);
    let ingress = |ip| ("status", "loadBalancer", json!({"ingress": [{"ip": ip}]}));
    let cases = [
        Case::new().living(&[("metadata", "name", json!("web"))]),
        Case::new().living(&[annotated("load-balancer-id", " lb ")]),
        Case::new().living(&[annotated("controller-record", r#"{"id":"lb","owner":false}"#)]),
        Case::new().living(&[annotated("load-balancer-address", ADDRESS)]),
        Case::new().living(&[ingress(ADDRESS)]),
        Case::new().living(&[ingress("10.0.0.100")]),
        Case::new().living(&[("spec", "externalIPs", json!([ADDRESS]))]),
        Case::new().living(&[]).tagged([guest.guest_tag(true)]),
        Case::new().living(&[]).tagged([guest.load_balancer.clone()]),
        Case::new()
            .living(&[])
            .with(|it| it.project.listeners[0].tags.push(guest.load_balancer.clone())),
    ];
    for (index, case) in cases.iter().enumerate() {
        let listed: Vec<_> = case.find().into_iter().map(|leak| leak.id).collect();
        assert_eq!(listed, ["group"], "case {index}");
    }
}

#[test]
fn a_name_that_was_cut_still_finds_its_service() {
    let cluster = "c".repeat(238);
    let case = Case::new()
        .with(|it| it.load_balancer().name = names(&cluster, "other", OTHER).load_balancer);
    let case = case.with(|it| it.scope.name = cluster).living(&[]);
    assert!(case.find().iter().all(|leak| leak.kind != LeakKind::LoadBalancer));
}

#[test]
fn names_alone_prove_nothing() {
    let unmarked = Case::new().with(|it| it.load_balancer().tags.truncate(2));
    assert_eq!(unmarked.having(Unproven), ["lb", "ip", "group"]);
    assert!(unmarked.having(Proven).is_empty());

    let mut nameless = Case::new().with(|it| it.scope.id = None);
    assert_eq!(nameless.having(Unproven), ["lb", "ip", "group"]);
    nameless.lose_the_load_balancer();
    assert_eq!(nameless.having(Unproven), ["ip", "group", "secret"]);
}

#[test]
fn what_is_marked_as_a_twins_is_not_listed() {
    assert_eq!(Case::new().with(|it| it.scope.id = Some(THEM.into())).find(), []);
}

#[test]
fn any_sign_of_another_user_withholds_the_proof() {
    let cases = [
        Case::new().tagged([cluster_tag(THEM)]),
        Case::new().tagged([names("staging", "other", OTHER).load_balancer]),
        Case::new().with(|it| it.load_balancer().name = "mine now".into()),
        Case::new().with(|it| it.project.listeners[0].name = "by hand".into()),
        Case::new().with(|it| it.project.ports[0].device_id = "stranger".into()),
        Case::new().with(|it| it.project.ports[0] = parse(port("routed", "far", "10.0.0.1", &[]))),
        Case::new().with(|it| it.project.trees.clear()),
        Case::new().with(|it| {
            it.project.ports.push(parse(port("far", "far", "10.9.0.1", &[])));
            it.project.floating_ips.push(parse(json!({
                "id": "members", "floating_ip_address": "203.0.113.8", "floating_network_id": "public",
                "port_id": "port-far",
            })));
            let mut members = it.project.trees.values_mut().flat_map(|it| &mut it.pools[0].members);
            members.next().unwrap().address = "203.0.113.8".parse().unwrap();
        }),
    ];
    for (index, case) in cases.iter().enumerate() {
        assert_eq!(case.having(Unproven), ["lb", "ip", "group"], "case {index}");
        assert!(case.having(Proven).is_empty(), "case {index}");
    }
    let elsewhere = parse(port("namesake", "far", "10.0.0.1", &[]));
    assert_eq!(Case::new().with(|it| it.project.ports.push(elsewhere)).having(Proven), ALL);
}

#[test]
fn an_address_that_is_kept_supplied_or_asked_for_outlives_its_load_balancer() {
    let kept = Case::new().tagged([names("prod", "web", WEB).keep_tag()]);
    let asked = Case::new().living(&[("spec", "loadBalancerIP", json!(ADDRESS))]);
    for case in [kept, asked] {
        assert_eq!(case.having(Kept), ["ip"]);
        assert!(matches!(
            case.action("ip"),
            Action::DetachAddress { disown: true, .. } | Action::DisownAddress(_)
        ));
        assert_eq!(case.next("lb"), Some(Next::AfterDeleting(LeakKind::FloatingIp)));
    }
    for description in ["", &names("prod", "other", OTHER).floating_ip_description()] {
        let case =
            Case::new().with(|it| it.project.floating_ips[0].description = description.into());
        assert_eq!((case.having(Kept), case.next("ip")), (vec!["ip".to_owned()], None));
    }
}

#[test]
fn an_address_is_only_detached_unless_its_release_is_asked_for() {
    let case = Case::new().with(|it| it.scope.release_floating_ips = false);
    assert_eq!(case.having(Kept), ["ip"]);
    assert!(matches!(
        case.action("ip"),
        Action::DetachAddress { disown: true, .. } | Action::DisownAddress(_)
    ));
    assert_eq!(case.next("lb"), Some(Next::AfterDeleting(LeakKind::FloatingIp)));
}

#[test]
fn an_address_that_is_reserved_for_a_living_service_is_in_use() {
    let record = json!({"id": "another", "owner": true, "reserved": ADDRESS}).to_string();
    let loose = Case::new().with(Case::lose_the_load_balancer);
    assert_eq!(loose.having(Unproven), ["ip"]);
    let reserved = loose.living(&[annotated("controller-record", &record)]);
    assert!(reserved.find().iter().all(|leak| leak.id != "ip"));
}

#[test]
fn an_address_that_is_not_on_the_load_balancer_is_never_proven() {
    let moved = Case::new().with(|it| it.project.floating_ips[0].port = "elsewhere".parse().ok());
    assert!(moved.find().iter().all(|leak| leak.id != "ip"));
    let loose = Case::new().with(|it| it.project.floating_ips[0].port = None);
    let loose = loose.with(|it| it.load_balancer().vip_port_id = None);
    assert_eq!(loose.having(Unproven), ["ip"]);
    assert!(
        loose.living(&[("spec", "loadBalancerIP", json!(ADDRESS))]).having(Unproven).is_empty()
    );
}

#[test]
fn a_group_that_only_our_nodes_prove_is_marked_before_it_leaves_them() {
    let mut case = Case::new().with(Case::lose_the_load_balancer);
    assert!(matches!(case.next("group"), Some(Next::Take(SweepStep::DescribeGroup(..)))));
    case.project.ports.clear();
    assert_eq!(case.next("group"), None);
    case.project.groups[0].description = group_description_for_cleanup(US);
    assert!(matches!(case.next("group"), Some(Next::Take(SweepStep::DeleteGroup(..)))));
    case.project.ports.push(parse(port("stranger", "nodes", "10.0.0.9", &["group"])));
    assert_eq!(case.next("group"), None);
}

#[test]
fn a_secret_that_a_service_names_is_in_use() {
    let url = "https://public/v1/secrets/secret";
    let case = Case::new().living(&[annotated("default-tls-container-ref.443", url)]);
    assert_eq!(case.having(Proven), ["lb", "ip", "group"]);
}

#[test]
fn nothing_is_done_to_a_busy_load_balancer_or_what_it_proves() {
    let case = Case::new()
        .with(|it| it.load_balancer().provisioning_status = ProvisioningStatus::PendingUpdate);
    assert!(case.find().iter().all(|leak| !matches!(leak.next, Some(Next::Take(_)))));
}

#[test]
fn a_destroyed_clusters_load_balancer_is_saved_by_a_restored_service_but_not_by_a_namesake() {
    let destroyed = || Case::new().with(|it| it.scope.is_destroyed = true);
    assert_eq!(destroyed().living(&[("metadata", "name", json!("web"))]).having(Proven), ALL);
    assert!(destroyed().living(&[annotated("load-balancer-id", "lb")]).having(Proven).is_empty());
}
