//! What the controllers would do, found by their own planners and without a write.

use serde::Serialize;

use crate::{
    Regions,
    cluster::Node,
    runtime::{self, KubeError},
    settings::Settings,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Preview {
    pub kind: Kind,
    pub name: String,
    /// Why a Service is or would be closed to clients that it has had, and how to keep it open.
    pub closings: Vec<String>,
    pub changes: Vec<Change>,
    /// What an operator should know, although nothing would be done about it.
    pub notes: Vec<String>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    Node,
    Route,
    Service,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub description: String,
    pub interrupts_traffic: bool,
}

/// A failure that concerns no single object.
#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
    #[error(transparent)]
    Cloud(#[from] openstack_client::Error),
}

pub async fn preview(
    client: kube::Client,
    regions: Regions,
    settings: Settings,
) -> Result<Vec<Preview>, PreviewError> {
    let (cloud, atlas) = (&regions.home, regions.atlas());
    let mut nodes = runtime::list::<Node>(&client).await?;
    let mut previews = crate::node::preview(&regions, &settings, &nodes).await;
    if let Some(settings) = &settings.route {
        previews.extend(crate::route::preview(cloud, &atlas, settings, &nodes).await);
    }
    if let Some(settings) = settings.service {
        nodes.retain(|node| atlas.counts_as_home(node));
        previews.extend(crate::service::preview(&client, cloud, settings, &nodes).await?);
    }
    Ok(previews)
}
