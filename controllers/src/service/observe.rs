//! Gathers what the plan for one Service depends on, and no more.

use std::{collections::HashSet, net::IpAddr};

use futures::future::try_join_all;
use openstack_client::{
    Cloud, ErrorKind, LoadBalancerId, Result,
    key_manager::Certificate,
    load_balancer::{ApiVersion, Filter, LoadBalancer, Octavia, ProvisioningStatus},
    network::{FloatingIp, Port},
};

use super::{
    desired::Desired,
    finding::{Finding, Reason},
    inventory::Inventory,
    names::Marks,
    observed::{Observed, Refusals, Tree},
    ownership::{Resolution, Role, resolve},
    placement,
    plan::addresses,
    settings::{ContainerStore, LoadBalancerSettings},
};
use crate::cluster::{IpFamily, Transport, Uid};

pub struct Observer<'a> {
    pub cloud: &'a Cloud,
    pub octavia: &'a Octavia,
    pub inventory: &'a Inventory,
    pub settings: &'a LoadBalancerSettings,
    pub desired: &'a Desired,
}

/// What is known once the load balancer has been identified.
struct Target {
    tree: Option<Tree>,
    may_allocate: bool,
}

impl Observer<'_> {
    pub async fn observe(&self, cluster: Option<Uid>, refusals: Refusals) -> Result<Observed> {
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
            subnets: Vec::new(),
            site: None,
            floating_source: None,
            certificate_problem: None,
            refusals,
        };
        let has_node_ports = self.add_evidence(&mut observed).await?;
        if !self.desired.service.wants_load_balancer() {
            return Ok(observed);
        }
        let target = match resolve(self.desired, &observed) {
            Resolution::Absent => {
                Target { tree: None, may_allocate: self.desired.family == IpFamily::V4 }
            }
            Resolution::Found { standing, .. }
                if !standing.tree.root.provisioning_status.is_busy() =>
            {
                Target {
                    tree: Some(standing.tree.clone()),
                    may_allocate: standing.role == Role::Owner
                        && standing.tree.root.vip_address.is_some_and(|vip| vip.is_ipv4()),
                }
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
        let asked = desired.address.ok().flatten().filter(|_| desired.is_public());
        let requested = desired.claim.record.as_ref().and_then(|record| record.requested);
        let is_accounted_for = |address: IpAddr| {
            address.is_ipv6()
                || found.iter().any(|ip| ip.address == address)
                || roots.iter().any(|root| root.vip_address == Some(address))
        };
        let others = [asked, desired.claim.address, requested]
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

    async fn add_surroundings(
        &self,
        observed: &mut Observed,
        target: &Target,
        has_node_ports: bool,
    ) -> Result<()> {
        let (desired, manages_groups) = (self.desired, self.settings.manage_security_groups);
        let root = target.tree.as_ref().map(|tree| &tree.root);
        if root.is_none_or(|root| root.provisioning_status == ProvisioningStatus::Error) {
            observed.site = Some(placement::site(self.octavia, self.inventory, desired).await?);
        }
        let site = observed.site.iter().flatten().map(|site| &site.subnet.id).next();
        let vip_subnet = root.and_then(|root| root.vip_subnet_id.as_ref()).or(site).cloned();

        let chosen = desired.member_subnet.as_ref().ok().and_then(Option::as_ref);
        let wanted = [
            chosen,
            self.settings.placement.subnet.as_ref(),
            vip_subnet.as_ref().filter(|_| manages_groups),
        ];
        for id in wanted.into_iter().flatten() {
            observed.subnets.extend(self.inventory.subnet(id).await?);
        }
        let has_hidden_nics = chosen.and_then(|id| observed.subnet(id)).is_some_and(|subnet| {
            desired
                .nodes
                .iter()
                .any(|node| !addresses(node, desired.family).any(|ip| subnet.cidr.contains(&ip)))
        });
        if !has_node_ports && (manages_groups || has_hidden_nics || desired.member_subnet.is_err())
        {
            let ports = self.node_ports().await?;
            add_ports(observed, ports);
        }

        let lacks_address = match desired.address {
            Ok(Some(asked)) => observed.floating_ip_at(asked).is_none(),
            _ => root.and_then(|root| observed.floating_ip_on(root)).is_none(),
        };
        if target.may_allocate
            && desired.is_public()
            && lacks_address
            && let Ok(request) = &desired.floating
        {
            observed.floating_source = Some(
                placement::floating_source(self.inventory, request, vip_subnet.as_ref()).await?,
            );
        }
        observed.certificate_problem = self.check_certificate(target.tree.as_ref()).await?;
        Ok(())
    }

    /// Only a certificate that no listener has yet is checked, so that trouble with Barbican
    /// doesn't touch Services that are running.
    async fn check_certificate(&self, tree: Option<&Tree>) -> Result<Option<Finding>> {
        let Some(url) = self
            .desired
            .protocols
            .as_ref()
            .ok()
            .and_then(|protocols| protocols.certificate.as_ref())
        else {
            return Ok(None);
        };
        let is_used = tree
            .iter()
            .flat_map(|tree| &tree.listeners)
            .any(|listener| listener.default_tls_container_ref.as_ref() == Some(url));
        let is_needed =
            self.desired.service.spec.ports.iter().any(|port| port.protocol == Transport::Tcp);
        let to_check =
            is_needed && !is_used && self.settings.container_store == ContainerStore::Barbican;
        let Some(certificate) = url.parse::<Certificate>().ok().filter(|_| to_check) else {
            return Ok(None);
        };
        let fault = match self.cloud.key_manager().await? {
            None => {
                "the catalog has no Barbican; set container-store=external if it is kept elsewhere"
                    .to_owned()
            }
            Some(barbican) => match barbican.exists(&certificate).await {
                Ok(true) => return Ok(None),
                Ok(false) => {
                    "Barbican has none with that ID; correct default-tls-container-ref".to_owned()
                }
                // A takeover happens once, and must not mistake this for a setting that isn't used.
                Err(error) if error.is_transient() && self.desired.claim.record.is_none() => {
                    return Err(error);
                }
                Err(error) => error.to_string(),
            },
        };
        Ok(Some(
            Reason::InvalidConfiguration
                .because(format!("the TLS {certificate} can't be used: {fault}")),
        ))
    }
}

/// The later reading of a port replaces the earlier one.
fn add_ports(observed: &mut Observed, mut ports: Vec<Port>) {
    ports.append(&mut observed.ports);
    let mut seen = HashSet::new();
    ports.retain(|port| seen.insert(port.id.clone()));
    observed.ports = ports;
}
