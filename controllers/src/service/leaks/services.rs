//! Reads the Services and nodes for a survey.

use std::net::IpAddr;

use kube_support::KubeError;
use load_balancer::{
    leaks::{Cluster, ResourcesInUse, SurveyError},
    spec::Server,
};
use openstack_client::key_manager::Certificate;

use crate::{
    cluster::{AnyService, Node},
    service::{
        annotations::{ADDRESS, ID, RECORD, TLS_CERTIFICATE},
        backends,
        cluster_id::ClusterId,
    },
};

pub struct ClusterReader(pub kube::Client);

impl ClusterReader {
    /// None if the role may not read it.
    pub async fn cluster_id(&self) -> Result<Option<String>, KubeError> {
        ClusterId::new(self.0.clone()).get().await
    }
}

pub(super) fn unreadable(error: KubeError) -> SurveyError {
    SurveyError::Cluster(error.to_string())
}

impl Cluster for ClusterReader {
    async fn add_resources_in_use(&self, in_use: &mut ResourcesInUse) -> Result<(), SurveyError> {
        let listing = kube_support::list_all::<AnyService>(&self.0).await.map_err(unreadable)?;
        listing.objects.iter().for_each(|service| add_user(in_use, service));
        in_use.unreadable.extend(listing.unreadable.iter().map(ToString::to_string));
        Ok(())
    }

    async fn servers(&self) -> Result<Vec<Server>, SurveyError> {
        let nodes = kube_support::list::<Node>(&self.0).await.map_err(unreadable)?;
        Ok(nodes.iter().map(|node| backends::server(node)).collect())
    }
}

pub(super) fn add_user(in_use: &mut ResourcesInUse, service: &AnyService) {
    let (meta, record) = (&service.meta, RECORD.on(&service.meta));
    let address = |text: &String| text.trim().parse::<IpAddr>().ok();
    let recorded = record.iter().flat_map(|it| [&it.id].into_iter().chain(&it.replaced));
    in_use.uids.insert(meta.uid.to_string());
    in_use.load_balancers.extend(ID.on(meta).into_iter().chain(recorded.cloned()));
    in_use
        .addresses
        .extend(ADDRESS.on(meta).into_iter().chain(record.as_ref().and_then(|it| it.reserved)));
    in_use.addresses.extend(service.addresses.iter().filter_map(address));
    let asked = [address(&service.asked_address), record.and_then(|record| record.requested)];
    in_use.asked.extend(asked.into_iter().flatten().map(|asked| (asked, meta.key.to_string())));
    // The key may have a port's suffix.
    for (_, url) in meta.annotations.iter().filter(|(key, _)| key.starts_with(TLS_CERTIFICATE.key))
    {
        if let Ok(Certificate::Secret(id)) = url.trim().parse() {
            in_use.secrets.insert(id);
        }
    }
    if service.has_load_balancer {
        let namespace = meta.key.namespace.as_deref().unwrap_or_default();
        in_use.names.insert((namespace.to_owned(), meta.key.name.to_string()));
    }
}
