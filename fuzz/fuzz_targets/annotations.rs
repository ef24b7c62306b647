//! Each line of the input is `key=value`: an annotation, whose usual prefix may be left out, or one
//! of the two fields of the spec that the API server passes on as text.

#![no_main]

use std::num::NonZeroUsize;

use controllers::{
    cluster::Service,
    service::{
        settings::{LoadBalancerSettings, ServiceSettings},
        validate,
    },
};
use kube_support::Object;
use serde_json::json;

fn service(input: &str) -> Service {
    let mut metadata = json!({"namespace": "web", "name": "front", "uid": "uid"});
    let mut spec = json!({"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30080}]});
    for (key, value) in input.lines().filter_map(|line| line.split_once('=')) {
        match key {
            "loadBalancerIP" => spec[key] = json!(value),
            "loadBalancerSourceRanges" => spec[key] = value.split(',').collect(),
            _ if key.contains('/') => metadata["annotations"][key] = json!(value),
            _ => {
                metadata["annotations"][format!("loadbalancer.openstack.org/{key}")] = json!(value)
            }
        }
    }
    let wire = serde_json::from_value(json!({"metadata": metadata, "spec": spec}));
    Service::from_wire(wire.expect("a valid Service")).expect("a Service of ours")
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let classes = [("dmz".to_owned(), Default::default())].into();
    let settings = ServiceSettings {
        cluster_name: "kubernetes".to_owned(),
        concurrency: NonZeroUsize::MIN,
        accept_new: true,
        cluster_cidrs: Vec::new(),
        load_balancer: LoadBalancerSettings { classes, ..Default::default() },
    };
    assert!(validate(service(input), &settings).iter().all(|problem| !problem.is_empty()));
});
