//! Kubernetes objects, reduced to the fields that the controllers read.

mod any_service;
mod labels;
mod node;
mod provider_id;
mod region;
mod service;
mod wire;

use std::{collections::BTreeMap, fmt, net::IpAddr, sync::Arc};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

pub(crate) use self::region::{REGION_ANNOTATION, REGION_LABEL, label_value};
pub use self::{
    any_service::AnyService,
    labels::Labels,
    node::*,
    provider_id::*,
    service::*,
    wire::{Received, Unreadable, Wire},
};

/// A kind of object that an informer keeps.
pub trait Object: Clone + PartialEq + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    type Spec: wire::Part;
    type Status: wire::Part;

    /// None for an object that no controller cares about.
    fn from_wire(wire: Wire<Self>) -> Option<Self>;
    fn meta(&self) -> &Meta;
    fn meta_mut(&mut self) -> &mut Meta;

    fn reference(&self) -> ObjectReference {
        let Meta { key, uid, .. } = self.meta();
        ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some(Self::KIND.to_owned()),
            namespace: key.namespace.as_deref().map(str::to_owned),
            name: Some(key.name.to_string()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        }
    }
}

/// Names an object of a known kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Option<Arc<str>>,
    pub name: Arc<str>,
}

impl Key {
    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self {
            namespace: metadata.namespace.as_deref().map(Arc::from),
            name: metadata.name.as_deref().unwrap_or_default().into(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Tells an object from an earlier or later one of the same name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Uid(Arc<str>);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Meta {
    pub key: Key,
    pub uid: Uid,
    pub resource_version: String,
    pub deleting: bool,
    pub annotations: BTreeMap<String, String>,
}

impl Meta {
    /// Keeps only the annotations whose keys are `wanted`: others can be large.
    fn take(metadata: &mut ObjectMeta, wanted: impl Fn(&str) -> bool) -> Self {
        let annotations = metadata.annotations.take().unwrap_or_default();
        Self {
            key: Key::of(metadata),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            resource_version: metadata.resource_version.take().unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            annotations: annotations.into_iter().filter(|(key, _)| wanted(key)).collect(),
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum IpFamily {
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
}

impl IpFamily {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

impl fmt::Display for IpFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}
