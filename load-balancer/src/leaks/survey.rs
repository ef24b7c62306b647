//! Reads the cloud and then the cluster. In that order, whatever was made for a new Service is
//! seen together with that Service.

use std::collections::HashSet;

use openstack_client::{
    Cloud, ErrorKind,
    key_manager::StoredSecret,
    load_balancer::{Filter, Octavia},
};
use serde::Serialize;

use super::{
    find::{Finder, find},
    in_use::ResourcesInUse,
    leak::Leak,
    project::{CleanupScope, Project},
};
use crate::{
    naming::CERTIFICATE_PREFIX,
    observe::{CloudReader, ReadResources},
    spec::Server,
};

/// The cluster whose Services and nodes show which resources are in use.
pub trait Cluster {
    async fn add_resources_in_use(&self, in_use: &mut ResourcesInUse) -> Result<(), SurveyError>;
    /// The nodes' servers. A server that is missing here counts as foreign, so nothing that leads
    /// to it is deleted.
    async fn servers(&self) -> Result<Vec<Server>, SurveyError>;
}

#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    #[error("{0}")]
    Cluster(String),
    #[error("cannot read the project's resources: {0}")]
    Cloud(#[from] openstack_client::Error),
}

#[derive(Debug, Default, Serialize)]
pub struct Survey {
    pub resources: Vec<Leak>,
    /// What could not be looked at, for a lasting reason.
    pub notes: Vec<String>,
    /// With any of these, the list is incomplete.
    pub errors: Vec<String>,
    /// The IDs of all that was seen, in use or not.
    #[serde(skip)]
    pub present: HashSet<String>,
    #[serde(skip)]
    pub has_read_secrets: bool,
}

pub struct Surveyor<C> {
    pub cloud: Cloud,
    /// None only when cleaning up after a destroyed cluster.
    pub cluster: Option<C>,
    pub scope: CleanupScope,
}

impl<C: Cluster> Surveyor<C> {
    pub async fn survey(&self) -> Result<Survey, SurveyError> {
        let mut survey = Survey::default();
        let octavia = self.cloud.octavia_if_listed().await?;
        let mut project = self.project(octavia.as_ref()).await?;
        match self.secrets().await {
            Ok(secrets) => (project.secrets, survey.has_read_secrets) = (secrets, true),
            // Many credentials have no role in Barbican, and need none.
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                survey.notes.push(format!("secrets were not checked: {error}"));
            }
            Err(error) => survey.errors.push(format!("cannot list secrets: {error}")),
        }
        let mut in_use = ResourcesInUse::default();
        self.add_resources_in_use(&mut in_use).await?;
        if self.add_details(octavia.as_ref(), &mut project, &in_use).await? {
            self.add_resources_in_use(&mut in_use).await?;
        }
        if self.scope.id.is_none() {
            survey.notes.push(
                "nothing can be proven without the cluster's ID; use a kubeconfig that may get the namespace kube-system".to_owned(),
            );
        }
        survey.resources = find(Finder { scope: &self.scope, project: &project, in_use: &in_use });
        if !in_use.unreadable.is_empty() {
            let doubt = "but a Service can't be read, and may be using it";
            survey.resources = survey.resources.into_iter().map(|it| it.unproven(doubt)).collect();
            survey.errors.extend(in_use.unreadable);
        }
        survey.present = project.ids();
        Ok(survey)
    }

    async fn project(&self, octavia: Option<&Octavia>) -> openstack_client::Result<Project> {
        let (neutron, mut project) = (self.cloud.network(), Project::default());
        if let Some(octavia) = octavia {
            project.load_balancers = octavia.load_balancers(&Filter::All).await?;
        }
        if neutron.has_floating_ips().await? {
            project.floating_ips = neutron.floating_ips().await?;
        }
        if neutron.has_extension("security-group").await? {
            project.groups = neutron.security_group_summaries().await?;
        }
        Ok(project)
    }

    async fn secrets(&self) -> openstack_client::Result<Vec<StoredSecret>> {
        match self.cloud.barbican_if_listed().await? {
            Some(barbican) => barbican.secrets_named(CERTIFICATE_PREFIX).await,
            None => Ok(Vec::new()),
        }
    }

    async fn add_resources_in_use(&self, in_use: &mut ResourcesInUse) -> Result<(), SurveyError> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        cluster.add_resources_in_use(in_use).await
    }

    /// Reads the listeners, members and ports of resources that no Service uses. Returns false if
    /// there are none.
    async fn add_details(
        &self,
        octavia: Option<&Octavia>,
        project: &mut Project,
        in_use: &ResourcesInUse,
    ) -> Result<bool, SurveyError> {
        let finder = Finder { scope: &self.scope, project, in_use };
        let unused: Vec<_> = finder.marked_and_unused().into_iter().cloned().collect();
        let groups: Vec<_> = finder.unused_groups().iter().map(|(it, _)| it.id.clone()).collect();
        let needs_listeners = !unused.is_empty() || !finder.unused_secrets().is_empty();
        if !needs_listeners && groups.is_empty() {
            return Ok(false);
        }
        if needs_listeners && let Some(octavia) = octavia {
            project.listeners = octavia.listeners(None).await?;
            let cloud_reader = CloudReader::new(&self.cloud);
            for load_balancer in unused {
                project.trees.insert(
                    load_balancer.id.clone(),
                    cloud_reader.with_parts(load_balancer).await?,
                );
            }
        }
        let neutron = self.cloud.network();
        let addresses: Vec<_> =
            project.trees.values().flat_map(|tree| tree.members()).map(|it| it.address).collect();
        project.ports = neutron.ports_in_groups(&groups).await?;
        project.ports.extend(neutron.ports_with_addresses(&addresses).await?);
        let floating = project.floating_ips.iter().filter(|ip| addresses.contains(&ip.address));
        let behind: Vec<_> = floating.filter_map(|ip| ip.port.clone()).collect();
        project.ports.extend(neutron.ports(&behind).await?);
        let mut seen = HashSet::new();
        project.ports.retain(|port| seen.insert(port.id.clone()));
        if let Some(cluster) = &self.cluster {
            project.servers = cluster.servers().await?;
        }
        Ok(true)
    }
}
