use std::time::Duration;

use controllers::service::settings::{ContainerStore, Placement};
use load_balancer::spec::ProviderChoice;
use openstack_client::{
    config::{Interface, Limit, Service, Trust},
    load_balancer::Algorithm,
};

use super::*;

#[test]
fn the_declared_defaults_are_those_of_the_controllers_and_the_client() {
    let config = valid_and("").config();
    assert_eq!(config.load_balancers, LoadBalancers::Unconfigured(Default::default()));
    assert_eq!(config.networking, Default::default());
    assert_eq!((config.delete_missing, config.out_of_service_after), (true, None));
    assert_eq!(config.client.request_timeout, Duration::from_secs(60));
    assert_eq!(config.client.interface, Interface::Public);
    assert_eq!(config.client.tls.trust, Trust::SystemRoots);
    assert_eq!(cloud_config::keys::CONCURRENCY.default(), Some(Limit::default().concurrency));
    assert_eq!(
        cloud_config::keys::REQUESTS_PER_SECOND.default(),
        Some(Limit::default().requests_per_second)
    );
}

#[test]
fn a_section_or_a_class_turns_load_balancers_on_and_only_enabled_false_turns_them_off() {
    assert_eq!(valid_and("[LoadBalancer]").load_balancer(), Default::default());
    assert_eq!(valid_and("[LoadBalancerClass \"a\"]").load_balancer().classes.len(), 1);
    let off = valid_and("[LoadBalancer]\nenabled=No\nsubnet-id=<placeholder>");
    assert_eq!(off.config().load_balancers, LoadBalancers::Disabled);
}

#[test]
fn every_load_balancer_key_reaches_its_setting() {
    let settings = valid_and(
        "[loadbalancer]\nLB-Provider=ovn\nlb-method=source_ip\nlb-version=v2\nflavor-id=f\n\
         availability-zone=z\nnode-selector=a=b\ninternal-lb\ncreate-monitor=ON\n\
         monitor-delay=1m\nmonitor-timeout=\"2m\"\nmonitor-max-retries=4\n\
         monitor-max-retries-down=0x5\nmanage-security-groups=\"True\"\n\
         default-tls-container-ref=ref\ncontainer-store=external\nmax-shared-lb=010\n\
         max-members=0\nreplacement-keep-period=90s\n\
         enable-ingress-hostname=1\ningress-hostname-suffix=lb.test\ncascade-delete=off\n\
         provider-requires-serial-api-calls=yes\nresync-period=0\nsubnet-id=s\nnetwork-id=n\n\
         member-subnet-id=m\nfloating-network-id=fn\nfloating-subnet-id=fs\n\
         floating-subnet=pub-*\nfloating-subnet-tags=&a,b\nload-balancer-class=example.org/lb\n\
         [ LoadBalancerClass \"DMZ\" ] # comment\nsubnet-id=upper\n\
         [LoadBalancerClass \"dmz\"]\nsubnet-id=lower\n",
    )
    .load_balancer();
    let class = |id: &str| Placement { subnet: id.parse().ok(), ..Placement::default() };
    let expected = LoadBalancerSettings {
        load_balancer_class: Some("example.org/lb".into()),
        provider: ProviderChoice::Named("ovn".into()),
        method: Some(Algorithm::SourceIp),
        placement: Placement {
            network: "n".parse().ok(),
            subnet: "s".parse().ok(),
            member_subnet: "m".parse().ok(),
            floating_network: "fn".parse().ok(),
            floating_subnet: "fs".parse().ok(),
            floating_subnet_pattern: "pub-*".parse().ok(),
            floating_subnet_tags: "&a,b".parse().ok(),
        },
        classes: [("DMZ".into(), class("upper")), ("dmz".into(), class("lower"))].into(),
        flavor: "f".parse().ok(),
        availability_zone: Some("z".into()),
        node_selector: "a=b".parse().unwrap(),
        default_tls_container_ref: Some(Some("ref".into())),
        container_store: ContainerStore::External,
        serial_calls: true,
        create_monitor: Some(true),
        monitor_delay: Duration::from_secs(60),
        monitor_timeout: Duration::from_secs(120),
        monitor_max_retries: 4,
        monitor_max_retries_down: 5,
        manage_security_groups: Some(true),
        force_internal: Some(true),
        ignore_source_ranges: false,
        misspellings: Vec::new(),
        cascade_delete: false,
        max_shared: 10,
        max_members: None,
        replacement_keep_period: Duration::from_secs(90),
        enable_ingress_hostname: true,
        ingress_hostname_suffix: "lb.test".into(),
        resync_period: None,
    };
    assert_eq!(settings, expected);
}

#[test]
fn the_last_repeat_wins_even_when_empty() {
    let more = "[LoadBalancer]\nsubnet-id=a\nlb-provider=ovn\nnetwork-id=a\n\
                [LoadBalancer]\nsubnet-id=\nlb-provider=\nnetwork-id=b\n";
    let settings = valid_and(more).load_balancer();
    assert_eq!(settings.placement, Placement { network: "b".parse().ok(), ..Default::default() });
    assert_eq!(settings.provider, ProviderChoice::CloudDefault);
}

#[test]
fn list_keys_append_and_a_bare_one_clears() {
    let more = "[Networking]\npublic-network-name=a\npublic-network-name=b, c\n\
                internal-network-name=d\ninternal-network-name\ninternal-network-name=e\n";
    let networking = valid_and(more).config().networking;
    assert_eq!(networking.public_networks, ["a", "b, c"]);
    assert_eq!(networking.internal_networks, ["e"]);
}

#[test]
fn a_bad_sort_range_is_skipped_with_a_warning() {
    let machine = valid_and("[Networking]\naddress-sort-order=10.1.2.3/8, nope ,fd00::/8,");
    let ranges = ["10.0.0.0/8", "fd00::/8"].map(|range| range.parse().unwrap());
    assert_eq!(machine.config().networking.sort_order, ranges);
    assert!(machine.warnings()[0].starts_with("cloud.conf:6: address-sort-order: item 2"));
}

#[test]
fn node_route_and_timeout_keys_reach_their_settings() {
    let more = "[Node]\ndelete-missing=false\nout-of-service-after=2m\n[Route]\nrouter-id=r\n\
                [Metadata]\nrequest-timeout=5s\n[Networking]\nipv6-support-disabled";
    let config = valid_and(more).config();
    assert!(!config.delete_missing && config.networking.ipv6_disabled);
    assert_eq!(config.out_of_service_after, Some(Duration::from_secs(120)));
    assert_eq!(config.router, "r".parse().ok());
    assert_eq!(config.client.request_timeout, Duration::from_secs(5));
    let zero = valid_and("[Metadata]\nrequest-timeout=0").config();
    assert_eq!(zero.client.request_timeout, Duration::from_secs(60));
}

#[test]
fn a_services_own_limit_beats_the_shared_one_key_by_key() {
    let more = "[RateLimit \"compute\"]\nconcurrency=2\n\
                [RateLimit]\nconcurrency=5\nrequests-per-second=7\n";
    let limits = valid_and(more).config().client.limits;
    let of = |service| {
        let limit: Limit = limits[&service];
        (limit.concurrency.get(), limit.requests_per_second.get())
    };
    assert_eq!((of(Service::Compute), of(Service::Network)), ((2, 7), (5, 7)));
    assert!(valid_and("[RateLimit]\nconcurrency=0").errors()[0].contains("from 1 to"));
}

#[test]
fn only_exactly_true_turns_certificate_checks_off() {
    for (value, trust, warning) in [
        ("true", Trust::Anyone, Some("certificates are not checked")),
        ("\"true\"", Trust::Anyone, Some("certificates are not checked")),
        ("True", Trust::SystemRoots, Some("certificates are still checked")),
        ("1", Trust::SystemRoots, Some("certificates are still checked")),
        ("false", Trust::SystemRoots, None),
    ] {
        let machine = valid_and(&format!("tls-insecure={value}"));
        assert_eq!(machine.config().client.tls.trust, trust, "{value}");
        let warnings = machine.warnings();
        assert_eq!(warnings.len(), usize::from(warning.is_some()), "{value}");
        assert!(warnings.iter().zip(warning).all(|(found, wanted)| found.contains(wanted)));
    }
}

#[test]
fn certificate_files_are_checked_when_they_are_read() {
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
    let with = |more| {
        valid_and(more)
            .file("cert", ours.cert.pem())
            .file("key", ours.signing_key.serialize_pem())
            .file("both", ours.cert.pem() + &ours.signing_key.serialize_pem())
            .file("other-key", other.signing_key.serialize_pem())
    };

    let loaded = with("ca-file=cert\ncert-file=cert\nkey-file=key").load().unwrap();
    assert_eq!(loaded.config.client.tls.trust, Trust::Only(ours.cert.pem().into()));
    assert!(loaded.config.client.tls.client_certificate.is_some());
    assert_eq!(loaded.sources, ["cloud.conf", "cert", "key"].map(PathBuf::from));
    assert!(with("cert-file=both").config().client.tls.client_certificate.is_some());

    for (more, error) in [
        ("ca-file=key", "5: ca-file: \"key\" holds no PEM certificate"),
        ("cert-file=cert\nkey-file=cert", "6: key-file: \"cert\" holds no unencrypted PEM"),
        ("cert-file=cert\nkey-file=other-key", "6: key-file: the key does not belong"),
    ] {
        let [found] = with(more).errors().try_into().unwrap();
        assert!(found.contains(error), "{found}");
    }
    assert_eq!(
        with("cert-file=cert").warnings(),
        ["cloud.conf:5: cert-file: ignored without key-file"]
    );
}

#[test]
fn regions_adds_to_region_and_needs_it() {
    let listed = "regions=two\nregions=one\nregions=three\nregions=two\n";
    assert_eq!(
        valid_and(&format!("region=one\n{listed}")).config().further_regions,
        ["two", "three"]
    );
    for (lines, problem) in
        [(listed, "set region too"), ("region=one\nregions=two,three", "repeat the key")]
    {
        let errors = valid_and(lines).errors();
        assert!(matches!(&errors[..], [error] if error.contains(problem)), "{errors:?}");
    }
}

#[test]
fn a_further_region_inherits_no_endpoint_override() {
    let mut client = valid_and("region=one").config().client;
    client.endpoint_overrides.insert(Service::Compute, "https://nova.one.test".parse().unwrap());
    let further = client.in_region("two");
    assert_eq!((further.region.as_deref(), further.endpoint_overrides.len()), (Some("two"), 0));
}

#[test]
fn a_duration_is_go_s_and_never_negative_or_endless() {
    let period = |text| valid_and(&format!("[LoadBalancer]\nresync-period = {text}"));
    for (text, millis) in [("1m30s", 90_000), ("1.5h", 5_400_000), ("+.5s", 500)] {
        assert_eq!(period(text).load_balancer().resync_period, Some(Duration::from_millis(millis)));
    }
    for text in ["5", "5 s", "1d", "1m30", "-1s", "300000000h", "99999999999999999999999h"] {
        assert!(period(text).errors()[0].contains("expected a duration"), "{text}");
    }
}
