//! How a load balancer differs from the one that would be made now, by annotations or cloud.conf.

use openstack_client::load_balancer::LoadBalancer;

use crate::{
    capabilities::{Capabilities, Provider, is_same_provider},
    context::Context,
    observe::{Lookup, VipPlacement},
    spec::VipSpec,
    validate::differs,
};

/// With no flavor or zone asked for, any fits, because some clouds fill in a default.
pub fn why_different(cx: Context, it: &LoadBalancer) -> Option<String> {
    let (creation, can) = (&cx.spec.creation, Capabilities::new(cx.cloud.version, &it.provider));
    let placement = match &cx.referenced.placement {
        Lookup::Found(placement) => placement,
        Lookup::Invalid(_) | Lookup::NotNeeded => return None,
    };
    let provider = Provider::choose(&creation.provider, &placement.providers).expected;
    let provider = provider.filter(|name| !is_same_provider(name, &it.provider));
    let flavor = if can.flavors { creation.flavor.as_ref() } else { None };
    let zone = if can.zones { creation.zone.as_ref() } else { None };
    differs("lb-provider", provider, Some(&it.provider))
        .or_else(|| differs("flavor-id", flavor, it.flavor_id.as_ref()))
        .or_else(|| differs("availability-zone", zone, it.availability_zone.as_ref()))
        .or_else(|| misplaced_vip(creation.vip.as_ref().ok()?, placement, it))
}

/// Where no setting places the VIP, it is right wherever it is.
fn misplaced_vip(vip: &VipSpec, placement: &VipPlacement, it: &LoadBalancer) -> Option<String> {
    let subnet = &placement.subnet;
    if vip.port.is_some() {
        differs("port-id", vip.port.as_ref(), it.vip_port_id.as_ref())
    } else if vip.subnet.as_ref() == Some(&subnet.id) {
        let present = it.vips().filter_map(|(_, id)| id).find(|id| **id == subnet.id);
        differs("subnet-id", Some(&subnet.id), present.or(it.vip_subnet_id.as_ref()))
    } else if vip.subnet.is_some() || vip.network.is_some() {
        differs("the VIP's network", Some(&subnet.network_id), it.vip_network_id.as_ref())
    } else {
        None
    }
}

/// Whether the settings are those of the `old` load balancer again, and not of the `new` one.
pub fn is_reverted(cx: Context, old: &LoadBalancer, new: &LoadBalancer) -> bool {
    let creation = &cx.spec.creation;
    // Removing a flavor or a zone reverts the change too, although either would fit then.
    let has_nothing_else = |it: &LoadBalancer| {
        (creation.flavor.is_some() || it.flavor_id.is_none())
            && (creation.zone.is_some() || it.availability_zone.is_none())
    };
    let is_same_otherwise =
        is_same_provider(&old.provider, &new.provider) && old.vip_subnet_id == new.vip_subnet_id;
    matches!(cx.referenced.placement, Lookup::Found(_))
        && why_different(cx, old).is_none()
        && (why_different(cx, new).is_some()
            || (is_same_otherwise && has_nothing_else(old) && !has_nothing_else(new)))
}
