use std::time::Duration;

use k8s_openapi::api::core::v1::Taint;

use super::plan::{
    KeepReason, Missing, OUT_OF_SERVICE_TAINT, OurTaint, Plan, ServerState, TaintChange, plan,
    taints_after,
};
use crate::{
    cluster::{
        ConditionStatus, Node, PROJECT_ANNOTATION, REGION_ANNOTATION, REGION_LABEL, SHUTDOWN_TAINT,
    },
    fixtures::{node, taint},
    settings::LifecycleSettings,
};

const MINUTE: Duration = Duration::from_secs(60);
const SETTINGS: LifecycleSettings = LifecycleSettings {
    monitor_period: Duration::from_secs(5),
    delete_missing: true,
    out_of_service_after: Some(MINUTE),
};

fn silent_node() -> Node {
    Node { provider_id: Some("openstack:///server".into()), ..node("n") }
}

fn missing() -> Missing {
    Missing {
        server: "server".parse().unwrap(),
        twice: true,
        project: "ours".parse().unwrap(),
        region: Some("one".into()),
        among_several: false,
        nova_shows_other_nodes: true,
        runs_on: None,
    }
}

fn shut_down(settled_for: Option<Duration>) -> ServerState {
    ServerState::ShutDown { settled_for }
}

fn retainted(node: Node, server: &ServerState, settings: &LifecycleSettings) -> Node {
    match plan(&node, server, settings) {
        Plan::Retaint(changes) => Node { taints: taints_after(&node, &changes), ..node },
        Plan::Nothing => node,
        other => panic!("{other:?}"),
    }
}

fn keys(node: &Node) -> Vec<&str> {
    node.taints.iter().map(|taint| taint.key.as_str()).collect()
}

/// Every combination of what the guard looks at.
#[test]
fn a_node_is_deleted_exactly_when_nothing_is_in_doubt() {
    let mut deletions = 0;
    for flags in 0..16 {
        let [ready, twice, nova_shows_other_nodes, delete_missing] =
            [1, 2, 4, 8].map(|bit| flags & bit != 0);
        for project in [None, Some("ours"), Some("theirs")] {
            for region in [None, Some("one"), Some("two")] {
                let mut node = silent_node();
                node.ready = if ready { ConditionStatus::True } else { ConditionStatus::Unknown };
                node.meta
                    .annotations
                    .extend(project.map(|id| (PROJECT_ANNOTATION.into(), id.into())));
                region.into_iter().for_each(|name| node.labels.set(REGION_LABEL, name));
                let server =
                    ServerState::Missing(Missing { twice, nova_shows_other_nodes, ..missing() });
                let plan = plan(&node, &server, &LifecycleSettings { delete_missing, ..SETTINGS });

                let right_project = project.map_or(nova_shows_other_nodes, |id| id == "ours");
                let right_region = region.map_or(nova_shows_other_nodes, |name| name == "one");
                let proven = !ready && twice && delete_missing && right_project && right_region;
                assert_eq!(matches!(plan, Plan::Delete(_)), proven, "{node:?} {server:?}");
                deletions += usize::from(proven);
            }
        }
    }
    assert_eq!(deletions, 5);
}

#[test]
fn a_kept_node_has_a_reason() {
    let server = ServerState::Missing(Missing { nova_shows_other_nodes: false, ..missing() });
    let expected = Plan::Keep(missing().server, KeepReason::NoEvidence);
    assert_eq!(plan(&silent_node(), &server, &SETTINGS), expected);
}

#[test]
fn without_a_configured_region_the_project_alone_proves_nothing() {
    let mut node = silent_node();
    node.meta.annotations.insert(PROJECT_ANNOTATION.into(), "ours".into());
    let planned = |node: &Node, nova_shows_other_nodes| {
        let server =
            ServerState::Missing(Missing { region: None, nova_shows_other_nodes, ..missing() });
        plan(node, &server, &SETTINGS)
    };
    assert_eq!(planned(&node, false), Plan::Keep(missing().server, KeepReason::NoEvidence));
    node.labels.set(REGION_LABEL, "two");
    let unproven = KeepReason::UnprovenRegion("two".into());
    assert_eq!(planned(&node, false), Plan::Keep(missing().server, unproven));
    assert_eq!(planned(&node, true), Plan::Delete(missing().server));
}

#[test]
fn among_several_regions_only_the_nodes_own_can_say_that_its_server_is_gone() {
    let server = ServerState::Missing(Missing { among_several: true, ..missing() });
    for (id, recorded, label, keep_reason) in [
        ("openstack://one/server", None, None, None),
        ("openstack:///server", Some("one"), None, None),
        ("openstack:///server", None, Some("one"), None),
        ("openstack:///server", None, None, Some(KeepReason::UnknownRegion)),
        (
            "openstack:///server",
            Some("two"),
            Some("one"),
            Some(KeepReason::SeenElsewhere("two".into())),
        ),
        (
            "openstack:///server",
            Some("one"),
            Some("two"),
            Some(KeepReason::OtherRegion("two".into())),
        ),
    ] {
        let mut node = Node { provider_id: Some(id.into()), ..node("n") };
        node.meta.annotations.extend(recorded.map(|it| (REGION_ANNOTATION.into(), it.into())));
        label.into_iter().for_each(|label| node.labels.set(REGION_LABEL, label));
        let expected = match keep_reason {
            Some(keep_reason) => Plan::Keep(missing().server, keep_reason),
            None => Plan::Delete(missing().server),
        };
        assert_eq!(plan(&node, &server, &SETTINGS), expected);
    }
}

#[test]
fn out_of_service_needs_the_setting_the_time_an_idle_server_and_a_provider_id() {
    let off = LifecycleSettings { out_of_service_after: None, ..SETTINGS };
    for (node, settled_for, settings) in [
        (silent_node(), Some(MINUTE / 2), &SETTINGS),
        (silent_node(), None, &SETTINGS),
        (silent_node(), Some(Duration::MAX), &off),
        (node("matched-by-name"), Some(MINUTE), &SETTINGS),
    ] {
        let only_shutdown = Plan::Retaint(vec![TaintChange::Add(OurTaint::Shutdown)]);
        assert_eq!(plan(&node, &shut_down(settled_for), settings), only_shutdown);
    }
}

#[test]
fn both_taints_stay_until_the_node_is_ready() {
    let node = Node { taints: vec![taint("theirs")], ..silent_node() };
    let node = retainted(node, &shut_down(Some(MINUTE)), &SETTINGS);
    assert_eq!(keys(&node), ["theirs", SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT]);
    for server in [shut_down(Some(MINUTE)), ServerState::MayBeUp] {
        assert_eq!(plan(&node, &server, &SETTINGS), Plan::Nothing);
    }
    let ready = Node { ready: ConditionStatus::True, ..node };
    assert_eq!(keys(&retainted(ready, &shut_down(Some(MINUTE)), &SETTINGS)), ["theirs"]);
}

#[test]
fn an_operators_out_of_service_taint_is_neither_doubled_nor_removed() {
    let theirs = Taint { value: Some("nodeshutdown".into()), ..taint(OUT_OF_SERVICE_TAINT) };
    let node = Node { taints: vec![theirs.clone()], ..silent_node() };
    let node = retainted(node, &shut_down(Some(MINUTE)), &SETTINGS);
    assert_eq!(keys(&node), [OUT_OF_SERVICE_TAINT, SHUTDOWN_TAINT]);
    let ready = Node { ready: ConditionStatus::True, ..node };
    assert_eq!(retainted(ready, &ServerState::MayBeUp, &SETTINGS).taints, [theirs]);
}
