//! Clusters that share a project never touch each other's load balancers.

use harness::{Builder, Permission, ServiceExt, ValueExt, json};

use crate::{stage::*, upstream::Upstream};

/// A controller for `stage` with the cluster name of `other`.
fn with_name_of(stage: &Stage, other: &Stage) -> Builder {
    stage.builder(&[OVN]).flag(format!("--cluster-name={}", other.cluster.name()))
}

/// Copies a Service as a backup tool does: annotations and node ports, but no status.
async fn restore(from: &Stage, to: &Stage, name: &str) {
    let service = from.cluster.service(name).await;
    let copy = json!({"metadata": {"annotations": service.metadata.annotations}, "spec": {"ports": service.spec.unwrap().ports}});
    to.cluster.create_service(name, copy).await;
}

#[tokio::test]
async fn two_clusters_of_one_name_each_get_their_own_load_balancer() {
    let (a, b) = Stage::neighbours().await;
    let _controllers = (a.controller(&[OVN]).await, with_name_of(&b, &a).start().await);
    let (first, second) =
        tokio::join!(a.expose("web", json!({}), json!({})), b.expose("web", json!({}), json!({})));
    assert_ne!(first.id, second.id);

    b.delete("web").await;
    assert_eq!(first.members(80).await, a.members_on("web", &a.servers).await);
    assert_eq!(a.allocated().await, set(a.address("web").await));
}

#[tokio::test]
async fn upstreams_load_balancer_in_a_cluster_of_the_same_name_is_not_taken() {
    let (a, b) = Stage::neighbours().await;
    a.create("web", json!({}), json!({})).await;
    let theirs = Upstream { ovn: true, ..Upstream::default() }.serve(&a, "web").await;
    let before = (theirs.get().await, theirs.floating_ip().await);
    let controller = with_name_of(&b, &a).start().await;

    assert_ne!(b.expose("web", json!({}), json!({})).await.id, theirs.id);
    b.delete("web").await;

    restore(&a, &b, "web").await;
    assert!(b.condition("web", "NotOwned").await.contains("adopt: \"true\""));
    let writes = controller.cloud_writes().len();
    b.delete("web").await;
    b.event("web", "LoadBalancerLeftAlone").await;
    assert_eq!(controller.cloud_writes().len(), writes);
    assert_eq!((theirs.get().await, theirs.floating_ip().await), before);
}

#[tokio::test]
async fn a_restored_backup_takes_over_a_marked_load_balancer_only_when_told_to() {
    let (old, new) = Stage::neighbours().await;
    let _old_controller =
        old.builder(&[OVN, FAST_RESYNC]).allow(Permission::READ_NAMESPACES).start().await;
    let controller = new.builder(&[OVN]).allow(Permission::READ_NAMESPACES).start().await;
    let balancer = old.expose("web", json!({}), json!({})).await;
    let address = old.address("web").await.unwrap();

    restore(&old, &new, "web").await;
    new.event_saying("web", "SyncLoadBalancerFailed", "adopt: \"true\"").await;
    assert!(controller.cloud_writes().is_empty());

    new.annotate("web", json!({"adopt": "true"})).await;
    assert_eq!(new.ready("web").await.id, balancer.id);
    assert_eq!(new.address("web").await.as_ref(), Some(&address));
    assert_eq!(balancer.members(80).await, new.members_on("web", &new.servers).await);
    assert_eq!(balancer.get().await.text("name"), new.name_of("web"));
    assert_eq!(new.annotation("web", "adopt").await, None);

    old.condition("web", "NotOwned").await;
    old.delete("web").await;
    assert_eq!(
        (balancer.listening().await, balancer.public_address().await),
        (set(["TCP:80"]), Some(address))
    );
}

#[tokio::test]
async fn another_clusters_load_balancer_is_shared_as_a_guest() {
    let (a, b) = Stage::neighbours().await;
    a.create("web", json!({}), json!({})).await;
    let theirs = Upstream { ovn: true, ..Upstream::default() }.serve(&a, "web").await;
    let before = (
        theirs.tags().await,
        theirs.listener(80).await["id"].clone(),
        theirs.members(80).await,
        theirs.public_address().await,
    );
    let _controller = b.controller(&[]).await;

    b.expose("web", json!({"load-balancer-id": theirs.id}), ports(&[81])).await;
    assert_eq!(theirs.get().await.text("name"), a.name_of("web"));
    assert_eq!(theirs.members(81).await, b.members_on("web", &b.servers).await);

    b.delete("web").await;
    assert_eq!(theirs.listening().await, set(["TCP:80"]));
    assert_eq!(
        (
            theirs.tags().await,
            theirs.listener(80).await["id"].clone(),
            theirs.members(80).await,
            theirs.public_address().await
        ),
        before
    );
}

#[tokio::test]
async fn another_projects_load_balancer_is_ignored_even_by_an_administrator() {
    let tenant = Stage::lab().await;
    tenant.create("web", json!({INTERNAL: "true"}), json!({})).await;
    let theirs = Upstream { ovn: true, ..Upstream::default() }.build(&tenant, "web").await;
    let before = theirs.get().await;
    let stage =
        Stage { cloud: tenant.cloud.admin(), cluster: tenant.cluster.clone(), servers: Vec::new() };
    let _controller = stage.controller(&[OVN]).await;

    assert_ne!(stage.ready("web").await.id, theirs.id);
    stage
        .create("guest", json!({"load-balancer-id": theirs.id, INTERNAL: "true"}), ports(&[81]))
        .await;
    stage.condition_saying("guest", "NotOwned", "another project").await;
    stage.delete("web").await;
    assert_eq!(theirs.get().await, before);
}

#[tokio::test]
async fn a_new_cluster_name_is_written_into_names_and_tags() {
    let stage = Stage::new().await;
    let former = format!("--cluster-name=former-{}", stage.cluster.name());
    let controller = stage.builder(&["create-monitor = true"]).flag(former).start().await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    stage
        .expose(
            "guest",
            json!({"load-balancer-id": balancer.id, "enable-health-monitor": "false"}),
            ports(&[81]),
        )
        .await;
    let address = stage.cluster.service("web").await.address().unwrap().to_owned();
    drop(controller);

    let _controller = stage.controller(&["create-monitor = true"]).await;
    stage.event("web", "LoadBalancerRename").await;
    let (name, guest) = (stage.name_of("web"), stage.name_of("guest"));
    let sharers = async || {
        set(balancer.tags().await.into_iter().filter(|tag| tag.starts_with("kube_service_")))
    };
    harness::eventually_eq("the tags", set([&name, &guest]), sharers).await;
    assert_eq!(balancer.get().await.text("name"), name);
    assert_eq!(balancer.listener(80).await["tags"], json!([name]));
    assert_eq!(balancer.listener(81).await.text("name"), format!("listener_0_{guest}"));
    assert_eq!(balancer.pool(80).await.text("name"), format!("pool_0_{name}"));
    assert_eq!(balancer.monitor(80).await.text("name"), format!("monitor_0_{name}"));

    let ip = stage.floating_ip(&address).await.unwrap();
    stage.delete("guest").await;
    stage.delete("web").await;
    assert!(stage.cloud.neutron().find(&format!("floatingips/{}", ip.id())).await.is_none());
}
