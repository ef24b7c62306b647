//! A new load balancer, as complete as the provider allows in one request.

use std::net::IpAddr;

use openstack_client::{
    load_balancer::{
        AdditionalVip, ApiVersion, LoadBalancer, NewListener, NewLoadBalancer, requests_for,
    },
    network::{AddressMode, Subnet},
};

use super::{
    Planner, Stage,
    backends::addresses,
    families::Stack,
    retagged,
    shape::{Capabilities, PortShape, Shape},
};
use crate::{
    cluster::{IpFamily, SessionAffinity},
    service::{
        annotations::{ADOPT, ID, PROVIDER},
        finding::Reason,
        names::cluster_tag,
        observed::Site,
        ownership::{Role, made_its_load_balancer},
        settings::ProviderChoice,
        step::Step,
    },
};

const AMPHORA: &str = "amphora";

impl Planner<'_> {
    pub(super) fn create(&mut self) {
        let (desired, observed) = (self.desired, self.observed);
        // Without nodes we couldn't have recognized a load balancer that is already ours.
        if !desired
            .cluster_nodes
            .iter()
            .any(|node| addresses(node, desired.family).next().is_some())
        {
            let family = desired.family;
            return self.report(Reason::NoMembers.because(format!(
                "no node has an {family} address yet; the load balancer is made once one has"
            )));
        }
        if let Some(root) = self.unrecognizable() {
            return self.report(Reason::NotOwned.because(format!(
                "load balancer {0} has this Service's name and no members, and before API 2.5 Octavia has no tags to tell whose it is; delete it, or take it with the annotations {1}: {0} and {2}: \"true\"",
                root.id, ID.key, ADOPT.key
            )));
        }
        let site = match &observed.site {
            Some(Ok(site)) => site,
            Some(Err(problem)) => return self.report(problem.clone()),
            None => return,
        };
        let (subnet, additional) = self.vip_subnets(site);
        if let Some(Err(problem)) = &observed.floating_source
            && subnet.cidr.addr().is_ipv4()
            && self.detached_address().is_none()
        {
            self.refuse(problem.clone());
        }

        let (provider, expected) = self.provider(site);
        let can = Capabilities::new(observed.version, expected.unwrap_or_default());
        let stacks = Stack::all_on(subnet, additional);
        let shape = self.shape(can, &stacks, &[]);
        // The listener for metrics comes later, but a mistake in it is found now.
        let _ = self.metrics_request(&shape, Role::Owner, desired.internal == Ok(true));
        let vip_address = self.vip_address(subnet);
        let additional_vips = additional
            .map(|it| AdditionalVip { subnet_id: it.id.clone(), ip_address: self.vip_address(it) });
        let port = desired.vip.as_ref().ok().and_then(|vip| vip.port.clone());
        if let Some(ip) = observed
            .floating_ips
            .iter()
            .find(|ip| ip.port.is_some() && ip.port == port && !desired.is_public())
        {
            self.refuse(Reason::InvalidConfiguration.because(format!(
                "the Service is internal, but the port in port-id has floating IP {}; detach that first", ip.address
            )));
        }
        if !self.may_open() {
            return;
        }

        // OVN leaks the VIP's port when it refuses a populated request, but not when it refuses
        // a listener or pool of its own. An unknown provider may be OVN.
        let bare = self.settings.serial_calls
            || expected.is_none()
            || (can.is_ovn && observed.refusals.create);
        let ports = shape.ports.iter().filter(|_| !bare);
        let listeners = ports.filter_map(|port| self.populated_listener(&shape, port)).collect();
        let marks = [desired.names.service.clone(), desired.names.owner_tag()];
        let mut marks: Vec<_> =
            marks.into_iter().chain(observed.cluster.as_ref().map(cluster_tag)).collect();
        marks.extend(desired.keep_floating_ip.then(|| desired.names.keep_tag()));
        self.report_unsupported(can);
        let mut new = NewLoadBalancer {
            name: desired.names.service.clone(),
            description: desired.names.description(),
            tags: retagged(&[], marks.iter().chain(&desired.tags), |_| false)
                .filter(|_| can.tags()),
            provider: provider.map(str::to_owned),
            flavor_id: desired.flavor.clone().filter(|_| can.has(ApiVersion::FLAVORS)),
            availability_zone: desired.zone.clone().filter(|_| can.has(ApiVersion::ZONES)),
            vip_subnet_id: subnet.id.clone(),
            additional_vips: additional_vips.into_iter().collect(),
            vip_address: vip_address.filter(|_| port.is_none()),
            vip_port_id: port,
            listeners,
        };
        if requests_for(&new) > 1 {
            new.listeners.clear();
        }
        self.push(Stage::Build, Step::Create(Box::new(new)));
    }

    /// One that we may have just made ourselves, and would otherwise make again and again.
    fn unrecognizable(&self) -> Option<&LoadBalancer> {
        let observed = self.observed;
        let tree = observed.load_balancers.iter().find(|tree| {
            tree.root.name == self.desired.names.service
                && tree.root.project_id == observed.project
                && !tree.root.provisioning_status.is_going()
                && tree.pools.iter().all(|pool| pool.members.is_empty())
        });
        tree.map(|tree| &tree.root).filter(|_| observed.version < ApiVersion::TAGS)
    }

    /// The provider to ask for, and the one that we expect to get.
    pub(super) fn provider<'s>(&mut self, site: &'s Site) -> (Option<&'s str>, Option<&'s str>)
    where
        Self: 's,
    {
        let only = match site.providers.as_slice() {
            [only] => Some(only.as_str()),
            _ => None,
        };
        let has_amphora =
            site.providers.is_empty() || site.providers.iter().any(|name| name == AMPHORA);
        let (desired, settings) = (self.desired, self.settings);
        if let Some(name) = &desired.annotated.provider {
            if !site.providers.is_empty() && !site.providers.contains(name) {
                self.refuse(Reason::InvalidConfiguration.because(format!(
                    "annotation {} is {name:?}; this cloud has {}",
                    PROVIDER.key,
                    site.providers.join(", ")
                )));
            }
            return (Some(name), Some(name));
        }
        match &settings.provider {
            ProviderChoice::Named(name) => (Some(name), Some(name)),
            ProviderChoice::Unset if has_amphora => (Some(AMPHORA), Some(AMPHORA)),
            ProviderChoice::Unset | ProviderChoice::CloudDefault => (None, only),
        }
    }

    fn vip_address(&mut self, subnet: &Subnet) -> Option<IpAddr> {
        if self.is_behind_floating_ip(subnet) {
            return None;
        }
        self.asked_vip(subnet).or_else(|| self.former_vip(subnet))
    }

    fn is_behind_floating_ip(&self, subnet: &Subnet) -> bool {
        self.desired.is_public() && Stack::on(subnet).family == IpFamily::V4
    }

    /// `spec.loadBalancerIP`, if it would be the VIP on this subnet. Refuses one that can't be.
    pub(super) fn asked_vip(&mut self, subnet: &Subnet) -> Option<IpAddr> {
        let asked = self.desired.address_in(Stack::on(subnet).family).ok()?;
        let asked = asked.filter(|_| !self.is_behind_floating_ip(subnet))?;
        if !subnet.cidr.contains(&asked) {
            let (id, cidr) = (&subnet.id, subnet.cidr);
            self.refuse(Reason::InvalidConfiguration.because(format!(
                "spec.loadBalancerIP {asked} would be the VIP, but it is outside the VIP's subnet {id} ({cidr})"
            )));
        }
        if let Some(refusal) = self.held_by_another(asked) {
            self.refuse(refusal);
        }
        Some(asked)
    }

    /// A replacement gets the address that clients know again, if it can.
    fn former_vip(&mut self, subnet: &Subnet) -> Option<IpAddr> {
        let (desired, observed) = (self.desired, self.observed);
        let mut known = self.former_addresses();
        let former = known.find(|address| IpFamily::of(*address) == Stack::on(subnet).family);
        let former = former.filter(|address| {
            made_its_load_balancer(desired, observed) && observed.floating_ip_at(*address).is_none()
        })?;
        let obstacle = if observed.refusals.vips.contains(&former) {
            "something else has taken it".to_owned()
        } else if subnet.ipv6_address_mode == AddressMode::Automatic {
            format!("subnet {} lets nobody choose an address", subnet.id)
        } else if !subnet.cidr.contains(&former) {
            format!("the VIP now goes on subnet {} ({})", subnet.id, subnet.cidr)
        } else {
            return Some(former);
        };
        self.report(Reason::AddressChanged.because(format!(
            "the new load balancer can't have the address {former} again: {obstacle}"
        )));
        None
    }

    fn populated_listener(&self, shape: &Shape, port: &PortShape) -> Option<NewListener> {
        let (_, protocol) = port.protocols.ok()?.on(port.asked.slot.transport);
        let mut pool = self.new_pool(shape, port, protocol)?;
        pool.members = self.new_members(shape, port, &[]);
        pool.healthmonitor =
            port.check.as_ref().ok()?.as_ref().map(|it| self.new_monitor(port, it));
        Some(NewListener { default_pool: Some(pool), ..self.new_listener(shape, port)? })
    }

    pub(super) fn report_unsupported(&mut self, can: Capabilities) {
        let (desired, version) = (self.desired, self.observed.version);
        let lack = if can.is_ovn {
            "the OVN provider has none".to_owned()
        } else {
            format!("Octavia's API {version} is too old for it")
        };
        if desired.zone.is_some() && !can.has(ApiVersion::ZONES) {
            let is_annotated = desired.annotated.zone.is_some();
            let reason =
                if is_annotated { Reason::ZoneIgnored } else { Reason::DefaultZoneIgnored };
            self.report(reason.because(format!("availability-zone is ignored: {lack}")));
        }
        if desired.annotated.has_timeouts && !can.has(ApiVersion::TIMEOUTS) {
            self.report(Reason::Inapplicable.because(format!("timeout-* is ignored: {lack}")));
        }
        if can.is_ovn && desired.ports.iter().any(|it| it.connection_limit.is_ok_and(|n| n >= 0)) {
            self.report(
                Reason::Inapplicable.because(format!("connection-limit is ignored: {lack}")),
            );
        }
        let is_sticky = desired.service.spec.session_affinity == SessionAffinity::ClientIp;
        if is_sticky && !can.session_persistence() {
            self.report(Reason::SettingIgnored.because(
                "sessionAffinity: ClientIP is ignored: the OVN provider follows it only from OpenStack 2023.2",
            ));
        }
        if desired.annotated.flavor.is_some() && !can.has(ApiVersion::FLAVORS) {
            self.report(Reason::SettingIgnored.because(format!("flavor-id is ignored: {lack}")));
        }
        let of_ports = desired.ports.iter().flat_map(|it| [&it.listener_tags, &it.pool_tags]);
        if !can.tags() && of_ports.chain([&desired.tags]).any(|tags| !tags.is_empty()) {
            self.report(Reason::SettingIgnored.because(format!(
                "the tags are ignored: Octavia's API {version} is too old for them"
            )));
        }
    }
}
