//! Reads what a load balancer refers to and no plan changes: subnets, the servers' security groups,
//! and the source of a floating IP. Each is read only if the spec needs it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    slice,
};

use futures::future::try_join_all;
use ipnet::IpNet;
use openstack_client::{
    NetworkId, Result, SecurityGroupId, ServerId, SubnetId,
    key_manager::Certificate,
    load_balancer::{LoadBalancer, Member, ProvisioningStatus},
    network::{IpFamily, SecurityGroup, Subnet},
};

use super::{
    placement::{FloatingSource, Lookup, VipPlacement, floating_source, vip_placement},
    reader::{ReadReferenced, ReadResources},
};
use crate::{
    capabilities::{Capabilities, Provider, is_same_provider},
    finding::{Finding, Reason},
    ownership::{Ownership, Role},
    resources::CloudResources,
    spec::{KnownSubnets, LoadBalancerSpec, Tls},
};

#[derive(Debug, Clone, Default)]
pub struct ReferencedResources {
    /// Looked for when a load balancer may have to be made.
    pub placement: Lookup<VipPlacement>,
    /// Looked for when a floating IP may have to be allocated.
    pub floating_source: Lookup<FloatingSource>,
    /// The subnets of the VIPs, and those that members may be on.
    pub subnets: Vec<Subnet>,
    /// The subnets of the VIP's network and routers, if its IPv6 VIP is to admit only those.
    pub nearby_ranges: Vec<IpNet>,
    /// The groups on the servers' ports that the project can see.
    pub server_groups: Vec<SecurityGroup>,
    /// The names of the servers that have members' addresses, by ID. Read when no backend is left.
    pub member_servers: Option<HashMap<String, String>>,
    /// The certificate URLs that can't be used, and why.
    pub bad_references: HashMap<String, Finding>,
}

impl ReferencedResources {
    pub fn subnet(&self, id: &SubnetId) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.id == *id)
    }

    pub fn server_group(&self, id: &SecurityGroupId) -> Option<&SecurityGroup> {
        self.server_groups.iter().find(|group| group.id == *id)
    }
}

pub struct ReferencedReader<'a, R, S> {
    pub resources: &'a R,
    pub referenced: &'a S,
    pub spec: &'a LoadBalancerSpec,
    /// None if the load balancer is yet to be made.
    pub ownership: Option<&'a Ownership>,
    /// The other load balancer, during a replacement.
    pub standby: Option<&'a Ownership>,
}

impl<R: ReadResources, S: ReadReferenced> ReferencedReader<'_, R, S> {
    /// Adds the servers' ports to `cloud` if they are needed, unless it `has_server_ports`.
    pub async fn read(
        &self,
        cloud: &mut CloudResources,
        has_server_ports: bool,
        full_subnets: &BTreeSet<SubnetId>,
    ) -> Result<ReferencedResources> {
        let (spec, mut found) = (self.spec, ReferencedResources::default());
        let may_be_replaced = spec.policy.allow_replacement || self.standby.is_some();
        if may_be_replaced || self.working_load_balancer().is_none() {
            found.placement =
                vip_placement(self.resources, self.referenced, spec, full_subnets).await?;
        }
        let vip_subnets = self.vip_subnets(&found.placement);
        let named = self.named_subnets(&vip_subnets);
        self.add_subnets(&mut found, named).await?;
        if let Some(network) = self.network_of_private_vip(&found, &vip_subnets) {
            found.nearby_ranges = self.ranges_around(&network).await?;
        }
        self.add_servers(cloud, &mut found, has_server_ports).await?;
        // These come last, so that which ports are read doesn't depend on the present members.
        self.add_subnets(&mut found, self.dual_stack_member_subnets()).await?;
        if let (Ok(floating), true) = (&spec.address.floating, self.may_allocate(cloud)) {
            found.floating_source =
                floating_source(self.referenced, floating, vip_subnets.first()).await?;
        }
        found.bad_references = self.bad_references().await?;
        Ok(found)
    }

    fn load_balancer(&self) -> Option<&LoadBalancer> {
        self.ownership.map(Ownership::load_balancer)
    }

    /// One in ERROR may be replaced, perhaps by another provider's.
    fn working_load_balancer(&self) -> Option<&LoadBalancer> {
        self.load_balancer().filter(|it| it.provisioning_status != ProvisioningStatus::Error)
    }

    fn members(&self) -> Vec<&Member> {
        self.ownership.into_iter().chain(self.standby).flat_map(Ownership::members).collect()
    }

    /// The VIP subnets of the existing load balancers, then those of a new one. IPv4 comes first in
    /// each.
    fn vip_subnets(&self, placement: &Lookup<VipPlacement>) -> Vec<SubnetId> {
        let mut new = match placement {
            Lookup::Found(placement) => placement.subnets().collect(),
            _ => Vec::new(),
        };
        new.sort_by_key(|subnet| subnet.cidr);
        let present = self.ownership.into_iter().chain(self.standby);
        let present = present.flat_map(|it| it.load_balancer().vips());
        present.filter_map(|(_, id)| id).chain(new.iter().map(|it| &it.id)).cloned().collect()
    }

    fn named_subnets(&self, vip_subnets: &[SubnetId]) -> BTreeSet<SubnetId> {
        let backends = &self.spec.backends;
        let named = backends.subnet.iter().flatten().chain(&backends.default_subnet);
        named.chain(vip_subnets).cloned().collect()
    }

    /// Any member's subnet can cost a load balancer its additional VIP.
    fn dual_stack_member_subnets(&self) -> BTreeSet<SubnetId> {
        let dual_stack = self.ownership.filter(|it| !it.load_balancer().additional_vips.is_empty());
        let members = dual_stack.into_iter().flat_map(|it| it.tree.members());
        members.filter_map(|member| member.subnet_id.clone()).collect()
    }

    async fn add_subnets(
        &self,
        found: &mut ReferencedResources,
        ids: BTreeSet<SubnetId>,
    ) -> Result<()> {
        for id in ids {
            if found.subnet(&id).is_none() {
                found.subnets.extend(self.referenced.subnet(&id).await?);
            }
        }
        Ok(())
    }

    fn network_of_private_vip(
        &self,
        found: &ReferencedResources,
        ids: &[SubnetId],
    ) -> Option<NetworkId> {
        let mut subnets = ids.iter().filter_map(|id| found.subnet(id));
        Some(subnets.find(|it| self.spec.is_private_by_default(it.cidr.addr()))?.network_id.clone())
    }

    async fn ranges_around(&self, network: &NetworkId) -> Result<Vec<IpNet>> {
        let mut subnets = self.referenced.subnets_on(slice::from_ref(network)).await?;
        for id in self.referenced.subnets_routed_to(network).await? {
            subnets.extend(self.referenced.subnet(&id).await?);
        }
        Ok(subnets.into_iter().map(|subnet| subnet.cidr).collect())
    }

    /// The servers' ports, and their subnets and groups.
    async fn add_servers(
        &self,
        cloud: &mut CloudResources,
        found: &mut ReferencedResources,
        has_server_ports: bool,
    ) -> Result<()> {
        let (backends, family) = (&self.spec.backends, self.spec.address.family);
        let needs_rules = self.depends_on_server_groups(cloud, found);
        let needs_subnets = needs_rules || self.spec.manages_group(cloud);
        let has_no_backend = backends.selection.is_err() || !backends.candidates.has_family(family);
        if !has_server_ports && (needs_subnets || has_no_backend || self.has_unplaced_server(found))
        {
            cloud.server_ports = self.resources.all_server_ports(&backends.all).await?;
        }
        if has_no_backend {
            found.member_servers = Some(self.member_servers(cloud).await?);
        }
        if !needs_subnets {
            return Ok(());
        }
        let of_members = self.members().into_iter().filter_map(|it| it.subnet_id.as_ref());
        let subnets = cloud.server_ports.subnets.iter().chain(of_members).cloned().collect();
        self.add_subnets(found, subnets).await?;
        if needs_rules {
            let groups = cloud.server_ports.groups.iter().cloned().collect();
            found.server_groups = match self.referenced.groups(groups).await {
                // The planner takes a group that it isn't shown as unknown.
                Err(error) if !error.is_transient() => Vec::new(),
                groups => groups?,
            };
        }
        Ok(())
    }

    /// Whether the plan needs the rules of the servers' other security groups. With a managed
    /// group, they may bypass the source ranges. Without one, they may block health checks.
    fn depends_on_server_groups(
        &self,
        cloud: &CloudResources,
        found: &ReferencedResources,
    ) -> bool {
        let spec = self.spec;
        if self.standby.is_some() || self.would_change_provider(found) {
            return true;
        }
        let can =
            self.working_load_balancer().map(|it| Capabilities::new(cloud.version, &it.provider));
        if spec.manages_group(cloud) {
            let has_ranges = spec.firewall.source_ranges.as_ref().is_ok_and(|it| !it.is_empty());
            return (has_ranges || !found.nearby_ranges.is_empty())
                && can.is_none_or(|can| can.keeps_client_address);
        }
        let pools = self.ownership.into_iter().flat_map(Ownership::pools);
        let monitored: HashSet<_> =
            pools.filter_map(|(port, it)| it.monitor.as_ref().and(Some(port))).collect();
        spec.default_monitors().any(|(port, _)| !monitored.contains(&port))
            && can.is_none_or(|can| can.http)
    }

    fn would_change_provider(&self, found: &ReferencedResources) -> bool {
        let (Lookup::Found(placement), Some(present)) = (&found.placement, self.load_balancer())
        else {
            return false;
        };
        let next = Provider::choose(&self.spec.creation.provider, &placement.providers).expected;
        next.is_none_or(|next| !is_same_provider(next, &present.provider))
    }

    /// Whether it takes Neutron to tell some server's address or subnet.
    fn has_unplaced_server(&self, found: &ReferencedResources) -> bool {
        let spec = self.spec;
        let Ok(chosen) = &spec.backends.subnet else { return true };
        let subnets = KnownSubnets {
            ranges: found.subnets.iter().map(|subnet| subnet.cidr).collect(),
            member_range: chosen.as_ref().and_then(|id| found.subnet(id)).map(|it| it.cidr),
            families: spec.address.families().collect(),
        };
        let candidates = &spec.backends.candidates;
        !candidates.with_pods().all(|server| subnets.can_place(server))
            || candidates.server_set().is_some_and(|set| !set.is_within(subnets))
    }

    /// Finds out which servers have the members' addresses now, and adds their ports.
    async fn member_servers(&self, cloud: &mut CloudResources) -> Result<HashMap<String, String>> {
        let addresses: Vec<_> = self.members().iter().map(|member| member.address).collect();
        let ports = self.resources.ports_with_addresses(&addresses).await?;
        let others = ports.iter().filter(|it| !self.spec.backends.all.has_device(&it.device_id));
        let ids: BTreeSet<ServerId> = others.filter_map(|it| it.device_id.parse().ok()).collect();
        let names: Vec<_> = ids.iter().map(|id| self.referenced.server_name(id)).collect();
        let names = try_join_all(names).await?;
        cloud.add_ports(ports);
        Ok(ids.iter().zip(names).filter_map(|(id, name)| Some((id.to_string(), name?))).collect())
    }

    fn may_allocate(&self, cloud: &CloudResources) -> bool {
        let address = &self.spec.address;
        let can_have_one = match self.ownership {
            Some(it) => {
                it.role == Role::Owner
                    && it.load_balancer().vip_address.is_some_and(|vip| vip.is_ipv4())
            }
            None => address.families().any(|family| family == IpFamily::V4),
        };
        let present = match address.asked_in(IpFamily::V4) {
            Ok(Some(asked)) => cloud.floating_ip_at(asked),
            _ => self.load_balancer().and_then(|it| cloud.floating_ip_on(it)),
        };
        can_have_one && address.is_public() && present.is_none()
    }

    /// Only a certificate that no listener has yet is checked.
    async fn bad_references(&self) -> Result<HashMap<String, Finding>> {
        let mut bad = HashMap::new();
        for url in self.new_references() {
            let Ok(certificate) = url.parse::<Certificate>() else { continue };
            let fault = match self.referenced.has_certificate(&certificate).await {
                Ok(Some(true)) => continue,
                Ok(Some(false)) => {
                    "Barbican has none with that ID; correct default-tls-container-ref".to_owned()
                }
                Ok(None) => {
                    "the catalog has no Barbican; set container-store=external if it is kept elsewhere"
                        .to_owned()
                }
                // Fail the pass during a takeover. Otherwise a Barbican outage would keep the TLS
                // setting from being recorded as held.
                Err(error) if error.is_transient() && self.spec.claim.record.is_none() => {
                    return Err(error);
                }
                Err(error) => error.to_string(),
            };
            let message = format!("the TLS {certificate} can't be used: {fault}");
            bad.insert(url.clone(), Reason::InvalidConfiguration.blocks(message));
        }
        Ok(bad)
    }

    fn new_references(&self) -> BTreeSet<&String> {
        let listeners = self.ownership.into_iter().flat_map(|it| &it.tree.listeners);
        let used: HashSet<_> = listeners.flat_map(|it| &it.default_tls_container_ref).collect();
        let can_be_checked = self.spec.certificates.references_are_in_barbican;
        let new = self.spec.tls().filter_map(|tls| match tls {
            Tls::Reference(url) if can_be_checked && !used.contains(url) => Some(url),
            _ => None,
        });
        new.collect()
    }
}
