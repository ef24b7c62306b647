//! A simulated cloud as another cloud's second region.

use std::net::SocketAddr;

use http::Uri;
use serde_json::Value;

use crate::api::Fields;
use crate::proxy::{forward, loopback_address};
use crate::traffic::{Backend, Listeners, Response};
use crate::{Request, Service, SimulatedCloud};

/// Dereferences to the region's own cloud, whose faults and log are separate from the first's.
///
/// Regions share a Keystone. The first cloud's catalog may be other tests' too, so it is left as
/// it is: logins pass through a relay, which adds this region's endpoints to the answer and has
/// them accept its token.
pub struct SecondRegion {
    cloud: SimulatedCloud,
    auth_url: String,
    _relay: Listeners,
}

impl SecondRegion {
    pub const NAME: &str = "RegionTwo";

    /// For the tenant of `manifest`, which is the lab's `lab.json` or a simulated cloud's.
    pub async fn beside(manifest: &Value) -> Self {
        let cloud = SimulatedCloud::start_for(Some(manifest["tenant"].text("project_id"))).await;
        let keystone = loopback_address(manifest["urls"].text("keystone"));
        let (relay, (socket, origin)) = (Listeners::new(), Listeners::bind());
        relay.serve(socket, Relay { keystone, cloud: cloud.clone() });
        Self { cloud, auth_url: format!("{origin}/v3"), _relay: relay }
    }

    /// Lines for cloud.conf that add the region.
    pub fn config(&self) -> String {
        format!("[Global]\nauth-url = {}\nregions = {}", self.auth_url, Self::NAME)
    }
}

impl std::ops::Deref for SecondRegion {
    type Target = SimulatedCloud;

    fn deref(&self) -> &SimulatedCloud {
        &self.cloud
    }
}

#[derive(Clone)]
struct Relay {
    keystone: SocketAddr,
    cloud: SimulatedCloud,
}

impl Backend for Relay {
    fn service_at(&self, _: &Uri) -> Option<Service> {
        Some(Service::Keystone)
    }

    async fn answer(&self, request: &Request) -> Option<Response> {
        let (mut head, body) = forward(request, self.keystone).await?.into_parts();
        let Some(token) = head.headers.get("x-subject-token") else {
            return Some(Response::from_parts(head, body));
        };
        let entries = self.cloud.accept_as_region(SecondRegion::NAME, token.to_str().ok()?);
        let mut body: Value = serde_json::from_slice(&body).ok()?;
        body["token"]["catalog"].as_array_mut()?.extend(entries);
        head.headers.remove("content-length");
        Some(Response::from_parts(head, body.to_string().into()))
    }
}
