use std::{env, fs, num::NonZeroUsize};

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    cluster::Object,
    fixtures::{self, node, seeded, taint},
    service::annotations::{REFERENCE, Unreadable},
};

/// For every annotation, a value other than its default, and one that it doesn't take.
const EXAMPLES: &[(&str, &str, &str)] = &[
    (a::INTERNAL.key, " True ", "ture"),
    (a::SOURCE_RANGES.key, "192.0.2.7/24, 2001:db8::/32 192.0.2.0/24", ","),
    (a::IGNORE_SOURCE_RANGES.key, "yes", ""),
    (a::CLASS.key, "dmz", "DMZ"),
    (a::SUBNET.key, "own-subnet", "a/b"),
    (a::NETWORK.key, "own-network", "a b"),
    (a::PORT.key, "own-port", ".."),
    (a::MEMBER_SUBNET.key, "own-members", "a?b"),
    (a::FLOATING_NETWORK.key, "own-public", "a,b"),
    (a::FLOATING_SUBNET.key, "own-floating", "*"),
    (a::FLOATING_SUBNET_PATTERN.key, "public-*", "~("),
    (a::FLOATING_SUBNET_TAGS.key, "!&a,b", "!"),
    (a::KEEP_FLOATING_IP.key, "1", "please"),
    (a::HOSTNAME.key, "Front.Example.", "192.0.2.1"),
    (a::CONNECTION_LIMIT.key, "100", "-2"),
    (a::TIMEOUT_CLIENT_DATA.key, "1", "1s"),
    (a::TIMEOUT_MEMBER_CONNECT.key, "2", "-1"),
    (a::TIMEOUT_MEMBER_DATA.key, "3", "2073600001"),
    (a::TIMEOUT_TCP_INSPECT.key, "4", "0.5"),
    (a::METHOD.key, "least_connections", "RANDOM"),
    (a::PROXY_PROTOCOL.key, "V2", "v3"),
    (a::FORWARDED_FOR.key, "on", "client"),
    (a::TLS_CERTIFICATE.key, "https://barbican.example/v1/secrets/s", "my-certificate"),
    (a::MONITOR.key, "false", "http"),
    (a::MONITOR_DELAY.key, "6", "5s"),
    (a::MONITOR_TIMEOUT.key, "7", "3s"),
    (a::MONITOR_RETRIES.key, "8", "0"),
    (a::MONITOR_RETRIES_DOWN.key, "9", "11"),
    (a::FLAVOR.key, "large", "very large"),
    (a::ZONE.key, "north", TOO_LONG),
    (a::NODE_SELECTOR.key, "edge", "env!=prod"),
    (a::LOAD_BALANCER_TAGS.key, "a, b", "kube_service_x"),
    (a::LISTENER_TAGS.key, "c", "KUBE_owner_uid_x"),
    (a::POOL_TAGS.key, "d", TOO_LONG),
    (a::PAUSED.key, "true", "briefly"),
    (a::RECREATE_ON_ERROR.key, "true", "once"),
    (a::ADOPT.key, "true", "lb-1"),
    (a::ID.key, "lb-1", "lb/1"),
    (a::ADDRESS.key, "192.0.2.1", "front.example"),
    (a::RECORD.key, r#"{"id":"lb-1","owner":true}"#, "{"),
];

const TOO_LONG: &str = match str::from_utf8(&[b'x'; 256]) {
    Ok(text) => text,
    Err(_) => unreachable!(),
};

fn service(annotations: &[(&str, &str)]) -> Service {
    let annotations: BTreeMap<_, _> = annotations.iter().copied().collect();
    let wire = json!({
        "metadata": {"namespace": "web", "name": "front", "uid": "1", "annotations": annotations},
        "spec": {"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30080}]},
    });
    Service::from_wire(fixtures::parse(wire)).unwrap()
}

fn placement(prefix: &str) -> Placement {
    Placement {
        network: None,
        subnet: format!("{prefix}-subnet").parse().ok(),
        member_subnet: format!("{prefix}-members").parse().ok(),
        floating_network: format!("{prefix}-public").parse().ok(),
        floating_subnet: format!("{prefix}-floating").parse().ok(),
        ..Placement::default()
    }
}

fn settings() -> ServiceSettings {
    ServiceSettings {
        cluster_name: "prod".into(),
        concurrency: NonZeroUsize::MIN,
        accept_new: true,
        load_balancer: LoadBalancerSettings {
            placement: placement("conf"),
            classes: [("dmz".into(), placement("class")), ("bare".into(), Placement::default())]
                .into(),
            create_monitor: true,
            ..LoadBalancerSettings::default()
        },
    }
}

fn read_with(settings: &ServiceSettings, annotations: &[(&str, &str)]) -> Desired {
    read(&Arc::new(service(annotations)), settings, vec![Arc::new(node("worker"))])
}

fn desired(annotations: &[(&str, &str)]) -> Desired {
    read_with(&settings(), annotations)
}

/// Each setting that was read, as a line.
fn lines(desired: &Desired) -> Vec<String> {
    macro_rules! fields {
        ($($($field:ident).+),*) => {
            vec![$(format!("{} = {:?}", stringify!($($field).+), desired.$($field).+)),*]
        };
    }
    let mut lines = fields! {
        claim.id, claim.address, claim.record, claim.adopt, paused, recreate_on_error, internal,
        keep_floating_ip, hostname, vip, floating, flavor, zone, tags, source_ranges,
        ignore_source_ranges, protocols, connection_limit, timeouts, listener_tags, method,
        monitor, pool_tags, member_subnet, selector
    };
    lines.push(format!("{} nodes", desired.nodes.len()));
    lines.extend(desired.findings.iter().map(|it| format!("{:?}: {it}", it.reason)));
    lines
}

/// What each annotation changes.
fn effects<'t>(annotations: impl Iterator<Item = (&'t str, &'t str)>) -> String {
    let defaults = lines(&desired(&[]));
    let effect = |(key, text)| {
        let mut changed = lines(&desired(&[(key, text)]));
        changed.retain(|line| !defaults.contains(line));
        let changed: String = changed.iter().map(|line| format!("  {line}\n")).collect();
        format!("{key}: {}\n{changed}", quoted(text))
    };
    annotations.map(effect).collect()
}

#[test]
fn a_service_without_annotations_gets_the_defaults() {
    insta::assert_snapshot!(lines(&desired(&[])).join("\n"));
}

#[test]
fn every_annotation_has_its_effect() {
    assert!(EXAMPLES.iter().map(|example| example.0).eq(REFERENCE.iter().map(|row| row.key)));
    insta::assert_snapshot!(effects(EXAMPLES.iter().map(|&(key, valid, _)| (key, valid))));
}

#[test]
fn an_unreadable_annotation_names_itself_and_what_it_takes() {
    insta::assert_snapshot!(effects(EXAMPLES.iter().map(|&(key, _, invalid)| (key, invalid))));
}

#[test]
fn all_mistakes_are_reported_together() {
    let all: Vec<_> = EXAMPLES.iter().map(|&(key, _, invalid)| (key, invalid)).collect();
    // The address and the record are ours, and are written again without a word.
    assert_eq!(desired(&all).findings.len(), EXAMPLES.len() - 2);
}

#[test]
fn an_unknown_annotation_gets_the_nearest_name() {
    for (name, nearest) in [
        ("floating-netwrok-id", a::FLOATING_NETWORK.key),
        ("keep-floating-ip", a::KEEP_FLOATING_IP.key),
        ("internal-load-balancer", a::INTERNAL.key),
    ] {
        let findings = desired(&[(&format!("loadbalancer.openstack.org/{name}"), "x")]).findings;
        assert_eq!(findings[0].reason, Reason::UnknownAnnotation);
        assert!(findings[0].message.ends_with(nearest), "{}", findings[0]);
    }
}

#[test]
fn a_class_beats_annotations_which_beat_cloud_conf() {
    let own = [
        (a::SUBNET.key, "own-subnet"),
        (a::FLOATING_NETWORK.key, "own-public"),
        (a::FLOATING_SUBNET.key, "own-floating"),
    ];
    let (dmz, bare) = ((a::CLASS.key, "dmz"), (a::CLASS.key, "bare"));
    let (internal, members) = ((a::INTERNAL.key, "true"), (a::MEMBER_SUBNET.key, "own-members"));
    for (own, more, [vip, floating, member]) in [
        (&[][..], &[][..], ["conf", "conf", "conf"]),
        (&[], &[bare], ["conf", "conf", "conf"]),
        (&[], &[dmz, internal], ["class", "class", "class"]),
        (&own, &[members], ["own", "own", "own"]),
        (&own, &[bare], ["own", "own", "conf"]),
        (&own, &[dmz], ["class", "class", "class"]),
        (&own, &[dmz, internal, members], ["own", "class", "own"]),
    ] {
        let desired = desired(&[own, more].concat());
        let floating = placement(floating);
        let expected = FloatingRequest {
            network: floating.floating_network,
            subnets: floating.floating_subnet.map(SubnetChoice::Exactly),
        };
        assert_eq!(desired.vip.unwrap().subnet, placement(vip).subnet, "{more:?}");
        assert_eq!(desired.floating, Ok(expected), "{more:?}");
        assert_eq!(desired.member_subnet, Ok(placement(member).member_subnet), "{more:?}");
    }
}

#[test]
fn an_empty_annotation_overrides_cloud_conf() {
    let mut settings = settings();
    let conf = &mut settings.load_balancer;
    conf.flavor = "large".parse().ok();
    conf.availability_zone = Some("north".into());
    conf.node_selector = "edge".parse().unwrap();
    conf.default_tls_container_ref = Some("https://barbican.example/v1/secrets/s".into());
    let from_conf = |annotations: &[_]| {
        let it = read_with(&settings, annotations);
        let has_tls = it.protocols.unwrap().certificate.is_some();
        [it.flavor.is_some(), it.zone.is_some(), it.nodes.is_empty(), has_tls]
    };
    let keys = [a::FLAVOR.key, a::ZONE.key, a::NODE_SELECTOR.key, a::TLS_CERTIFICATE.key];
    assert_eq!(from_conf(&[]), [true; 4]);
    assert_eq!(from_conf(&keys.map(|key| (key, ""))), [false; 4]);
}

#[test]
fn internal_lb_overrules_the_annotation() {
    let mut settings = settings();
    settings.load_balancer.force_internal = true;
    let desired = read_with(&settings, &[(a::INTERNAL.key, "false")]);
    assert_eq!((desired.internal, desired.findings[0].reason), (Ok(true), Reason::ForcedInternal));
}

#[test]
fn the_specs_source_ranges_beat_the_annotation() {
    let ranges = |listed: &str| {
        let mut service = service(&[(a::SOURCE_RANGES.key, "0.0.0.0/0")]);
        service.spec.load_balancer_source_ranges = vec![listed.into()];
        read(&Arc::new(service), &settings(), Vec::new()).source_ranges
    };
    assert_eq!(ranges(" 192.0.2.9/24"), Ok(vec!["192.0.2.0/24".parse().unwrap()]));
    assert_eq!(ranges(""), Err(Unreadable));
}

#[test]
fn proxy_protocol_and_forwarded_for_exclude_each_other() {
    let both = [(a::PROXY_PROTOCOL.key, "true"), (a::FORWARDED_FOR.key, "true")];
    assert_eq!(desired(&both).protocols, Err(Unreadable));
}

#[test]
fn a_local_policy_without_a_monitor_and_a_port_without_a_node_port_are_reported() {
    let mut service = service(&[(a::MONITOR.key, "false")]);
    service.spec.external_traffic_policy = TrafficPolicy::Local;
    service.spec.ports[0].node_port = None;
    let findings = read(&Arc::new(service), &settings(), Vec::new()).findings;
    let reasons: Vec<_> = findings.iter().map(|finding| finding.reason).collect();
    assert_eq!(reasons, [Reason::MonitorMissing, Reason::NoNodePort]);
}

#[test]
fn nodes_that_are_leaving_or_excluded_are_no_members() {
    let is_member = |change: &dyn Fn(&mut Node)| {
        let mut node = node("worker");
        change(&mut node);
        may_be_member(&node)
    };
    let labelled = |value: &str| is_member(&|node| node.labels.set(EXCLUDE_LABEL, value));
    assert!(is_member(&|node| node.taints.push(taint("node.kubernetes.io/not-ready"))));
    assert!(!is_member(&|node| node.taints.push(taint(SCALE_DOWN_TAINT))));
    assert!(!is_member(&|node| node.meta.deleting = true));
    assert_eq!(["", "true", "False"].map(labelled), [false, false, true]);
}

#[test]
fn the_reference_page_lists_every_annotation() {
    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/annotations.md");
    const HEADER: &str = "| Annotation | Takes | Default | Effect |\n|---|---|---|---|\n";
    let rows = REFERENCE.iter().map(|row| {
        let name = row.key.trim_start_matches("loadbalancer.openstack.org/");
        format!("| `{name}` | {} | {} | {} |\n", (row.takes)(), row.default, row.help)
    });
    let page = fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(HEADER).unwrap();
    let expected = format!("{introduction}{HEADER}{}", rows.collect::<String>());
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(PAGE, expected).unwrap();
    } else {
        assert_eq!(page, expected, "run the test with INSTA_UPDATE=always to rewrite the table");
    }
}

fn any_text() -> impl Strategy<Value = String> {
    let pieces = EXAMPLES.iter().flat_map(|&(_, valid, invalid)| [valid, invalid]);
    let piece = prop_oneof![
        prop::sample::select(pieces.collect::<Vec<_>>()).prop_map(str::to_owned),
        "[-+~!&*?,=./:({\\\\ \n0-9aé]{0,12}",
        prop::collection::vec(any::<char>(), 0..100).prop_map(String::from_iter),
    ];
    prop::collection::vec(piece, 0..3).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_causes_a_panic_or_an_unreported_unreadable_setting(
        index in 0..REFERENCE.len(),
        text in any_text(),
    ) {
        let unknown = format!("loadbalancer.openstack.org/{}", &text[..text.floor_char_boundary(8)]);
        let mut service = service(&[(REFERENCE[index].key, &text), (&unknown, "")]);
        let desired = read(&Arc::new(service.clone()), &settings(), Vec::new());
        let is_unreadable = lines(&desired).iter().any(|line| line.ends_with("Err(Unreadable)"));
        prop_assert!(!is_unreadable || desired.findings.iter().any(|it| it.reason.is_problem()));

        service.spec.load_balancer_ip.clone_from(&text);
        service.spec.load_balancer_source_ranges = vec![text];
        prop_assert!(validate(service, &settings()).iter().all(|message| message.len() < 2048));
    }
}
