use serde_json::{Value, json};

use crate::{
    cluster::{Node, Service},
    fixtures::parse,
};
use kube_support::Received;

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
