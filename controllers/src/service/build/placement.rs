//! Which networks a Service's addresses and members are on. A class, the annotations and
//! cloud.conf can each say so.

use load_balancer::spec::{ExplicitSettings, FloatingIpSpec, Setting, VipSpec};
use openstack_client::{PortId, SubnetId};

use crate::service::{
    annotations::{self as a, Reader, quoted},
    settings::{LoadBalancerSettings, Placement},
};

pub struct NetworkSettings {
    pub vip: Setting<VipSpec>,
    pub floating: Setting<FloatingIpSpec>,
    pub member_subnet: Setting<Option<SubnetId>>,
    /// With only the networks, subnet and port filled in.
    pub explicit: ExplicitSettings,
}

pub fn read(
    r: &mut Reader,
    defaults: &LoadBalancerSettings,
    internal: Setting<bool>,
) -> NetworkSettings {
    let (annotated, class) = (annotated_placement(r, defaults), class(r, defaults));
    let places = annotated.as_ref().map_err(|e| *e).and_then(|annotated| Ok((annotated, class?)));
    let port = r.read(&a::PORT, None);
    let mut explicit =
        ExplicitSettings { port: port.clone().unwrap_or_default(), ..ExplicitSettings::default() };
    // A class may overrule these three.
    if let Ok((own, None)) = places {
        (explicit.subnet, explicit.network) = (own.subnet.clone(), own.network.clone());
        explicit.floating_network = r.text(&a::FLOATING_NETWORK).and(own.floating_network.clone());
    }
    NetworkSettings {
        vip: places.and_then(|(own, class)| Ok(vip(port?, own, class, defaults, internal?))),
        floating: places.map(|(own, class)| {
            Placement::floating(class.into_iter().chain([own]), &defaults.placement)
        }),
        member_subnet: member_subnet(r, class, defaults),
        explicit,
    }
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
) -> VipSpec {
    let (first, second) = if internal { (Some(own), class) } else { (class, Some(own)) };
    let mut vip = VipSpec { port, ..VipSpec::default() };
    for place in [first, second, Some(&defaults.placement)].into_iter().flatten() {
        if place.subnet.is_some() {
            vip.subnet.clone_from(&place.subnet);
            break;
        }
        vip.network = vip.network.or_else(|| place.network.clone());
    }
    vip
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
