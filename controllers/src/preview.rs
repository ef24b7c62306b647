//! What the controllers would do, found by their own planners and without a write.

use openstack_client::Cloud;
use serde::Serialize;

use crate::{
    cluster::Node,
    runtime::{self, KubeError},
    settings::Settings,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Preview {
    pub kind: Kind,
    pub name: String,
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
    cloud: Cloud,
    settings: Settings,
) -> Result<Vec<Preview>, PreviewError> {
    let nodes = runtime::list::<Node>(&client).await?;
    let mut previews = crate::node::preview(&cloud, &settings, &nodes).await;
    if let Some(settings) = &settings.route {
        previews.extend(crate::route::preview(&cloud, settings, &nodes).await);
    }
    if let Some(settings) = settings.service {
        previews.extend(crate::service::preview(&client, &cloud, settings, &nodes).await?);
    }
    Ok(previews)
}
