//! Values for the node and route planners' tests.

use k8s_openapi::api::core::v1::Taint;
use kube_support::Object;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::Node;

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

/// A node with nothing but a name.
pub fn node(name: &str) -> Node {
    Node::from_wire(parse(json!({"metadata": {"name": name, "uid": name}}))).unwrap()
}

pub fn taint(key: &str) -> Taint {
    Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() }
}

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
