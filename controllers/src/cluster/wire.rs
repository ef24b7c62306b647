//! An object as the API server sends it. Only the fields that we read are kept, which keeps a page
//! of Nodes, with their image lists and managed fields, small.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, api::ObjectMeta, core::DynamicResourceScope};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use super::{Key, Object};

pub trait Part: Clone + Default + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Default + DeserializeOwned + Send + Sync + 'static> Part for T {}

#[derive(Clone, Deserialize)]
#[serde(bound = "")]
pub struct Wire<T: Object> {
    #[serde(deserialize_with = "slim_metadata")]
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: T::Spec,
    #[serde(default)]
    pub(super) status: T::Status,
}

/// An item of a list, a watch or a reply. One that can't be parsed doesn't fail the others.
#[derive(Clone, Deserialize)]
#[serde(bound = "", from = "Unparsed")]
pub struct Received<T: Object> {
    metadata: ObjectMeta,
    parts: Result<(T::Spec, T::Status), String>,
}

#[derive(Deserialize)]
struct Unparsed {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    spec: Option<Value>,
    status: Option<Value>,
}

/// An object that exists, and whose spec or status can't be parsed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {kind} {key}: {cause}; correct that field")]
pub struct Unreadable {
    pub key: Key,
    kind: &'static str,
    cause: String,
}

impl<T: Object> From<Unparsed> for Received<T> {
    fn from(Unparsed { metadata, spec, status }: Unparsed) -> Self {
        let parts = part("spec", spec).and_then(|spec| Ok((spec, part("status", status)?)));
        Self { metadata, parts }
    }
}

fn part<P: Part>(name: &str, value: Option<Value>) -> Result<P, String> {
    let parsed = value.map(serde_json::from_value).transpose();
    parsed.map(Option::unwrap_or_default).map_err(|error| format!("in its {name}, {error}"))
}

impl<T: Object> Received<T> {
    /// None for an object that no controller cares about.
    pub fn read(self) -> Result<Option<T>, Unreadable> {
        let Self { metadata, parts } = self;
        match parts {
            Ok((spec, status)) => Ok(T::from_wire(Wire { metadata, spec, status })),
            Err(cause) => Err(Unreadable { key: Key::of(&metadata), kind: T::KIND, cause }),
        }
    }
}

/// For a field that the API server doesn't validate: a value that we can't parse counts as none.
pub(super) fn if_valid<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).ok())
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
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

impl<T: Object> fmt::Debug for Received<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", T::KIND, Key::of(&self.metadata))
    }
}

impl<T: Object> Resource for Received<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        T::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        cluster::{Node, Service},
        fixtures::parse,
    };

    /// Go takes this time, and it is later than any that `Time` can hold.
    const LAST_SECOND: &str = "9999-12-31T23:59:59Z";

    #[test]
    fn a_condition_needs_no_usable_time() {
        for time in [Value::Null, json!(LAST_SECOND)] {
            let ours =
                json!({"type": "LoadBalancerReady", "status": "True", "lastTransitionTime": time});
            let service: Received<Service> = parse(json!({
                "metadata": {"name": "web"},
                "spec": {"type": "LoadBalancer"},
                "status": {"conditions": [{"type": "Other"}, ours]},
            }));
            assert_eq!(service.read().unwrap().unwrap().ready.unwrap().status, "True");
        }
    }

    #[test]
    fn a_taint_needs_no_usable_time() {
        let taint = json!({"key": "a", "effect": "NoExecute", "timeAdded": LAST_SECOND});
        let node: Received<Node> = parse(json!({"metadata": {}, "spec": {"taints": [taint]}}));
        assert!(node.read().unwrap().unwrap().has_taint("a"));
    }

    #[test]
    fn an_unreadable_item_names_itself_and_spares_its_list() {
        let list: Vec<Received<Node>> = parse(json!([
            {"metadata": {"name": "odd"}, "status": {"addresses": 7}},
            {"metadata": {"name": "fine"}, "status": null},
        ]));
        let read = Vec::from_iter(list.into_iter().map(Received::read));
        let error = read[0].as_ref().unwrap_err().to_string();
        assert!(error.starts_with("cannot read Node odd: in its status, invalid type"), "{error}");
        assert!(matches!(&read[1], Ok(Some(node)) if node.name() == "fine"));
    }
}
