//! What only a kubelet shows of the DaemonSet.

use std::fs;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::packets::{Client, Exposed, HTTP, LiveCluster, Provider, Setup};
use harness::{Lab, ServiceExt, UNINITIALIZED_TAINT, Value, ValueExt, eventually, json};

use crate::{controller_log, controller_pods, rollout};

#[tokio::test]
async fn the_chart_runs_confined_and_rolls_without_a_gap() {
    let live = LiveCluster::take(Setup::Defaults).await;
    is_confined(&live).await;
    rolls_without_a_gap(&live).await;
}

#[tokio::test]
async fn the_kustomization_runs_confined_and_rolls_without_a_gap() {
    let live = LiveCluster::take_as_it_is().await;
    live.deploy(&["--by=kustomization"]).await;
    is_confined(&live).await;
    rolls_without_a_gap(&live).await;
}

/// As the kernel has it. Being ready, each pod has also passed the kubelet's probe, and has found
/// Keystone by DNS and trusted it by the image's CA roots.
async fn is_confined(live: &LiveCluster) {
    let pods = controller_pods(live).await;
    assert_eq!(pods.len(), 2);
    for pod in pods {
        assert_eq!(pod["status"]["containerStatuses"][0]["ready"], true);
        let script = "cd /proc/$(busybox pidof openstack-cloud-controller-manager) && \
                      cat status mounts maps";
        let seen =
            Lab::get().run(&["exec", pod["spec"].text("nodeName"), "sh", "-c", script]).await;
        for line in [
            "Uid:\t1001\t1001\t1001\t1001",
            "Gid:\t1001\t1001\t1001\t1001",
            "CapBnd:\t0000000000000000",
            "NoNewPrivs:\t1",
            "Seccomp:\t2",
            "overlay / overlay ro,",
        ] {
            assert!(seen.contains(line), "no {line:?} in {seen}");
        }
        assert!(!seen.contains(".so"), "the binary is not static: {seen}");
    }
    assert!(controller_log(live).await.contains("logged in to OpenStack"));
}

/// A leader that is stopped hands the Lease back, so the standby never has to wait it out.
async fn rolls_without_a_gap(live: &LiveCluster) {
    let path =
        "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager";
    let lease = async || live.cluster.send("GET", path, Value::Null).await.unwrap()["spec"].take();
    let first = eventually("a leader", async || {
        Some(lease().await)
            .filter(|it| it["holderIdentity"].as_str().is_some_and(|it| !it.is_empty()))
    })
    .await;
    let expiry = Duration::from_secs(first["leaseDurationSeconds"].as_u64().unwrap());
    let never_expires = async {
        let (mut renewal, mut since) = (Value::Null, Instant::now());
        loop {
            let now = lease().await;
            if now["renewTime"] != renewal && now["holderIdentity"] != "" {
                (renewal, since) = (now["renewTime"].clone(), Instant::now());
            }
            assert!(since.elapsed() < expiry, "the Lease ran out: {now}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let roll = async {
        rollout(live, "restart").await;
        rollout(live, "status").await;
        eventually("another leader", async || {
            let holder = lease().await["holderIdentity"].take();
            holder != "" && holder != first["holderIdentity"]
        })
        .await;
    };
    tokio::select! {
        () = roll => {}
        () = never_expires => {}
    }
}

#[tokio::test]
async fn a_pod_that_distrusts_keystone_is_alive_but_never_ready() {
    let live = LiveCluster::take_as_it_is().await;
    live.deploy(&["--by=kustomization"]).await;
    // The cluster's own CA in place of the image's roots.
    let ca_file = "[Global]\nca-file = /var/run/secrets/kubernetes.io/serviceaccount/ca.crt\n";
    edit_cloud_conf(&live, |text| text.replace("[Global]\n", ca_file)).await;
    let old = controller_pods(&live).await.remove(0);
    live.kubectl(&["delete", "pod", "--namespace=kube-system", old["metadata"].text("name")]).await;

    let name = eventually("a new pod to fail its readiness probe", async || {
        let pods = controller_pods(&live).await;
        let new = pods.iter().find(|it| it["spec"]["nodeName"] == old["spec"]["nodeName"])?;
        let name = new["metadata"].text("name").to_owned();
        let events = live.cluster.events("Pod", &format!("kube-system/{name}")).await;
        let mut messages = events.into_iter().filter_map(|event| event.message);
        messages.any(|it| it.contains("Readiness probe failed: HTTP probe")).then_some(name)
    })
    .await;
    let log = live.kubectl(&["logs", "--namespace=kube-system", &name]).await;
    assert!(log.contains("certificate") && !log.contains("logged in"), "{log}");
    let script = "curl -sSk --noproxy '*' https://127.0.0.1:10258/livez";
    let node = old["spec"].text("nodeName");
    assert_eq!(Lab::get().run(&["exec", node, "sh", "-c", script]).await.trim(), "ok");
    Lab::get().run(&["undeploy"]).await;
}

#[tokio::test]
async fn the_secret_rotates_through_its_volume_and_a_slip_in_it_exposes_nothing() {
    let live = LiveCluster::take_as_it_is().await;
    Lab::get().run(&["undeploy"]).await;
    live.deploy(&["--by=kustomization", "LoadBalancer.internal-lb=true"]).await;
    live.run_pods().await;
    let containers = async || {
        let pods = controller_pods(&live).await;
        let state = |pod: &Value| pod["status"]["containerStatuses"][0]["containerID"].clone();
        pods.iter().map(state).collect::<Vec<_>>()
    };
    let before = containers().await;

    let (keystone, account) = (live.cloud.admin().keystone(), live.cloud.account());
    let user = harness::unique("rotated");
    let fields = json!({"name": user, "password": "rotated", "domain_id": "default"});
    let user_id = keystone.create("users", fields).await.id().to_owned();
    let role = keystone.list("roles?name=member").await.remove(0);
    let grant = format!("projects/{}/users/{user_id}/roles/{}", account.project_id, role.id());
    keystone.put(&grant, Value::Null).await;
    edit_cloud_conf(&live, |text| {
        let text = text.replace("username = tenant", &format!("username = {user}"));
        text.replace(&account.password, "rotated")
    })
    .await;
    await_log(&live, "reloaded the configuration").await;
    // Nova logs who asks, and is asked about a Node that waits to be initialized.
    live.kubectl(&["taint", "node", "n3", &format!("{UNINITIALIZED_TAINT}=true:NoSchedule")]).await;
    live.cluster.await_initialized("n3").await;
    eventually("a request by the new user", async || {
        fs::read_to_string(Lab::get().state().join("logs/nova.log")).unwrap().contains(&user_id)
    })
    .await;

    let web = live.expose(Provider::Ovn, json!({}), json!({})).await;

    edit_cloud_conf(&live, |text| text.replace("[LoadBalancer]", "[LoadBalancr]")).await;
    await_log(&live, "LoadBalancr").await;
    stays_internal(&live, &web, "after-the-slip").await;
    assert_eq!(containers().await, before);

    edit_cloud_conf(&live, |text| {
        text.replace("[LoadBalancr]", "[LoadBalancer]").replace("internal-lb = true", "")
    })
    .await;
    rollout(&live, "restart").await;
    rollout(&live, "status").await;
    stays_internal(&live, &web, "without-the-key").await;
    assert!(controller_log(&live).await.contains("a missing internal-lb"));
    web.delete().await;
    Lab::get().run(&["undeploy"]).await;
}

/// Has the controller make a pass, which sets `tag`.
async fn stays_internal(live: &LiveCluster, web: &Exposed, tag: &str) {
    web.annotate(json!({"pool-tags": tag})).await;
    let balancer = web.load_balancer().await;
    let pool = format!("pools/{}", balancer["pools"][0].id());
    eventually(tag, async || {
        live.cloud.octavia().get(&pool).await.items("tags").contains(&json!(tag))
    })
    .await;

    Client::on(&live.cloud.shared_servers(1).await[0]).is_served(web.socket(HTTP)).await;
    let on_the_vip = format!("floatingips?port_id={}", balancer.text("vip_port_id"));
    assert_eq!(live.cloud.neutron().list(&on_the_vip).await, [Value::Null; 0]);
    assert_eq!(live.cluster.service(&web.name).await.address(), balancer["vip_address"].as_str());
}

/// Waits until both pods have said it.
async fn await_log(live: &LiveCluster, text: &str) {
    for pod in controller_pods(live).await {
        let command = ["logs", "--namespace=kube-system", pod["metadata"].text("name")];
        eventually(&format!("{text:?} in the log"), async || {
            let log = live.kubectl(&command).await;
            if log.contains(text) { Ok(()) } else { Err(log) }
        })
        .await;
    }
}

async fn edit_cloud_conf(live: &LiveCluster, edit: impl FnOnce(String) -> String) {
    let path = "/api/v1/namespaces/kube-system/secrets/cloud-config";
    let secret = live.cluster.send("GET", path, Value::Null).await.unwrap();
    let text =
        String::from_utf8(BASE64_STANDARD.decode(secret["data"].text("cloud.conf")).unwrap());
    let patch = json!({"stringData": {"cloud.conf": edit(text.unwrap())}});
    live.cluster.send("PATCH", path, patch).await.unwrap();
}
