//! Writes to Kubernetes objects, and reads that bypass the cache.

use std::sync::Arc;

use kube::{
    Api,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    error::KubeError,
    informer::Informer,
    object::{Key, Object},
    received::Received,
};

/// Patches objects of one kind, and shows the results to the kind's informer.
#[derive(Clone)]
pub struct Writer<T> {
    client: kube::Client,
    informer: Informer<T>,
}

impl<T: Object> Writer<T> {
    pub fn new(client: kube::Client, informer: Informer<T>) -> Self {
        Self { client, informer }
    }

    /// Sends a merge patch, strategic where the kind allows. It fails if the object has been
    /// replaced by another of its name; add `metadata.resourceVersion` to make it fail on any
    /// change.
    ///
    /// The result is None if the object is no longer one that we keep.
    pub async fn patch(&self, object: &T, patch: Value) -> Result<Option<Arc<T>>, KubeError> {
        let key = &object.meta().key;
        let reply = self
            .api(key)
            .patch(&key.name, &PatchParams::default(), &with_uid_precondition(object, patch))
            .await;
        self.store_reply(reply, || format!("patch {} {key}", T::KIND))
    }

    /// As [`Self::patch`], through the status subresource.
    pub async fn patch_status(
        &self,
        object: &T,
        patch: Value,
    ) -> Result<Option<Arc<T>>, KubeError> {
        let key = &object.meta().key;
        let reply = self
            .api(key)
            .patch_status(&key.name, &PatchParams::default(), &with_uid_precondition(object, patch))
            .await;
        self.store_reply(reply, || format!("patch the status of {} {key}", T::KIND))
    }

    /// Asks the API server itself. This is a list, because upstream's role can't `get` a Service.
    pub async fn reread(&self, key: &Key) -> Result<Option<Arc<T>>, KubeError> {
        let params = ListParams::default().fields(&format!("metadata.name={}", key.name));
        let page = self.api(key).list(&params).await;
        match page.map(|page| page.items.into_iter().next()).transpose() {
            Some(reply) => self.store_reply(reply, || format!("read {} {key}", T::KIND)),
            None => Ok(None),
        }
    }

    fn api(&self, key: &Key) -> Api<Received<T>> {
        match &key.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &()),
            None => Api::all(self.client.clone()),
        }
    }

    fn store_reply(
        &self,
        reply: kube::Result<Received<T>>,
        action: impl FnOnce() -> String,
    ) -> Result<Option<Arc<T>>, KubeError> {
        let unreadable = |error| kube::Error::SerdeError(serde::de::Error::custom(error));
        reply
            .and_then(|received| self.informer.store_reply(received).map_err(unreadable))
            .map_err(|error| KubeError::new(action(), error))
    }
}

fn with_uid_precondition<T: Object>(object: &T, mut patch: Value) -> Patch<Value> {
    if let Some(fields) = patch.as_object_mut()
        && let Some(metadata) =
            fields.entry("metadata").or_insert_with(|| json!({})).as_object_mut()
    {
        metadata.insert("uid".to_owned(), json!(object.meta().uid));
    }
    if T::IS_CUSTOM { Patch::Merge(patch) } else { Patch::Strategic(patch) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::widget::Widget;

    #[test]
    fn a_custom_resource_gets_a_merge_patch_that_is_bound_to_its_uid() {
        let wire = json!({"metadata": {"name": "a", "uid": "1", "labels": {"zone": "z"}}});
        let widget = Widget::from_wire(serde_json::from_value(wire).unwrap()).unwrap();
        let patch = with_uid_precondition(&widget, json!({"spec": {}}));
        assert_eq!(patch, Patch::Merge(json!({"metadata": {"uid": "1"}, "spec": {}})));
    }
}
