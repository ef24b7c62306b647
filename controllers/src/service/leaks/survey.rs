//! Reads the cloud and then the cluster. In that order, whatever was made for a new Service is
//! seen together with that Service.

use std::collections::HashSet;

use futures::future::try_join_all;
use openstack_client::{
    Cloud, ErrorKind,
    key_manager::StoredSecret,
    load_balancer::{Filter, LoadBalancer, Member, Octavia},
};
use serde::Serialize;

use super::{
    find::Finder,
    leak::Leak,
    stock::{Scope, Stock},
    users::Users,
};
use crate::{
    cluster::{AnyService, Node, Uid},
    runtime::{self, KubeError},
    service::{cluster_id::ClusterId, names::CERTIFICATE_PREFIX},
};

#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
    #[error("cannot read the project's resources: {0}")]
    Cloud(#[from] openstack_client::Error),
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub resources: Vec<Leak>,
    /// What could not be looked at, for a lasting reason.
    pub notes: Vec<String>,
    /// With any of these, the list is incomplete.
    pub errors: Vec<String>,
    /// The IDs of all that was seen, in use or not.
    #[serde(skip)]
    pub(super) present: HashSet<String>,
    #[serde(skip)]
    pub(super) has_read_secrets: bool,
}

pub struct Surveyor {
    pub cloud: Cloud,
    /// Only a destroyed cluster may go without.
    pub client: Option<kube::Client>,
    pub scope: Scope,
}

impl Surveyor {
    /// None if the role may not read it.
    pub async fn cluster_id(client: &kube::Client) -> Result<Option<Uid>, KubeError> {
        ClusterId::new(client.clone()).get().await
    }

    pub async fn survey(&self) -> Result<Findings, SurveyError> {
        let mut findings = Findings::default();
        let octavia = self.cloud.load_balancer().await?;
        let mut stock = self.stock(octavia.as_ref()).await?;
        match self.secrets().await {
            Ok(secrets) => (stock.secrets, findings.has_read_secrets) = (secrets, true),
            // Many credentials have no role in Barbican, and need none.
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                findings.notes.push(format!("secrets were not checked: {error}"));
            }
            Err(error) => findings.errors.push(format!("cannot list secrets: {error}")),
        }
        let mut users = Users::default();
        self.add_users(&mut users).await?;
        if self.add_details(octavia.as_ref(), &mut stock, &users).await? {
            self.add_users(&mut users).await?;
        }
        if self.scope.id.is_none() {
            findings.notes.push(
                "nothing can be proven without the cluster's ID; use a kubeconfig that may get the namespace kube-system".to_owned(),
            );
        }
        findings.resources = Finder { scope: &self.scope, stock: &stock, users: &users }.find();
        if !users.unreadable.is_empty() {
            let doubt = "but a Service can't be read, and may be using it";
            findings.resources =
                findings.resources.into_iter().map(|it| it.doubted(doubt)).collect();
            findings.errors.extend(users.unreadable);
        }
        findings.present = stock.ids();
        Ok(findings)
    }

    async fn stock(&self, octavia: Option<&Octavia>) -> openstack_client::Result<Stock> {
        let (neutron, mut stock) = (self.cloud.network(), Stock::default());
        if let Some(octavia) = octavia {
            stock.load_balancers = octavia.load_balancers(&Filter::All).await?;
        }
        // Floating IPs come with routers.
        if neutron.has_extension("router").await? {
            stock.floating_ips = neutron.floating_ips().await?;
        }
        if neutron.has_extension("security-group").await? {
            stock.groups = neutron.security_group_labels().await?;
        }
        Ok(stock)
    }

    async fn secrets(&self) -> openstack_client::Result<Vec<StoredSecret>> {
        match self.cloud.key_manager().await? {
            Some(barbican) => barbican.secrets_named(CERTIFICATE_PREFIX).await,
            None => Ok(Vec::new()),
        }
    }

    async fn add_users(&self, users: &mut Users) -> Result<(), KubeError> {
        if let Some(client) = &self.client {
            let listing = runtime::list_all::<AnyService>(client).await?;
            listing.objects.iter().for_each(|service| users.add(service));
            users.unreadable.extend(listing.unreadable.iter().map(ToString::to_string));
        }
        Ok(())
    }

    /// Reads the evidence on what no Service accounts for, and says whether there was any such.
    async fn add_details(
        &self,
        octavia: Option<&Octavia>,
        stock: &mut Stock,
        users: &Users,
    ) -> Result<bool, SurveyError> {
        let finder = Finder { scope: &self.scope, stock, users };
        let roots: Vec<_> = finder.marked_and_unused().into_iter().cloned().collect();
        let groups: Vec<_> = finder.unused_groups().iter().map(|(it, _)| it.id.clone()).collect();
        let needs_listeners = !roots.is_empty() || !finder.unclaimed_secrets().is_empty();
        if !needs_listeners && groups.is_empty() {
            return Ok(false);
        }
        if let Some(octavia) = octavia.filter(|_| needs_listeners) {
            stock.listeners = octavia.listeners(None).await?;
            for root in roots {
                let members = members(octavia, &root).await?;
                stock.members.insert(root.id, members);
            }
        }
        let neutron = self.cloud.network();
        let addresses: Vec<_> = stock.members.values().flatten().map(|it| it.address).collect();
        stock.ports = neutron.ports_in_groups(&groups).await?;
        stock.ports.extend(neutron.ports_with_addresses(&addresses).await?);
        let floating = stock.floating_ips.iter().filter(|ip| addresses.contains(&ip.address));
        let behind: Vec<_> = floating.filter_map(|ip| ip.port.clone()).collect();
        stock.ports.extend(neutron.ports(&behind).await?);
        let mut seen = HashSet::new();
        stock.ports.retain(|port| seen.insert(port.id.clone()));
        if let Some(client) = &self.client {
            // The server of a Node that can't be read counts as a stranger's, which withholds proof.
            runtime::list::<Node>(client).await?.iter().for_each(|node| stock.nodes.add(node));
        }
        Ok(true)
    }
}

async fn members(octavia: &Octavia, root: &LoadBalancer) -> openstack_client::Result<Vec<Member>> {
    let lists = root.pools.iter().map(|pool| async move {
        match octavia.members(pool).await {
            // The pool has been deleted since the load balancer was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            result => result,
        }
    });
    Ok(try_join_all(lists.collect::<Vec<_>>()).await?.concat())
}
