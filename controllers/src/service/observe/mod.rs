//! Gathers what the plan for one Service depends on, and no more.

mod other_services;
mod surroundings;

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use futures::future::try_join_all;
use openstack_client::{
    Cloud, ErrorKind, LoadBalancerId, Result,
    load_balancer::{ApiVersion, Filter, LoadBalancer, Octavia},
    network::{FloatingIp, Port},
};

use self::surroundings::Target;
use super::{
    desired::Desired,
    inventory::Inventory,
    names::Marks,
    observed::{Certificates, Observed, Pacing, Refusals, Tree},
    ownership::{Resolution, resolve},
    settings::LoadBalancerSettings,
    tls::{self, KeyPairs},
};
use crate::cluster::{IpFamily, Service, Uid};

pub struct Observer<'a> {
    pub cloud: &'a Cloud,
    pub octavia: &'a Octavia,
    pub inventory: &'a Inventory,
    pub settings: &'a LoadBalancerSettings,
    pub desired: &'a Desired,
    /// Lists the cluster's Services, which few passes need.
    pub services: &'a (dyn Fn() -> Vec<Arc<Service>> + Sync),
}

impl Observer<'_> {
    pub async fn observe(
        &self,
        cluster: Option<Uid>,
        secrets: KeyPairs,
        refusals: Refusals,
        pacing: Pacing,
    ) -> Result<Observed> {
        let version = self.octavia.version().await?;
        let roots = self.candidates(version).await?;
        let trees =
            try_join_all(roots.iter().map(|root| self.inventory.tree(self.octavia, root.clone())));
        let (load_balancers, floating_ips, groups) = tokio::try_join!(
            trees,
            self.floating_ips(&roots),
            self.inventory.groups_named(self.desired.names.group())
        )?;
        let mut observed = Observed {
            version,
            project: self.cloud.project().await?,
            cluster,
            ports: self
                .inventory
                .ports_in_groups(groups.iter().map(|group| group.id.clone()).collect())
                .await?,
            load_balancers,
            floating_ips,
            groups,
            node_groups: Vec::new(),
            subnets: Vec::new(),
            surrounding_ranges: Vec::new(),
            member_servers: None,
            address_holder: None,
            failed_monitor: None,
            site: None,
            floating_source: None,
            certificates: Certificates {
                bad_references: HashMap::new(),
                secrets,
                stored: tls::stored(self.cloud, self.desired).await,
            },
            refusals,
            pacing,
        };
        let has_node_ports = self.add_evidence(&mut observed).await?;
        if !self.desired.service.wants_load_balancer() {
            return Ok(observed);
        }
        let target = match resolve(self.desired, &observed) {
            Resolution::Absent => Target::absent(self.desired),
            Resolution::Found { standing, .. }
                if !standing.tree.root.provisioning_status.is_busy() =>
            {
                Target::found(self.desired, &standing)
            }
            _ => return Ok(observed),
        };
        self.add_surroundings(&mut observed, &target, has_node_ports).await?;
        Ok(observed)
    }

    async fn candidates(&self, version: ApiVersion) -> Result<Vec<LoadBalancer>> {
        let (names, claimed) = (&self.desired.names, self.desired.claimed_id());
        let has_tags = version >= ApiVersion::TAGS;
        let by_name = vec![Filter::Named(names.service.clone()), Filter::Named(names.legacy())];
        let first = if has_tags { vec![Filter::AnyTag(names.marks())] } else { by_name.clone() };
        let mut listing = self.inventory.load_balancers(self.octavia, first).await?;
        let mut found: Vec<_> = listing
            .found
            .iter()
            .filter(|root| self.is_marked(root) || claimed == Some(&root.id))
            .cloned()
            .collect();

        // Absence from a list proves nothing, so one that the Service names is asked for by ID.
        if let Some(id) = claimed.filter(|id| found.iter().all(|root| root.id != **id)) {
            found.extend(self.visible(id).await?);
        }
        if found.is_empty() || !has_tags {
            if has_tags && !listing.is_complete {
                listing = self.inventory.load_balancers(self.octavia, by_name).await?;
            }
            let is_named =
                |root: &&LoadBalancer| root.name == names.service || root.name == names.legacy();
            found.extend(listing.found.iter().filter(is_named).cloned());
        }
        let mut seen = HashSet::new();
        found.retain(|root| seen.insert(root.id.clone()));
        Ok(found)
    }

    fn is_marked(&self, root: &LoadBalancer) -> bool {
        let is_mark = |tag: &String| tag.ends_with(self.desired.names.uid.as_str());
        root.tags.iter().any(is_mark)
            && self.desired.names.marks().iter().any(|mark| Marks(&root.tags).has(mark))
    }

    /// Octavia answers 403 for another project's load balancer. A 403 for our own, after a change
    /// of policy, would have failed the list before this.
    async fn visible(&self, id: &LoadBalancerId) -> Result<Option<LoadBalancer>> {
        match self.octavia.load_balancer(id).await {
            Err(error) if error.kind() == ErrorKind::Forbidden && !self.has_used(id) => Ok(None),
            result => result,
        }
    }

    fn has_used(&self, id: &LoadBalancerId) -> bool {
        self.desired.claim.record.as_ref().is_some_and(|record| record.id == *id)
    }

    async fn floating_ips(&self, roots: &[LoadBalancer]) -> Result<Vec<FloatingIp>> {
        let desired = self.desired;
        let vip_ports = roots
            .iter()
            .filter_map(|root| root.vip_port_id.clone())
            .chain(desired.annotated.port.clone());
        let mut found = self.inventory.floating_ips_on(vip_ports.collect()).await?;
        let asked = desired.address_in(IpFamily::V4).ok().flatten().filter(|_| desired.is_public());
        let requested = desired.claim.record.as_ref().and_then(|record| record.requested);
        let is_accounted_for = |address: IpAddr| {
            address.is_ipv6()
                || found.iter().any(|ip| ip.address == address)
                || roots.iter().flat_map(LoadBalancer::vips).any(|(vip, _)| vip == address)
        };
        let others = [asked, desired.claim.address, requested, desired.reserved()]
            .into_iter()
            .flatten()
            .filter(|address| !is_accounted_for(*address))
            .collect();
        found.extend(self.inventory.floating_ips_at(others).await?);
        Ok(found)
    }

    /// Reads whose ports the members of unmarked load balancers are. Says whether that included
    /// the nodes' ports.
    async fn add_evidence(&self, observed: &mut Observed) -> Result<bool> {
        let is_in_question =
            |tree: &&Tree| !self.is_marked(&tree.root) && !tree.root.provisioning_status.is_busy();
        let in_question: Vec<_> = observed.load_balancers.iter().filter(is_in_question).collect();
        if in_question.is_empty() {
            return Ok(false);
        }
        let mut ports = self.node_ports().await?;
        let ours: HashSet<_> = ports
            .iter()
            .flat_map(|port| &port.fixed_ips)
            .map(|ip| (ip.ip_address, Some(&ip.subnet_id)))
            .collect();
        let members =
            in_question.iter().flat_map(|tree| &tree.pools).flat_map(|pool| &pool.members);
        let unknown: Vec<_> = members
            .filter(|member| !ours.contains(&(member.address, member.subnet_id.as_ref())))
            .map(|member| member.address)
            .collect();
        ports.extend(self.inventory.neutron.ports_with_addresses(&unknown).await?);
        add_ports(observed, ports);
        Ok(true)
    }

    async fn node_ports(&self) -> Result<Vec<Port>> {
        self.inventory
            .ports_of_servers(
                self.desired.cluster_nodes.iter().filter_map(|node| node.server_id()).collect(),
            )
            .await
    }
}

/// The later reading of a port replaces the earlier one.
fn add_ports(observed: &mut Observed, mut ports: Vec<Port>) {
    ports.append(&mut observed.ports);
    let mut seen = HashSet::new();
    ports.retain(|port| seen.insert(port.id.clone()));
    observed.ports = ports;
}
