//! Reads a Service and the settings into one typed value, and finds all that is wrong with it.

mod near_miss;
pub mod nodes;
mod ports;
mod reader;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use ipnet::IpNet;
use openstack_client::{PortId, SubnetId};

use self::{
    near_miss::NearMiss,
    reader::{Reader, quoted},
};
use super::{
    annotations::{self as a, Setting},
    desired::*,
    finding::Reason,
    names::Names,
    record::{Aspect, Record},
    settings::{LoadBalancerSettings, Placement, ServiceSettings},
    values::{self, MAX_SECRETS, Number, Ranges, Tags},
};
use crate::{
    cluster::{AddressType, IpFamily, Node, Service, Transport},
    spelling::is_near_miss,
};

pub fn read(service: &Arc<Service>, settings: &ServiceSettings, nodes: Vec<Arc<Node>>) -> Desired {
    let defaults = &settings.load_balancer;
    let r = &mut Reader::new(service);
    let family = service.spec.ip_families.first().copied().unwrap_or(IpFamily::V4);

    let claim = claim(r, service);
    let record = claim.record.as_ref();
    let internal = internal(r, defaults, record);
    let default_certificate = ports::default_certificate(r, service, defaults, record);
    let is_internal_on_record = claim.record.as_ref().is_some_and(|it| it.internal.is_some());
    let is_kept_on_record =
        !service.wants_load_balancer() && record.is_some_and(|record| record.keep_floating_ip);
    let annotated = annotated_placement(r, defaults);
    let class = class(r, defaults);
    let places = annotated.as_ref().map_err(|e| *e).and_then(|annotated| Ok((annotated, class?)));
    let port = r.read(&a::PORT, None);
    let member_subnet = member_subnet(r, class, defaults);
    let selector = r.read(&a::NODE_SELECTOR, defaults.node_selector.clone());
    let selected =
        |node: &Node| selector.as_ref().map_or(true, |selector| selector.matches(&node.labels));
    let flavor = r.read(&a::FLAVOR, defaults.flavor.clone()).unwrap_or_default();
    let zone = r.read(&a::ZONE, defaults.availability_zone.clone()).unwrap_or_default();
    let tags = r.read(&a::LOAD_BALANCER_TAGS, Tags::default()).unwrap_or_default().0;
    let own = annotated.clone().unwrap_or_default();

    let mut desired = Desired {
        service: service.clone(),
        names: Names::new(&settings.cluster_name, service),
        family,
        second_family: service.spec.ip_families.iter().copied().find(|other| *other != family),
        claim,
        // Where a switch can't be read, it is taken the way that destroys nothing.
        paused: r.read(&a::PAUSED, false).unwrap_or(true),
        recreate_on_error: r.read(&a::RECREATE_ON_ERROR, false).unwrap_or(false),
        keep_floating_ip: r.read(&a::KEEP_FLOATING_IP, is_kept_on_record).unwrap_or(true),
        ignore_source_ranges: r
            .read(&a::IGNORE_SOURCE_RANGES, defaults.ignore_source_ranges)
            .unwrap_or(false),
        internal,
        tries_to_be_internal: internal.is_err()
            && (is_internal_on_record || !plainly_means_false(r.text(&a::INTERNAL))),
        address: r.parse("spec.loadBalancerIP", &service.spec.load_balancer_ip),
        hostname: r.read(&a::HOSTNAME, None),
        ingress_hostname: r
            .read(&a::INGRESS_HOSTNAME, defaults.enable_ingress_hostname)
            .unwrap_or(defaults.enable_ingress_hostname),
        vip: places
            .and_then(|(own, class)| Ok(vip(port.clone()?, own, class, defaults, internal?))),
        floating: places.map(|(own, class)| floating(own, class, defaults)),
        annotated: Annotated {
            provider: r.read(&a::PROVIDER, None).unwrap_or_default(),
            flavor: r.text(&a::FLAVOR).and(flavor.clone()),
            zone: r.text(&a::ZONE).and(zone.clone()),
            has_timeouts: has_timeouts(service),
            // A class may overrule these three.
            subnet: own.subnet.filter(|_| class == Ok(None)),
            network: own.network.filter(|_| class == Ok(None)),
            floating_network: r
                .text(&a::FLOATING_NETWORK)
                .and(own.floating_network)
                .filter(|_| class == Ok(None)),
            port: port.unwrap_or_default(),
        },
        flavor,
        zone,
        tags,
        source_ranges: source_ranges(r, service),
        ports: ports::read(r, service, defaults, default_certificate.as_deref()),
        default_certificate,
        cluster_cidrs: settings.cluster_cidrs.clone(),
        metrics: metrics(r, service),
        address_type: r.read(&a::NODE_ADDRESS_TYPE, AddressType::InternalIp),
        spellings: spellings(r, service, &member_subnet),
        member_subnet,
        nodes: nodes::members(&nodes, selected),
        cluster_nodes: nodes,
        unreadable_nodes: Vec::new(),
        selector: selector.map(drop),
        findings: Vec::new(),
    };
    if desired.secrets().len() > MAX_SECRETS {
        let message =
            format!("the ports name more than {MAX_SECRETS} Secrets in {}", a::TLS_SECRET.key);
        let refused = r.refuse(message);
        desired.ports.iter_mut().for_each(|port| port.protocols = Err(refused));
    }
    desired.findings = r.take_findings();
    desired
}

/// What is wrong with a Service, as far as can be told without the cloud.
pub fn validate(service: Service, settings: &ServiceSettings) -> Vec<String> {
    read(&Arc::new(service), settings, Vec::new())
        .findings
        .into_iter()
        .map(|finding| finding.message)
        .collect()
}

/// The annotations that bear on the load balancer, misspelt ones among them.
pub fn settings_of(service: &Service) -> impl Iterator<Item = (&String, &String)> {
    let is_ours =
        |key: &str| [a::ID.key, a::ADDRESS.key, a::RECORD.key, a::ADOPT.key].contains(&key);
    service.meta.annotations.iter().filter(move |(key, text)| {
        !is_ours(key) && (a::split(key).is_some() || NearMiss::of(service, key, text).is_some())
    })
}

fn claim(r: &mut Reader, service: &Service) -> Claim {
    Claim {
        id: r.read(&a::ID, None),
        // We write these two, and replace one that has been spoiled.
        address: r.peek(&a::ADDRESS).flatten(),
        record: Record::of(service),
        adopt: r.read(&a::ADOPT, false).unwrap_or(false),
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

/// Whether an unreadable switch is a template's blank or a misspelt `false`.
fn plainly_means_false(text: Option<&str>) -> bool {
    text.map(str::trim).is_some_and(|text| text.is_empty() || is_near_miss(text, "false"))
}

fn has_timeouts(service: &Service) -> bool {
    let known = service.meta.annotations.keys().filter_map(|key| a::split(key));
    known.map(|(known, _)| known.key).any(|key| key.contains("/timeout-"))
}

fn class<'s>(r: &mut Reader, defaults: &'s LoadBalancerSettings) -> Setting<Option<&'s Placement>> {
    let Some(name) = r.read(&a::CLASS, None)? else { return Ok(None) };
    defaults.classes.get(&name).map(Some).ok_or_else(|| {
        let known: Vec<_> = defaults.classes.keys().map(|name| quoted(name)).collect();
        let known = if known.is_empty() { "there is none".to_owned() } else { known.join(", ") };
        r.refuse(format!(
            "annotation {} is {}; it takes a [LoadBalancerClass] of cloud.conf: {known}",
            a::CLASS.key,
            quoted(&name)
        ))
    })
}

fn annotated_placement(r: &mut Reader, defaults: &LoadBalancerSettings) -> Setting<Placement> {
    // All are read before any is looked at, so that every mistake is reported.
    let (network, subnet) = (r.read(&a::NETWORK, None), r.read(&a::SUBNET, None));
    let floating_network =
        r.read(&a::FLOATING_NETWORK, defaults.placement.floating_network.clone());
    let floating_subnet = r.read(&a::FLOATING_SUBNET, None);
    let (pattern, tags) =
        (r.read(&a::FLOATING_SUBNET_PATTERN, None), r.read(&a::FLOATING_SUBNET_TAGS, None));
    Ok(Placement {
        network: network?,
        subnet: subnet?,
        member_subnet: None,
        floating_network: floating_network?,
        floating_subnet: floating_subnet?,
        floating_subnet_pattern: pattern?,
        floating_subnet_tags: tags?,
    })
}

fn vip(
    port: Option<PortId>,
    own: &Placement,
    class: Option<&Placement>,
    defaults: &LoadBalancerSettings,
    internal: bool,
) -> VipRequest {
    let (first, second) = if internal { (Some(own), class) } else { (class, Some(own)) };
    let mut request = VipRequest { port, ..VipRequest::default() };
    for place in [first, second, Some(&defaults.placement)].into_iter().flatten() {
        if place.subnet.is_some() {
            request.subnet.clone_from(&place.subnet);
            break;
        }
        request.network = request.network.or_else(|| place.network.clone());
    }
    request
}

fn floating(
    own: &Placement,
    class: Option<&Placement>,
    defaults: &LoadBalancerSettings,
) -> FloatingRequest {
    let choice = |place: &Placement| match (
        &place.floating_subnet,
        &place.floating_subnet_pattern,
        &place.floating_subnet_tags,
    ) {
        (Some(id), ..) => Some(SubnetChoice::Exactly(id.clone())),
        (None, None, None) => None,
        (None, name, tags) => {
            Some(SubnetChoice::Matching { name: name.clone(), tags: tags.clone() })
        }
    };
    FloatingRequest {
        network: class.into_iter().chain([own]).find_map(|place| place.floating_network.clone()),
        subnets: class.into_iter().chain([own, &defaults.placement]).find_map(choice),
    }
}

fn member_subnet(
    r: &mut Reader,
    class: Setting<Option<&Placement>>,
    defaults: &LoadBalancerSettings,
) -> Setting<Option<SubnetId>> {
    match r.read(&a::MEMBER_SUBNET, None)? {
        Some(subnet) => Ok(Some(subnet)),
        None => Ok(class?
            .into_iter()
            .chain([&defaults.placement])
            .find_map(|place| place.member_subnet.clone())),
    }
}

fn source_ranges(r: &mut Reader, service: &Service) -> Setting<Vec<IpNet>> {
    let listed = &service.spec.load_balancer_source_ranges;
    if listed.is_empty() {
        return r.read(&a::SOURCE_RANGES, Ranges::default()).map(|ranges| ranges.0);
    }
    let ranges = values::ranges(listed.iter().map(String::as_str));
    let refuse =
        || r.refuse("spec.loadBalancerSourceRanges takes up to 1000 ranges such as 192.0.2.0/24");
    ranges.map(|ranges| ranges.0).ok_or_else(refuse)
}

fn metrics(r: &mut Reader, service: &Service) -> Setting<Option<MetricsRequest>> {
    let port = r.read(&a::METRICS_PORT, Number(9100));
    let ranges = r.read(&a::METRICS_RANGES, Ranges::default());
    if !r.read(&a::METRICS, false)? {
        return Ok(None);
    }
    let port = u16::try_from(port?.0).unwrap_or(u16::MAX);
    if service.spec.ports.iter().any(|it| it.port == port && it.protocol == Transport::Tcp) {
        return Err(r.refuse(format!(
            "the Service has a port {port} of its own; set {} to another",
            a::METRICS_PORT.key
        )));
    }
    Ok(Some(MetricsRequest { port, ranges: ranges?.0 }))
}

fn spellings(
    r: &Reader,
    service: &Service,
    member_subnet: &Setting<Option<SubnetId>>,
) -> BTreeMap<Aspect, String> {
    let member_subnet = member_subnet.iter().flatten().map(SubnetId::as_str);
    let member_subnet = member_subnet.chain(r.text(&a::NODE_ADDRESS_TYPE)).collect();
    let others = [
        (Aspect::Exposure, r.text(&a::INTERNAL).unwrap_or_default().to_owned()),
        (Aspect::Address, service.spec.load_balancer_ip.clone()),
        (Aspect::MemberSubnet, member_subnet),
    ];
    ports::spellings(r, service).into_iter().chain(others).collect()
}
