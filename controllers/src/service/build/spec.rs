//! The parts of a spec that are the same for all ports.

use std::{collections::BTreeMap, sync::Arc};

use ipnet::IpNet;
use load_balancer::{
    finding::{Finding, Reason},
    naming::Names,
    record::{HeldSetting, Record},
    spec::{EligibleServers, *},
};
use openstack_client::{
    SubnetId,
    network::{IpFamily, IpProtocol},
};

use super::{
    members, placement,
    ports::{self, MonitorNeed},
};
use crate::{
    cluster::{IpFamilyPolicy, Service},
    service::{
        annotations::{
            self as a, Reader,
            values::{self, MAX_SECRETS, Number, Ranges, Tags},
        },
        backends::{Nodes, PodLocations},
        desired::Desired,
        ingress::{IngressStyle, PROXY_MODE},
        settings::{BlockedServices, ContainerStore, LoadBalancerSettings, ServiceSettings},
    },
    spelling::is_near_miss,
};

/// The caller adds what needs a request or the cache: the cluster's ID, the Secrets and the other
/// Services' claims.
pub fn build(
    service: &Arc<Service>,
    settings: &ServiceSettings,
    nodes: &Nodes,
    endpoints: &PodLocations,
) -> Desired {
    let defaults = &settings.load_balancer;
    let r = &mut Reader::new(service);
    let claim = claim(r, service);
    let record = claim.record.as_ref();
    let internal = internal(r, defaults, record);
    let visibility = visibility(r, defaults, internal, record);
    let default_certificate = ports::default_certificate(r, service, defaults, record);
    let networks = placement::read(r, defaults, internal);
    let (backends, is_subset) =
        members::read(r, service, defaults, nodes, endpoints, networks.member_subnet.clone());
    let need = match &backends.candidates {
        EligibleServers::EndpointsUnknown(_) => MonitorNeed::Essential,
        EligibleServers::Interchangeable(_) if !is_subset => MonitorNeed::None,
        _ => MonitorNeed::Useful,
    };

    let mut spec = LoadBalancerSpec {
        names: Names::new(
            &settings.cluster_name,
            service.namespace(),
            service.name(),
            service.meta.uid.as_str(),
        ),
        intent: match service.meta.deleting {
            _ if service.wants_load_balancer() => Intent::Serve,
            true => Intent::Delete,
            false => Intent::RemoveLoadBalancer,
        },
        creation: creation(r, service, defaults, networks.vip, networks.explicit),
        address: address(r, service, visibility, networks.floating, record),
        firewall: FirewallSpec {
            source_ranges: source_ranges(r, service),
            ignore_source_ranges: r.read(&a::IGNORE_SOURCE_RANGES, defaults.ignore_source_ranges)
                == Ok(true),
            pod_ranges: nodes.pod_ranges(&settings.cluster_cidrs),
            manage_group: defaults.manage_security_groups,
            health_check_port: service.spec.health_check_node_port,
        },
        listeners: ports::read(r, service, defaults, default_certificate.as_deref(), need),
        raw_values: raw_values(r, service, &networks.member_subnet),
        backends,
        certificates: CertificateSpec {
            key_pairs: BTreeMap::new(),
            default_reference: default_certificate,
            references_are_in_barbican: defaults.container_store == ContainerStore::Barbican,
        },
        metrics: metrics(r, service),
        tags: r.read(&a::LOAD_BALANCER_TAGS, Tags::default()).unwrap_or_default().0,
        policy: Policy {
            algorithm: defaults.method,
            serial_calls: defaults.serial_calls,
            cascade_delete: defaults.cascade_delete,
            max_shared: defaults.max_shared,
            recreate_on_error: r.read(&a::RECREATE_ON_ERROR, false) == Ok(true),
            allow_replacement: r.read(&a::ALLOW_REPLACEMENT, false) == Ok(true),
        },
        claim,
        setting_names: &a::SETTING_NAMES,
        findings: Vec::new(),
        blocked: blocked_by_misspelling(defaults, internal),
    };
    enforce_limits(r, &mut spec);
    // It has its effect on the Services that ask to join, but a mistake is reported on this one.
    let _ = r.read(&a::SHARE_WITH, None);
    let (style, is_paused) =
        (ingress_style(r, service, defaults, &spec), r.read(&a::PAUSED, false));
    spec.findings = r.take_findings();
    // An unreadable `paused` counts as true, since that changes nothing.
    Desired { service: service.clone(), spec, style, is_paused: is_paused.unwrap_or(true) }
}

/// What is wrong with a Service, as far as can be told without the cloud.
pub fn validate(service: Service, settings: &ServiceSettings) -> Vec<String> {
    let findings =
        build(&Arc::new(service), settings, &Nodes::default(), &PodLocations::NotWatched)
            .spec
            .findings;
    findings.into_iter().map(|finding| finding.message).collect()
}

fn enforce_limits(r: &mut Reader, spec: &mut LoadBalancerSpec) {
    /// Every port repeats its tags and the source ranges. That bounds the size of a plan.
    const MAX_REPEATED: usize = 50_000;
    if spec.secrets().len() > MAX_SECRETS {
        let refused = r.refuse(format!(
            "the ports name more than {MAX_SECRETS} Secrets in {}",
            a::TLS_SECRET.key
        ));
        spec.listeners.iter_mut().for_each(|listener| listener.protocols = Err(refused));
    }
    if spec.listeners.iter().map(|it| it.tags.len() + it.pool.tags.len()).sum::<usize>()
        > MAX_REPEATED
    {
        r.refuse(format!("the listeners and pools would have more than {MAX_REPEATED} tags in all; use fewer ports or tags"));
        spec.listeners.iter_mut().for_each(|it| (it.tags, it.pool.tags) = Default::default());
    }
    let ranges = spec.firewall.source_ranges.as_ref().map_or(0, Vec::len);
    if ranges.saturating_mul(spec.listeners.len()) > MAX_REPEATED {
        spec.firewall.source_ranges =
            Err(r.refuse(format!("the ports would have more than {MAX_REPEATED} source ranges in all; use fewer ports or ranges")));
    }
}

fn claim(r: &mut Reader, service: &Service) -> Claim {
    // We write the address and the record, and replace one that has been spoiled.
    let address = a::ADDRESS.on(&service.meta);
    let published = service.ingress.iter().filter_map(|entry| match &entry.ip {
        Some(ip) => ip.parse().ok(),
        None => address,
    });
    Claim {
        id: r.read(&a::ID, None),
        address,
        record: a::RECORD.on(&service.meta),
        asks_for_transfer: r.read(&a::ADOPT, false) == Ok(true),
        published: published.collect(),
        is_published: !service.ingress.is_empty(),
        others: Vec::new(),
    }
}

fn creation(
    r: &mut Reader,
    service: &Service,
    defaults: &LoadBalancerSettings,
    vip: Setting<VipSpec>,
    networks: ExplicitSettings,
) -> CreationSpec {
    let provider = r.read(&a::PROVIDER, None).unwrap_or_default();
    let flavor = r.read(&a::FLAVOR, defaults.flavor.clone()).unwrap_or_default();
    let zone = r.read(&a::ZONE, defaults.availability_zone.clone()).unwrap_or_default();
    let mut known = service.meta.annotations.keys().filter_map(|key| a::split(key));
    CreationSpec {
        provider: provider.clone().map_or_else(|| defaults.provider.clone(), ProviderChoice::Named),
        explicit: ExplicitSettings {
            provider,
            flavor: r.text(&a::FLAVOR).and(flavor.clone()),
            zone: r.text(&a::ZONE).and(zone.clone()),
            has_timeouts: known.any(|(known, _)| known.key.contains("/timeout-")),
            ..networks
        },
        flavor,
        zone,
        vip,
    }
}

fn address(
    r: &mut Reader,
    service: &Service,
    visibility: Visibility,
    floating: Setting<FloatingIpSpec>,
    record: Option<&Record>,
) -> AddressSpec {
    let spec = &service.spec;
    let family = spec.ip_families.first().copied().unwrap_or(IpFamily::V4);
    let is_kept_on_record =
        !service.wants_load_balancer() && record.is_some_and(|it| it.keep_floating_ip);
    AddressSpec {
        family,
        second_family: spec.ip_families.iter().copied().find(|other| *other != family),
        requires_second_family: spec.ip_family_policy == IpFamilyPolicy::RequireDualStack,
        visibility,
        asked: r.parse("spec.loadBalancerIP", &spec.load_balancer_ip),
        asked_is_reserved_by: None,
        floating,
        keep_floating_ip: r.read(&a::KEEP_FLOATING_IP, is_kept_on_record).unwrap_or(true),
    }
}

fn internal(
    r: &mut Reader,
    defaults: &LoadBalancerSettings,
    record: Option<&Record>,
) -> Setting<bool> {
    let text = r.text(&a::INTERNAL);
    let asked = r.read(&a::INTERNAL, false);
    let was_internal_with_this_text =
        record.is_some_and(|it| it.internal.as_deref() == Some(text.unwrap_or_default()));
    match defaults.force_internal {
        _ if asked == Ok(true) => {}
        Some(true) if text.is_some() && asked == Ok(false) => r.report(
            Reason::ForcedInternal
                .because("the Service is internal, because cloud.conf has internal-lb=true"),
        ),
        Some(true) => {}
        None if was_internal_with_this_text => r.report(Reason::KeyMissing.because(format!(
            "the Service stays internal, because a missing internal-lb in cloud.conf exposes nothing; to make it public, set internal-lb=false, or edit the annotation {}",
            a::INTERNAL.key
        ))),
        None | Some(false) => return asked,
    }
    Ok(true)
}

fn visibility(
    r: &Reader,
    defaults: &LoadBalancerSettings,
    internal: Setting<bool>,
    record: Option<&Record>,
) -> Visibility {
    let text = r.text(&a::INTERNAL);
    // A template's blank and a misspelt `false` are no attempt to be internal.
    let means_false =
        text.map(str::trim).is_some_and(|it| it.is_empty() || is_near_miss(it, "false"));
    match internal {
        Ok(true) => Visibility::Internal { is_forced: defaults.force_internal == Some(true) },
        Ok(false) => {
            Visibility::Public { is_explicit: text.is_some() || defaults.force_internal.is_some() }
        }
        Err(Unreadable) => Visibility::Unreadable {
            seems_internal: !means_false
                || r.is_misspelt(&a::INTERNAL)
                || record.is_some_and(|it| it.internal.is_some()),
        },
    }
}

/// A misspelt key of cloud.conf might have kept this Service from being opened.
fn blocked_by_misspelling(
    defaults: &LoadBalancerSettings,
    internal: Setting<bool>,
) -> Option<Finding> {
    let mut misspellings = defaults.misspellings.iter();
    let found = misspellings
        .find(|it| it.blocks == BlockedServices::AllServices || internal != Ok(true))?;
    let message = format!("nothing new is opened until cloud.conf is corrected: {}", found.message);
    Some(Reason::InvalidConfiguration.because(message))
}

fn ingress_style(
    r: &mut Reader,
    service: &Service,
    defaults: &LoadBalancerSettings,
    spec: &LoadBalancerSpec,
) -> IngressStyle {
    let default = defaults.enable_ingress_hostname;
    let has_suffix = r.read(&a::INGRESS_HOSTNAME, default).unwrap_or(default);
    IngressStyle {
        hostname: match r.read(&a::HOSTNAME, None) {
            Ok(name) => name.map(|name| name.0),
            Err(Unreadable) => service.ingress.first().and_then(|entry| entry.hostname.clone()),
        },
        proxy_suffix: has_suffix.then(|| defaults.ingress_hostname_suffix.clone()),
        has_tls_secret: !spec.secrets().is_empty(),
        was_proxy: service.ingress.iter().any(|it| it.ip_mode.as_deref() == Some(PROXY_MODE)),
    }
}

fn source_ranges(r: &mut Reader, service: &Service) -> Setting<Vec<IpNet>> {
    let listed = &service.spec.load_balancer_source_ranges;
    if listed.is_empty() || r.is_misspelt(&a::SOURCE_RANGES) {
        return r.read(&a::SOURCE_RANGES, Ranges::default()).map(|ranges| ranges.0);
    }
    let ranges = values::ranges(listed.iter().map(String::as_str));
    let refuse =
        || r.refuse("spec.loadBalancerSourceRanges takes up to 1000 ranges such as 192.0.2.0/24");
    ranges.map(|ranges| ranges.0).ok_or_else(refuse)
}

fn metrics(r: &mut Reader, service: &Service) -> Setting<Option<MetricsSpec>> {
    let port = r.read(&a::METRICS_PORT, Number(9100));
    let ranges = r.read(&a::METRICS_RANGES, Ranges::default());
    if !r.read(&a::METRICS, false)? {
        return Ok(None);
    }
    let port = u16::try_from(port?.0).unwrap_or(u16::MAX);
    if service.spec.ports.iter().any(|it| it.port == port && it.protocol == IpProtocol::Tcp) {
        return Err(r.refuse(format!(
            "the Service has a port {port} of its own; set {} to another",
            a::METRICS_PORT.key
        )));
    }
    Ok(Some(MetricsSpec { port, ranges: ranges?.0 }))
}

fn raw_values(
    r: &Reader,
    service: &Service,
    member_subnet: &Setting<Option<SubnetId>>,
) -> BTreeMap<HeldSetting, String> {
    let member_subnet = member_subnet.iter().flatten().map(SubnetId::as_str);
    let member_subnet = member_subnet.chain(r.text(&a::NODE_ADDRESS_TYPE)).collect();
    let others = [
        (HeldSetting::Exposure, r.text(&a::INTERNAL).unwrap_or_default().to_owned()),
        (HeldSetting::Address, service.spec.load_balancer_ip.clone()),
        (HeldSetting::MemberSubnet, member_subnet),
    ];
    ports::raw_values(r, service).into_iter().chain(others).collect()
}
