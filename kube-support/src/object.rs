//! A kind of object, reduced to the fields that are read. That keeps a page of Nodes, with their
//! image lists and managed fields, small.

use std::{collections::BTreeMap, fmt, sync::Arc};

use derive_more::Display;
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time};
use kube::{api::ObjectMeta, core::GroupVersion};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// A kind of object that an informer keeps.
pub trait Object: Clone + PartialEq + Send + Sync + 'static {
    /// Empty for the core group.
    const GROUP: &'static str = "";
    const VERSION: &'static str = "v1";
    const KIND: &'static str;
    const PLURAL: &'static str;
    /// The API server takes no strategic merge patch of a custom resource.
    const IS_CUSTOM: bool = false;
    type Spec: SpecOrStatus;
    type Status: SpecOrStatus;

    /// None for an object that no controller cares about.
    fn from_wire(wire: Wire<Self>) -> Option<Self>;
    fn meta(&self) -> &Meta;
    fn meta_mut(&mut self) -> &mut Meta;

    fn reference(&self) -> ObjectReference {
        let Meta { key, uid, .. } = self.meta();
        ObjectReference {
            api_version: Some(GroupVersion::gv(Self::GROUP, Self::VERSION).api_version()),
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
    pub fn of(metadata: &ObjectMeta) -> Self {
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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display)]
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
    pub fn take(metadata: &mut ObjectMeta, wanted: impl Fn(&str) -> bool) -> Self {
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

/// A spec or a status.
pub trait SpecOrStatus: Clone + Default + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Default + DeserializeOwned + Send + Sync + 'static> SpecOrStatus for T {}

/// An object as the API server sends it.
#[derive(Clone, Deserialize)]
#[serde(bound = "")]
pub struct Wire<T: Object> {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: T::Spec,
    #[serde(default)]
    pub status: T::Status,
}

/// For a field that the API server doesn't validate: a value that we can't parse counts as none.
pub fn if_valid<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).ok())
}

pub(crate) fn slim_metadata<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slim {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
    }

    let slim = Slim::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: slim.name,
        namespace: slim.namespace,
        uid: slim.uid,
        resource_version: slim.resource_version,
        generation: slim.generation,
        deletion_timestamp: slim.deletion_timestamp,
        labels: slim.labels,
        annotations: slim.annotations,
        finalizers: slim.finalizers,
        ..ObjectMeta::default()
    })
}
