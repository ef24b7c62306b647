//! What the role allows, for a controller that can do without some of it.

use kube::{Api, Resource, api::WatchParams, client::Body, core::Request};

use crate::error::KubeError;

/// A role may allow a list and no watch. kube's watcher finds that out only after it has listed.
pub async fn may_watch<K: Resource + Clone>(api: &Api<K>) -> Result<bool, KubeError> {
    let failure = |error| KubeError::new(format!("watch {}", api.resource_url()), error);
    // No object both has a label and lacks it, so none is sent.
    let nothing = WatchParams::default().labels("none,!none").timeout(1);
    let request = Request::new(api.resource_url()).watch(&nothing, "0");
    let request = request.map_err(|error| failure(kube::Error::BuildRequest(error)))?;
    let reply = api.clone().into_client().send(request.map(Body::from)).await.map_err(failure)?;
    // Any other error is left for the watch itself to report.
    Ok(reply.status().as_u16() != 403)
}
