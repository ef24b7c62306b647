use std::{collections::BTreeMap, env, fs, num::NonZeroUsize, sync::Arc};

use kube_support::{Key, Object};
use load_balancer::{
    finding::Reason,
    record::HeldSetting,
    spec::{
        FloatingIpSpec, ListenerSpec, LoadBalancerSpec, SubnetChoice, Tls, Unreadable, Visibility,
    },
};
use openstack_client::network::IpFamily;
use proptest::prelude::*;
use serde_json::json;

use super::{build, validate};
use crate::{
    cluster::{AddressType, Node, NodeAddress, Service, TrafficPolicy},
    fixtures::{self, node, seeded},
    service::{
        annotations::{self as a, ANNOTATIONS},
        backends::{self, Nodes, PodLocations},
        desired::Desired,
        settings::{LoadBalancerSettings, Placement, ServiceSettings},
    },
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
    (a::INGRESS_HOSTNAME.key, "true", "nip.io"),
    (a::CONNECTION_LIMIT.key, "100", "-2"),
    (a::TIMEOUT_CLIENT_DATA.key, "1", "1s"),
    (a::TIMEOUT_MEMBER_CONNECT.key, "2", "-1"),
    (a::TIMEOUT_MEMBER_DATA.key, "3", "2073600001"),
    (a::TIMEOUT_TCP_INSPECT.key, "4", "0.5"),
    (a::METHOD.key, "least_connections", "RANDOM"),
    (a::PROXY_PROTOCOL.key, "V2", "v3"),
    (a::FORWARDED_FOR.key, "on", "client"),
    (a::FORWARDED_PORT.key, "true", "443"),
    (a::FORWARDED_PROTO.key, "false", "https"),
    (a::TLS_SECRET.key, "front, shop.example, front", "other/front"),
    (a::TLS_CERTIFICATE.key, "https://barbican.example/v1/secrets/s", "my-certificate"),
    (a::MONITOR.key, "false", "http"),
    (a::MONITOR_PATH.key, "/ready?deep=1", "/a b"),
    (a::MONITOR_DELAY.key, "6", "5s"),
    (a::MONITOR_TIMEOUT.key, "7", "3s"),
    (a::MONITOR_RETRIES.key, "8", "0"),
    (a::MONITOR_RETRIES_DOWN.key, "9", "11"),
    (a::METRICS.key, "true", "9100"),
    (a::METRICS_PORT.key, "9101", "0"),
    (a::METRICS_RANGES.key, "192.0.2.0/24", "prometheus"),
    (a::PROVIDER.key, "ovn", TOO_LONG),
    (a::FLAVOR.key, "large", "very large"),
    (a::ZONE.key, "north", TOO_LONG),
    (a::NODE_SELECTOR.key, "edge", "env!=prod"),
    (a::NODE_ADDRESS_TYPE.key, "externalip", "Hostname"),
    (a::LOAD_BALANCER_TAGS.key, "a, b", "kube_service_x"),
    (a::LISTENER_TAGS.key, "c", "KUBE_owner_uid_x"),
    (a::POOL_TAGS.key, "d", TOO_LONG),
    (a::PAUSED.key, "true", "briefly"),
    (a::RECREATE_ON_ERROR.key, "true", "once"),
    (a::ALLOW_REPLACEMENT.key, "true", "once"),
    (a::SHARE_WITH.key, "shop, blog", "shop/front"),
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
        cluster_cidrs: Vec::new(),
        load_balancer: LoadBalancerSettings {
            placement: placement("conf"),
            classes: [("dmz".into(), placement("class")), ("bare".into(), Placement::default())]
                .into(),
            create_monitor: Some(true),
            ..LoadBalancerSettings::default()
        },
    }
}

fn read(service: Service, settings: &ServiceSettings) -> Desired {
    build(
        &Arc::new(service),
        settings,
        &Nodes::new(&[Arc::new(node("worker"))], Vec::new()),
        &PodLocations::NotWatched,
    )
}

fn desired(annotations: &[(&str, &str)]) -> Desired {
    read(service(annotations), &settings())
}

fn spec(annotations: &[(&str, &str)]) -> LoadBalancerSpec {
    desired(annotations).spec
}

/// Each setting that was read, as a line.
fn lines(desired: &Desired) -> Vec<String> {
    macro_rules! fields {
        ($of:expr; $($($field:ident).+),*) => {
            vec![$(format!("{} = {:?}", stringify!($($field).+), $of.$($field).+)),*]
        };
    }
    let spec = &desired.spec;
    let mut lines = fields! { desired; is_paused, style.hostname, style.proxy_suffix };
    lines.extend(fields! { spec;
        claim.id, claim.address, claim.record, claim.asks_for_transfer, policy.recreate_on_error,
        policy.allow_replacement,
        address.visibility, address.keep_floating_ip, address.floating, creation.vip,
        creation.provider, creation.flavor, creation.zone, tags, firewall.source_ranges,
        firewall.ignore_source_ranges, metrics, backends.address_kind, backends.subnet,
        backends.selection
    });
    lines.extend(
        fields! { spec.listeners[0];
            protocols, connection_limit, timeouts, tags, pool.algorithm, pool.monitor, pool.tags
        }
        .into_iter()
        .map(|line| format!("listener.{line}")),
    );
    lines.push(format!("{} nodes", spec.backends.candidates.iter().count()));
    lines.extend(spec.findings.iter().map(|it| format!("{:?}: {it}", it.reason)));
    lines
}

/// What each annotation changes.
fn effects<'t>(annotations: impl Iterator<Item = (&'t str, &'t str)>) -> String {
    let effect = |(key, text)| {
        let needs_metrics = [a::METRICS_PORT.key, a::METRICS_RANGES.key].contains(&key);
        let base = if needs_metrics { &[(a::METRICS.key, "true")][..] } else { &[] };
        let defaults = lines(&desired(base));
        let mut changed = lines(&desired(&[base, &[(key, text)]].concat()));
        changed.retain(|line| !defaults.contains(line));
        let changed: String = changed.iter().map(|line| format!("  {line}\n")).collect();
        format!("{key}: {:?}\n{changed}", &text[..text.floor_char_boundary(64)])
    };
    annotations.map(effect).collect()
}

#[test]
fn a_service_without_annotations_gets_the_defaults() {
    insta::assert_snapshot!(lines(&desired(&[])).join("\n"));
}

#[test]
fn every_annotation_has_its_effect() {
    assert!(EXAMPLES.iter().map(|example| example.0).eq(ANNOTATIONS.iter().map(|row| row.key)));
    insta::assert_snapshot!(effects(EXAMPLES.iter().map(|&(key, valid, _)| (key, valid))));
}

#[test]
fn an_unreadable_annotation_names_itself_and_what_it_takes() {
    insta::assert_snapshot!(effects(EXAMPLES.iter().map(|&(key, _, invalid)| (key, invalid))));
}

#[test]
fn a_node_of_the_second_family_alone_and_an_unreadable_one_change_the_backends() {
    let mut dual_stack = service(&[]);
    dual_stack.spec.ip_families = vec![IpFamily::V4, IpFamily::V6];
    let hash = |addresses: &[&str], unreadable: Vec<Key>| {
        let node = |it: &&str| {
            let address = NodeAddress { kind: AddressType::InternalIp, address: (*it).to_owned() };
            Arc::new(Node { addresses: vec![address], ..node(it) })
        };
        let nodes = Nodes::new(&Vec::from_iter(addresses.iter().map(node)), unreadable);
        let service = Arc::new(dual_stack.clone());
        backends::hash(&build(&service, &settings(), &nodes, &PodLocations::NotWatched).spec)
    };
    let alone = hash(&["10.0.0.1"], Vec::new());
    assert_eq!(hash(&["10.0.0.1"], Vec::new()), alone);
    assert_ne!(hash(&["10.0.0.1", "fd00::2"], Vec::new()), alone);
    assert_ne!(hash(&["10.0.0.1"], vec![node("odd").meta.key]), alone);
}

#[test]
fn all_mistakes_are_reported_together() {
    let all: Vec<_> = EXAMPLES.iter().map(|&(key, _, invalid)| (key, invalid)).collect();
    // The address and the record are ours, and are written again without a word.
    assert_eq!(spec(&all).findings.len(), EXAMPLES.len() - 2);
}

#[test]
fn an_unknown_annotation_gets_the_nearest_name() {
    for (name, nearest) in [
        ("timeout-clinet-data", a::TIMEOUT_CLIENT_DATA.key),
        ("internal-load-balancer", a::INTERNAL.key),
    ] {
        let findings = spec(&[(&format!("loadbalancer.openstack.org/{name}"), "x")]).findings;
        assert_eq!(findings[0].reason, Reason::UnknownAnnotation);
        assert!(findings[0].message.ends_with(nearest), "{}", findings[0]);
    }
}

#[test]
fn a_near_miss_of_a_safeguard_has_the_effect_of_an_unreadable_value_and_names_the_right_key() {
    for &(key, valid, invalid) in EXAMPLES.iter().filter(|it| a::SAFEGUARDS.contains(&it.0)) {
        let metrics = (a::METRICS.key, "true");
        let settings = |desired: &Desired| {
            let mut lines = lines(desired);
            lines.truncate(lines.len() - desired.spec.findings.len());
            lines
        };
        let (prefix, name) = key.split_once('/').unwrap();
        for misspelt in [
            format!("{key}s"),
            format!("{prefix}/{}", name.to_uppercase().replace('-', "_")),
            format!("octavia.openstack.org/{name}"),
        ] {
            let read = desired(&[metrics, (&misspelt, valid)]);
            assert_eq!(
                settings(&read),
                settings(&desired(&[metrics, (key, invalid)])),
                "{misspelt}"
            );
            assert!(
                read.spec.findings[0].message.contains(&format!("of {key},")),
                "{}",
                read.spec.findings[0]
            );

            let beside = desired(&[metrics, (&misspelt, valid), (key, valid)]);
            assert!(beside.spec.findings.iter().all(|it| it.reason.is_warning()), "{misspelt}");
        }
    }
}

#[test]
fn a_near_miss_counts_under_a_wrong_prefix_or_none_and_for_one_port() {
    for key in [
        "openstack-internal-load-balancer",
        "service.kubernetes.io/openstack-internal-load-balancer",
        "service.beta.kuberentes.io/load-balancer-source-ranges",
        "loadbalancer.opnestack.org/tls-secret",
    ] {
        assert_eq!(
            spec(&[(key, "true")]).findings[0].reason,
            Reason::InvalidConfiguration,
            "{key}"
        );
    }
    let desired = with_ports(&settings(), &[("tls-secrets.https", "web")]);
    assert!(desired.listeners.iter().map(|port| port.asks_for_tls).eq([false, true, false]));
}

#[test]
fn other_providers_annotations_are_no_near_misses() {
    for key in [
        "service.beta.kubernetes.io/aws-load-balancer-internal",
        "service.beta.kubernetes.io/azure-load-balancer-internal",
        "service.beta.kubernetes.io/do-load-balancer-source-ranges",
        "service.beta.kubernetes.io/oci-load-balancer-tls-secret",
        "cloud.google.com/load-balancer-type",
        "yandex.cloud/subnet-id",
        "kubernetes.io/elb.subnet-id",
        "loadbalancer.ovhcloud.com/class",
        "yawol.stackit.cloud/floatingNetworkID",
        "haproxy.org/tls-secret",
        "class",
    ] {
        assert_eq!(spec(&[(key, "true")]).findings, [], "{key}");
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
        let desired = spec(&[own, more].concat());
        let floating = placement(floating);
        let expected = FloatingIpSpec {
            network: floating.floating_network,
            subnets: floating.floating_subnet.map(SubnetChoice::Exactly),
        };
        assert_eq!(desired.creation.vip.unwrap().subnet, placement(vip).subnet, "{more:?}");
        assert_eq!(desired.address.floating, Ok(expected), "{more:?}");
        assert_eq!(desired.backends.subnet, Ok(placement(member).member_subnet), "{more:?}");
    }
}

#[test]
fn an_empty_annotation_overrides_cloud_conf() {
    let mut settings = settings();
    let conf = &mut settings.load_balancer;
    conf.flavor = "large".parse().ok();
    conf.availability_zone = Some("north".into());
    conf.node_selector = "edge".parse().unwrap();
    conf.default_tls_container_ref = Some(Some("https://barbican.example/v1/secrets/s".into()));
    let from_conf = |annotations: &[_]| {
        let it = read(service(annotations), &settings).spec;
        let has_tls = it.listeners[0].protocols.as_ref().unwrap().tls.is_some();
        [
            it.creation.flavor.is_some(),
            it.creation.zone.is_some(),
            it.backends.candidates.iter().next().is_none(),
            has_tls,
        ]
    };
    let keys = [a::FLAVOR.key, a::ZONE.key, a::NODE_SELECTOR.key, a::TLS_CERTIFICATE.key];
    assert_eq!(from_conf(&[]), [true; 4]);
    assert_eq!(from_conf(&keys.map(|key| (key, ""))), [false; 4]);
}

#[test]
fn internal_lb_overrules_the_annotation() {
    let mut settings = settings();
    settings.load_balancer.force_internal = Some(true);
    let desired = read(service(&[(a::INTERNAL.key, "false")]), &settings).spec;
    assert_eq!(
        (desired.address.visibility, desired.findings[0].reason),
        (Visibility::Internal { is_forced: true }, Reason::ForcedInternal)
    );
}

#[test]
fn the_specs_source_ranges_beat_the_annotation() {
    let ranges = |listed: &str| {
        let mut service = service(&[(a::SOURCE_RANGES.key, "0.0.0.0/0")]);
        service.spec.load_balancer_source_ranges = vec![listed.into()];
        read(service, &settings()).spec.firewall.source_ranges
    };
    assert_eq!(ranges(" 192.0.2.9/24"), Ok(vec!["192.0.2.0/24".parse().unwrap()]));
    assert_eq!(ranges(""), Err(Unreadable));
}

#[test]
fn proxy_protocol_and_forwarded_for_exclude_each_other() {
    let both = [(a::PROXY_PROTOCOL.key, "true"), (a::FORWARDED_FOR.key, "true")];
    assert_eq!(spec(&both).listeners[0].protocols, Err(Unreadable));
}

/// A Service with the ports 80, `https` on 443, and 443/UDP. Keys are given without the prefix.
fn with_ports(settings: &ServiceSettings, annotations: &[(&str, &str)]) -> LoadBalancerSpec {
    let mut service = service(&[]);
    let full = |(key, text): &(&str, &str)| (format!("{}{key}", a::PREFIX), (*text).to_owned());
    service.meta.annotations = annotations.iter().map(full).collect();
    service.spec.ports = fixtures::parse(json!([
        {"port": 80, "nodePort": 30080},
        {"name": "https", "port": 443, "nodePort": 30443},
        {"name": "quic", "port": 443, "nodePort": 30443, "protocol": "UDP"},
    ]));
    read(service, settings).spec
}

#[test]
fn a_ports_name_beats_its_number_which_beats_the_service() {
    let annotations =
        [("connection-limit", "1"), ("connection-limit.443", "2"), ("connection-limit.quic", "3")];
    let desired = with_ports(&settings(), &annotations);
    let limits: Vec<_> = desired.listeners.iter().map(|port| port.connection_limit).collect();
    assert_eq!((limits, desired.findings), (vec![Ok(1), Ok(2), Ok(3)], vec![]));
}

#[test]
fn every_annotation_that_takes_a_suffix_does_the_same_with_it_and_the_rest_are_refused() {
    for (&(key, valid, _), row) in EXAMPLES.iter().zip(ANNOTATIONS) {
        let suffixed = desired(&[(&format!("{key}.80"), valid)]);
        if row.is_per_port() {
            assert_eq!(lines(&suffixed), lines(&desired(&[(key, valid)])));
        } else {
            assert_eq!(suffixed.spec.findings[0].reason, Reason::InvalidConfiguration, "{key}");
        }
    }
}

#[test]
fn a_mistake_for_one_port_names_its_key_and_leaves_the_others_readable() {
    let desired =
        with_ports(&settings(), &[("proxy-protocol.https", "v3"), ("lb-method.8080", "")]);
    let readable: Vec<_> = desired.listeners.iter().map(|port| port.protocols.is_ok()).collect();
    assert_eq!(readable, [true, false, true]);
    let [unused, invalid] = &desired.findings[..] else { panic!("{:?}", desired.findings) };
    assert!(unused.message.contains("no port with the number or name 8080"), "{unused}");
    assert!(invalid.message.contains("proxy-protocol.https is \"v3\""), "{invalid}");
}

#[test]
fn the_closer_of_a_secret_and_a_reference_gives_the_certificate() {
    const URL: &str = "https://barbican.example/v1/secrets/s";
    let mut settings = settings();
    settings.load_balancer.default_tls_container_ref = Some(Some(URL.into()));
    let kinds = |annotations: &[_]| {
        let kind = |port: &ListenerSpec| match port.protocols.as_ref().map(|it| &it.tls) {
            Ok(None) => '-',
            Ok(Some(Tls::Reference(_))) => 'r',
            Ok(Some(Tls::Secrets(_))) => 's',
            Err(Unreadable) => '!',
        };
        with_ports(&settings, annotations).listeners.iter().map(kind).collect::<String>()
    };
    assert_eq!(kinds(&[]), "rr-");
    assert_eq!(kinds(&[("tls-secret", "web")]), "ss-");
    assert_eq!(kinds(&[("tls-secret", "web"), ("tls-secret.80", "")]), "-s-");
    assert_eq!(kinds(&[("tls-secret", "web"), ("default-tls-container-ref.80", URL)]), "rs-");
    assert_eq!(kinds(&[("tls-secret.443", "web"), ("default-tls-container-ref", "")]), "-s-");
    assert_eq!(kinds(&[("tls-secret", "web"), ("default-tls-container-ref", URL)]), "!!!");
}

#[test]
fn raw_values_on_record_still_match_and_further_settings_count_as_edits() {
    let raw_values = |more: &[_]| {
        let annotations = [&[("proxy-protocol", "v2")], more].concat();
        let all = with_ports(&settings(), &annotations).raw_values;
        [HeldSetting::Protocols, HeldSetting::PortProtocols].map(|setting| all[&setting].clone())
    };
    assert_eq!(raw_values(&[("connection-limit.80", "1")]), ["v2,,"; 2]);
    assert_eq!(raw_values(&[("proxy-protocol.80", "no")]), ["v2,,", "v2,,,proxy-protocol.80=no"]);
    assert_eq!(raw_values(&[("tls-secret", "web")]), ["v2,,,tls-secret=web"; 2]);
}

#[test]
fn a_local_policy_without_a_monitor_and_a_port_without_a_node_port_are_reported() {
    let mut service = service(&[(a::MONITOR.key, "false")]);
    service.spec.external_traffic_policy = TrafficPolicy::Local;
    service.spec.ports[0].node_port = None;
    let findings = read(service, &settings()).spec.findings;
    let reasons: Vec<_> = findings.iter().map(|finding| finding.reason).collect();
    assert_eq!(reasons, [Reason::NoNodePort, Reason::MonitorOff]);
}

#[test]
fn the_reference_page_lists_every_annotation() {
    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/annotations.md");
    const HEADER: &str = "| Annotation | Takes | Default | Effect |\n|---|---|---|---|\n";
    let rows = ANNOTATIONS.iter().map(|row| {
        let name = row.key.trim_start_matches("loadbalancer.openstack.org/");
        let suffix = if row.is_per_port() { "[.*port*]" } else { "" };
        format!("| `{name}`{suffix} | {} | {} | {} |\n", (row.takes)(), row.default, row.help)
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
        index in 0..ANNOTATIONS.len(),
        text in any_text(),
    ) {
        let unknown = format!("loadbalancer.openstack.org/{}", &text[..text.floor_char_boundary(8)]);
        let mut service = service(&[(ANNOTATIONS[index].key, &text), (&unknown, "")]);
        let desired = read(service.clone(), &settings());
        let is_unreadable = lines(&desired).iter().any(|line| line.contains("Unreadable"));
        prop_assert!(!is_unreadable || desired.spec.findings.iter().any(|it| it.reason.is_problem()));

        service.spec.load_balancer_ip.clone_from(&text);
        service.spec.load_balancer_source_ranges = vec![text];
        prop_assert!(validate(service, &settings()).iter().all(|message| message.len() < 2048));
    }
}
