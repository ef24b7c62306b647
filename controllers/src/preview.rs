//! What the controllers would do, found by their own planners and without a write.

use kube_support::Listing;

use crate::{
    cluster::Node,
    regions::Regions,
    report::{Kind, Preview, PreviewError},
    settings::Settings,
};

pub async fn preview(
    client: kube::Client,
    regions: Regions,
    settings: Settings,
) -> Result<Vec<Preview>, PreviewError> {
    let (cloud, region_names) = (&regions.home, regions.names());
    let Listing { objects: mut nodes, unreadable } =
        kube_support::list_all::<Node>(&client).await?;
    let mut previews = crate::node::preview(&regions, &settings, &nodes).await;
    previews.extend(unreadable.iter().map(|node| Preview::of_unreadable(Kind::Node, node)));
    let unreadable = Vec::from_iter(unreadable.into_iter().map(|node| node.key));
    if let Some(settings) = &settings.route {
        let routes =
            crate::route::preview(&client, cloud, &region_names, settings, &nodes, &unreadable);
        previews.extend(routes.await);
    }
    if let Some(settings) = settings.service {
        nodes.retain(|node| region_names.counts_as_home(node));
        previews
            .extend(crate::service::preview(&client, cloud, settings, nodes, unreadable).await?);
    }
    Ok(previews)
}
