//! Every network, subnet and router that cloud.conf names.

use std::slice;

use cli_support::check::{Check, CheckResult, check, some_of};
use controllers::{
    Regions,
    service::settings::{LoadBalancerSettings, Placement},
};
use load_balancer::{
    observe::{
        CloudReader, FloatingSource, Lookup, ReadReferenced, floating_source,
        ipv4_external_networks,
    },
    spec::FloatingIpSpec,
};
use openstack_client::{
    Cloud, NetworkId, SubnetId,
    network::{Network, Neutron, Subnet},
};

use crate::config::CloudConfig;

pub async fn of_nodes(regions: &Regions, config: &CloudConfig) -> Vec<CheckResult> {
    let mut results = Vec::new();
    for (key, names) in [
        ("public-network-name", &config.networking.public_networks),
        ("internal-network-name", &config.networking.internal_networks),
    ] {
        for name in names {
            let found = network_named(regions, name).await;
            let check = check(format_args!("[Networking] {key}"));
            results.push(check.on(found, |check, found| match found {
                Some(network) => check.ok(format_args!("{name} ({})", network.id)),
                None => missing(check, "network", format_args!("named {name:?}")),
            }));
        }
    }
    if let Some(id) = &config.router {
        let found = regions.home.network().router(id).await;
        results.push(check("[Route] router-id").on(found, |check, found| match found {
            Some(_) => check.ok(id),
            None => missing(check, "router", id),
        }));
    }
    results
}

/// `[Networking]` is for all regions, and each may have networks of its own.
async fn network_named(regions: &Regions, name: &str) -> openstack_client::Result<Option<Network>> {
    for cloud in regions.all() {
        if let Some(network) = cloud.preflight().network_named(name).await? {
            return Ok(Some(network));
        }
    }
    Ok(None)
}

pub async fn of_load_balancers(cloud: &Cloud, settings: &LoadBalancerSettings) -> Vec<CheckResult> {
    let (neutron, cloud_reader) = (cloud.network(), CloudReader::new(cloud));
    let shared = &settings.placement;
    let classes = settings.classes.iter();
    let classes = classes.map(|(name, class)| (format!("[LoadBalancerClass {name:?}]"), class));

    let mut results = Vec::new();
    if shared.floating_network.is_none() && settings.force_internal != Some(true) {
        let check = check("[LoadBalancer] floating-network-id");
        results
            .push(check.on(ipv4_external_networks(&cloud_reader).await, unnamed_floating_network));
    }
    for (name, placement) in [("[LoadBalancer]".to_owned(), shared)].into_iter().chain(classes) {
        let section = PlacementCheck { neutron: &neutron, name, placement };
        results.extend(section.private().await);
        results.extend(section.floating(&cloud_reader, shared).await);
    }
    results
}

struct PlacementCheck<'a> {
    neutron: &'a Neutron,
    name: String,
    placement: &'a Placement,
}

impl PlacementCheck<'_> {
    fn key(&self, key: &str) -> Check {
        check(format_args!("{} {key}", self.name))
    }

    async fn private(&self) -> Vec<CheckResult> {
        let Placement { network, subnet, member_subnet, .. } = self.placement;
        let mut results = Vec::new();
        if let Some(id) = network {
            let found = self.neutron.network(id).await;
            results.push(self.key("network-id").on(found, |check, found| match found {
                Some(network) => check.ok(name_of(&network)),
                None => missing(check, "network", id),
            }));
        }
        for (key, id, network) in
            [("subnet-id", subnet, network.as_ref()), ("member-subnet-id", member_subnet, None)]
        {
            let Some(id) = id else { continue };
            let judge = |check, found| private_subnet(check, id, found, network);
            results.push(self.key(key).on(self.neutron.subnet(id).await, judge));
        }
        results
    }

    /// Asks as the controller would for a Service of this class.
    async fn floating(&self, cloud_reader: &CloudReader, shared: &Placement) -> Vec<CheckResult> {
        let own = self.placement;
        let mut results = Vec::new();
        if let Some(id) = &own.floating_network {
            let judge = |check, found: Option<_>| floating_network(check, id, found.as_ref());
            results.push(self.key("floating-network-id").on(self.neutron.network(id).await, judge));
        }
        let key = match own {
            _ if results.iter().any(CheckResult::failed) => return results,
            Placement { floating_subnet: Some(_), .. } => "floating-subnet-id",
            Placement { floating_subnet_pattern: Some(_), .. } => "floating-subnet",
            Placement { floating_subnet_tags: Some(_), .. } => "floating-subnet-tags",
            _ => return results,
        };
        let spec = Placement::floating([own, shared].into_iter(), shared);
        results.push(self.key(key).on(
            floating_subnets(cloud_reader, &spec).await,
            |check, found| match found {
                Ok(subnets) => check.ok(subnets),
                Err(why) => check.fail(
                    why,
                    "`openstack subnet list --network <external network>` shows the choices",
                ),
            },
        ));
        results
    }
}

fn missing(check: Check, kind: &str, which: impl std::fmt::Display) -> CheckResult {
    check.fail(
        format_args!("this project sees no {kind} {which}"),
        format_args!("choose one from `openstack {kind} list`"),
    )
}

fn name_of(network: &Network) -> &str {
    if network.name.is_empty() { network.id.as_str() } else { &network.name }
}

fn describe(subnet: &Subnet) -> String {
    format!("{} {}", subnet.name, subnet.cidr).trim_start().to_owned()
}

fn private_subnet(
    check: Check,
    id: &SubnetId,
    found: Option<Subnet>,
    network: Option<&NetworkId>,
) -> CheckResult {
    match found {
        None => missing(check, "subnet", id),
        Some(subnet) if network.is_some_and(|network| *network != subnet.network_id) => check.warn(
            format_args!(
                "{} is not on the network of network-id, which is ignored",
                describe(&subnet)
            ),
            "remove network-id, which the subnet makes needless",
        ),
        Some(subnet) => check.ok(describe(&subnet)),
    }
}

fn floating_network(check: Check, id: &NetworkId, found: Option<&Network>) -> CheckResult {
    match found {
        None => missing(check, "network", id),
        Some(network) if network.external => check.ok(name_of(network)),
        Some(network) => check.fail(
            format_args!("{} is not an external network", name_of(network)),
            "choose one from `openstack network list --external`",
        ),
    }
}

fn unnamed_floating_network(check: Check, external: Vec<Network>) -> CheckResult {
    match external.as_slice() {
        [] => check.warn(
            "not set, and there is no external network, so no Service can get a floating IP",
            "set [LoadBalancer] internal-lb = true if that is meant",
        ),
        [only] => check.ok(format_args!("not set; the only external network is {}", name_of(only))),
        several => check.warn(
            format_args!("not set, so one of {} is picked", some_of(several.iter().map(name_of))),
            "set it, to be sure which",
        ),
    }
}

/// Names the subnets that floating IPs would come from, or says why there are none.
async fn floating_subnets(
    cloud: &CloudReader,
    spec: &FloatingIpSpec,
) -> openstack_client::Result<Result<String, String>> {
    let (network, ids) = match floating_source(cloud, spec, None).await? {
        Lookup::Found(FloatingSource::Network { network, subnets }) => (network, subnets),
        Lookup::Invalid(finding) => return Ok(Err(finding.message)),
        Lookup::Found(FloatingSource::Nowhere) | Lookup::NotNeeded => {
            return Ok(Err("the cloud has no external network with an IPv4 subnet".to_owned()));
        }
    };
    let readable = cloud.subnets_on(slice::from_ref(&network)).await?;
    let name =
        |id: &SubnetId| readable.iter().find(|it| it.id == *id).map_or(id.to_string(), describe);
    let external = cloud.external_networks().await?;
    let network = external.iter().find(|it| it.id == network).map_or(network.as_str(), name_of);
    Ok(Ok(format!("{} on {network}", some_of(ids.iter().map(name)))))
}
