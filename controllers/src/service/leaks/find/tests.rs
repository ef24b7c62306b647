use serde_json::{Value, json};

use super::*;
use crate::{
    cluster::{AnyService, Node, Object},
    fixtures::parse,
    service::{
        leaks::{labels::condemned_group, leak::Kind},
        names::{Child, Names, cluster_tag},
    },
};
use Verdict::{Kept, Proven, Unproven};
use openstack_client::key_manager::StoredSecret;

const US: &str = "00000000-0000-4000-8000-00000000000a";
const TWIN: &str = "00000000-0000-4000-8000-00000000000b";
const WEB: &str = "00000000-0000-4000-8000-000000000001";
const OTHER: &str = "00000000-0000-4000-8000-000000000002";
const ADDRESS: &str = "203.0.113.7";
const ALL: [&str; 4] = ["lb", "ip", "group", "secret"];

struct Case {
    scope: Scope,
    stock: Stock,
    users: Users,
}

/// The controller's own names, so that a change to them fails here.
fn names(cluster: &str, name: &str, uid: &str) -> Names {
    let metadata = json!({"namespace": "shop", "name": name, "uid": uid});
    let wire = parse(json!({"metadata": metadata, "spec": {"type": "LoadBalancer"}}));
    Names::new(cluster, &Object::from_wire(wire).unwrap())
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
        let mut stock = Stock::default();
        stock.load_balancers.push(parse(json!({
            "id": "lb", "project_id": "p", "provisioning_status": "ACTIVE",
            "name": web.service, "description": web.description(),
            "tags": [web.service, web.owner_tag(), cluster_tag(&US.into())],
            "vip_address": "10.0.0.100", "vip_port_id": "vip",
            "listeners": [{"id": "listener"}], "pools": [{"id": "pool"}],
        })));
        stock.listeners.push(parse(json!({
            "id": "listener", "provisioning_status": "ACTIVE", "loadbalancers": [{"id": "lb"}],
            "name": Child::Listener.name(0, &web.service), "protocol": "TCP", "protocol_port": 80,
            "sni_container_refs": ["https://internal/v1/secrets/secret"],
        })));
        let member = parse(json!({
            "id": "member", "provisioning_status": "ACTIVE",
            "address": "10.0.0.1", "protocol_port": 30080, "subnet_id": "nodes",
        }));
        stock.members.insert("lb".parse().unwrap(), vec![member]);
        stock.floating_ips.push(parse(json!({
            "id": "ip", "floating_ip_address": ADDRESS, "floating_network_id": "public",
            "port_id": "vip", "description": web.floating_ip_description(),
        })));
        let group =
            json!({"id": "group", "name": web.group(), "description": web.group_description()});
        stock.groups.push(parse(group));
        stock.secrets.push(StoredSecret {
            id: "secret".parse().unwrap(),
            name: web.certificate("0123456789abcdef", Some(&US.into())),
            url: "https://public/v1/secrets/secret".into(),
        });
        stock.ports.push(parse(port(OTHER, "nodes", "10.0.0.1", &["group"])));
        let spec = json!({"providerID": format!("openstack:///{OTHER}")});
        stock.nodes.add(&Node::from_wire(parse(json!({"metadata": {}, "spec": spec}))).unwrap());
        let scope = Scope {
            name: "prod".into(),
            id: Some(US.into()),
            is_destroyed: false,
            cascade_delete: true,
            release_floating_ips: true,
        };
        Self { scope, stock, users: Users::default() }
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn root(&mut self) -> &mut LoadBalancer {
        &mut self.stock.load_balancers[0]
    }

    fn tagged(self, tags: impl IntoIterator<Item = String>) -> Self {
        self.with(|it| it.root().tags.extend(tags))
    }

    /// Adds a Service, whose fields are those of shop/other but for `fields`.
    fn living(mut self, fields: &[(&str, &str, Value)]) -> Self {
        let mut service = json!({
            "metadata": {"namespace": "shop", "name": "other", "uid": OTHER},
            "spec": {"type": "LoadBalancer", "loadBalancerClass": "example.com/other"},
        });
        fields.iter().for_each(|(part, key, value)| service[part][key] = value.clone());
        self.users.add(&AnyService::from_wire(parse(service)).unwrap());
        self
    }

    fn find(&self) -> Vec<Leak> {
        let leaks = Finder { scope: &self.scope, stock: &self.stock, users: &self.users }.find();
        assert!(leaks.iter().all(|leak| leak.verdict != Unproven || leak.next.is_none()));
        leaks
    }

    fn having(&self, verdict: Verdict) -> Vec<String> {
        self.find().into_iter().filter(|leak| leak.verdict == verdict).map(|leak| leak.id).collect()
    }

    fn next(&self, id: &str) -> Option<Next> {
        self.find().into_iter().find(|leak| leak.id == id).unwrap().next
    }

    fn lose_the_load_balancer(&mut self) {
        (self.stock.load_balancers, self.stock.listeners) = (Vec::new(), Vec::new());
        self.stock.floating_ips.iter_mut().for_each(|ip| ip.port = None);
    }
}

fn annotated(name: &str, value: &str) -> (&'static str, &'static str, Value) {
    ("metadata", "annotations", json!({format!("loadbalancer.openstack.org/{name}"): value}))
}

#[test]
fn the_proof_goes_last_and_the_certificate_after_its_listener() {
    let mut case = Case::new().living(&[]);
    assert_eq!(case.having(Proven), ALL);
    assert!(matches!(case.next("ip"), Some(Next::Take(Step::ReleaseAddress(_)))));
    assert!(
        matches!(case.next("group"), Some(Next::Take(Step::DeleteGroup(_, on))) if on.len() == 1)
    );
    assert_eq!(case.next("lb"), Some(Next::After(Kind::FloatingIp)));
    case.stock.floating_ips.clear();
    assert_eq!(case.next("lb"), Some(Next::After(Kind::SecurityGroup)));
    case.stock.groups.clear();
    assert!(matches!(case.next("lb"), Some(Next::Take(Step::DeleteLoadBalancer { .. }))));
    assert_eq!(case.next("secret"), Some(Next::After(Kind::LoadBalancer)));
    case.scope.cascade_delete = false;
    assert!(matches!(case.next("lb"), Some(Next::Take(Step::DeletePool(_)))));
    case.lose_the_load_balancer();
    assert!(matches!(case.next("secret"), Some(Next::Take(Step::DeleteSecret(_)))));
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
        Case::new().living(&[]).tagged([guest.service.clone()]),
        Case::new().living(&[]).with(|it| it.stock.listeners[0].tags.push(guest.service.clone())),
    ];
    for (index, case) in cases.iter().enumerate() {
        let listed: Vec<_> = case.find().into_iter().map(|leak| leak.id).collect();
        assert_eq!(listed, ["group"], "case {index}");
    }
}

#[test]
fn a_name_that_was_cut_still_finds_its_service() {
    let cluster = "c".repeat(238);
    let case = Case::new().with(|it| it.root().name = names(&cluster, "other", OTHER).service);
    let case = case.with(|it| it.scope.name = cluster).living(&[]);
    assert!(case.find().iter().all(|leak| leak.kind != Kind::LoadBalancer));
}

#[test]
fn names_alone_prove_nothing() {
    let unmarked = Case::new().with(|it| it.root().tags.truncate(2));
    assert_eq!(unmarked.having(Unproven), ["lb", "ip", "group"]);
    assert!(unmarked.having(Proven).is_empty());

    let mut nameless = Case::new().with(|it| it.scope.id = None);
    assert_eq!(nameless.having(Unproven), ["lb", "ip", "group"]);
    nameless.lose_the_load_balancer();
    assert_eq!(nameless.having(Unproven), ["ip", "group", "secret"]);
}

#[test]
fn what_is_marked_as_a_twins_is_not_listed() {
    assert_eq!(Case::new().with(|it| it.scope.id = Some(TWIN.into())).find(), []);
}

#[test]
fn any_sign_of_another_user_withholds_the_proof() {
    let cases = [
        Case::new().tagged([cluster_tag(&TWIN.into())]),
        Case::new().tagged([names("staging", "other", OTHER).service]),
        Case::new().with(|it| it.root().name = "mine now".into()),
        Case::new().with(|it| it.stock.listeners[0].name = "by hand".into()),
        Case::new().with(|it| it.stock.ports[0].device_id = "stranger".into()),
        Case::new().with(|it| it.stock.ports[0] = parse(port("routed", "far", "10.0.0.1", &[]))),
        Case::new().with(|it| it.stock.members.clear()),
        Case::new().with(|it| {
            it.stock.ports.push(parse(port("far", "far", "10.9.0.1", &[])));
            it.stock.floating_ips.push(parse(json!({
                "id": "members", "floating_ip_address": "203.0.113.8", "floating_network_id": "public",
                "port_id": "port-far",
            })));
            let mut members = it.stock.members.values_mut().flatten();
            members.next().unwrap().address = "203.0.113.8".parse().unwrap();
        }),
    ];
    for (index, case) in cases.iter().enumerate() {
        assert_eq!(case.having(Unproven), ["lb", "ip", "group"], "case {index}");
        assert!(case.having(Proven).is_empty(), "case {index}");
    }
    let elsewhere = parse(port("namesake", "far", "10.0.0.1", &[]));
    assert_eq!(Case::new().with(|it| it.stock.ports.push(elsewhere)).having(Proven), ALL);
}

#[test]
fn an_address_that_is_kept_supplied_or_asked_for_outlives_its_load_balancer() {
    let kept = Case::new().tagged([names("prod", "web", WEB).keep_tag()]);
    let asked = Case::new().living(&[("spec", "loadBalancerIP", json!(ADDRESS))]);
    for case in [kept, asked] {
        assert_eq!(case.having(Kept), ["ip"]);
        assert!(matches!(case.next("ip"), Some(Next::Take(Step::KeepAddress(_)))));
        assert_eq!(case.next("lb"), Some(Next::After(Kind::FloatingIp)));
    }
    for description in ["", &names("prod", "other", OTHER).floating_ip_description()] {
        let case = Case::new().with(|it| it.stock.floating_ips[0].description = description.into());
        assert_eq!((case.having(Kept), case.next("ip")), (vec!["ip".to_owned()], None));
    }
}

#[test]
fn an_address_is_only_detached_unless_its_release_is_asked_for() {
    let case = Case::new().with(|it| it.scope.release_floating_ips = false);
    assert_eq!(case.having(Kept), ["ip"]);
    assert!(matches!(case.next("ip"), Some(Next::Take(Step::KeepAddress(_)))));
    assert_eq!(case.next("lb"), Some(Next::After(Kind::FloatingIp)));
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
    let moved = Case::new().with(|it| it.stock.floating_ips[0].port = "elsewhere".parse().ok());
    assert!(moved.find().iter().all(|leak| leak.id != "ip"));
    let loose = Case::new().with(|it| it.stock.floating_ips[0].port = None);
    let loose = loose.with(|it| it.root().vip_port_id = None);
    assert_eq!(loose.having(Unproven), ["ip"]);
    assert!(
        loose.living(&[("spec", "loadBalancerIP", json!(ADDRESS))]).having(Unproven).is_empty()
    );
}

#[test]
fn a_group_that_only_our_nodes_prove_is_marked_before_it_leaves_them() {
    let mut case = Case::new().with(Case::lose_the_load_balancer);
    assert!(matches!(case.next("group"), Some(Next::Take(Step::DescribeGroup(..)))));
    case.stock.ports.clear();
    assert_eq!(case.next("group"), None);
    case.stock.groups[0].description = condemned_group(&US.into());
    assert!(matches!(case.next("group"), Some(Next::Take(Step::DeleteGroup(..)))));
    case.stock.ports.push(parse(port("stranger", "nodes", "10.0.0.9", &["group"])));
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
    let case =
        Case::new().with(|it| it.root().provisioning_status = ProvisioningStatus::PendingUpdate);
    assert!(case.find().iter().all(|leak| !matches!(leak.next, Some(Next::Take(_)))));
}

#[test]
fn a_destroyed_clusters_load_balancer_is_saved_by_a_restored_service_but_not_by_a_namesake() {
    let destroyed = || Case::new().with(|it| it.scope.is_destroyed = true);
    assert_eq!(destroyed().living(&[("metadata", "name", json!("web"))]).having(Proven), ALL);
    assert!(destroyed().living(&[annotated("load-balancer-id", "lb")]).having(Proven).is_empty());
}
