//! Reads every object of a kind once, for commands that don't watch.

use std::sync::Arc;

use kube::{Api, api::ListParams};
use tracing::warn;

use crate::{
    error::KubeError,
    object::Object,
    received::{Received, UnreadableObject},
};

/// A page is held whole while it is parsed, so this bounds the memory that a list takes.
pub(crate) const PAGE_SIZE: u32 = 100;

/// Every object of a kind.
pub struct Listing<T> {
    pub objects: Vec<Arc<T>>,
    pub unreadable: Vec<UnreadableObject>,
}

/// The objects of [`list_all`] that can be read, for a caller to whom absence means nothing.
pub async fn list<T: Object>(client: &kube::Client) -> Result<Vec<Arc<T>>, KubeError> {
    let Listing { objects, unreadable } = list_all(client).await?;
    unreadable.iter().for_each(|error| warn!("{error}"));
    Ok(objects)
}

pub async fn list_all<T: Object>(client: &kube::Client) -> Result<Listing<T>, KubeError> {
    let api = Api::<Received<T>>::all(client.clone());
    let mut params = ListParams::default().limit(PAGE_SIZE);
    let mut listing = Listing { objects: Vec::new(), unreadable: Vec::new() };
    loop {
        let page = api
            .list(&params)
            .await
            .map_err(|error| KubeError::new(format!("list {}", T::PLURAL), error))?;
        for received in page.items {
            match received.read() {
                Ok(object) => listing.objects.extend(object.map(Arc::new)),
                Err(error) => listing.unreadable.push(error),
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(listing);
        }
    }
}
