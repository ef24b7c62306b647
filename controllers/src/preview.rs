//! What the controllers would do, found by their own planners and without a write.

use serde::Serialize;

use crate::{
    Regions,
    cluster::{Node, Unreadable},
    runtime::{self, KubeError, Listing},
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

impl Preview {
    pub(crate) fn of_unreadable(kind: Kind, object: &Unreadable) -> Self {
        let (name, error) = (object.key.to_string(), Some(object.to_string()));
        Self { kind, name, closings: Vec::new(), changes: Vec::new(), notes: Vec::new(), error }
    }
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
    let Listing { objects: mut nodes, unreadable } = runtime::list_all::<Node>(&client).await?;
    let mut previews = crate::node::preview(&regions, &settings, &nodes).await;
    previews.extend(unreadable.iter().map(|node| Preview::of_unreadable(Kind::Node, node)));
    let unreadable = Vec::from_iter(unreadable.into_iter().map(|node| node.key));
    if let Some(settings) = &settings.route {
        let routes = crate::route::preview(&client, cloud, &atlas, settings, &nodes, &unreadable);
        previews.extend(routes.await);
    }
    if let Some(settings) = settings.service {
        nodes.retain(|node| atlas.counts_as_home(node));
        previews
            .extend(crate::service::preview(&client, cloud, settings, &nodes, &unreadable).await?);
    }
    Ok(previews)
}
