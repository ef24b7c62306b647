//! The recipe for an ingress proxy, as it is shipped.

use std::{fs, net::SocketAddr};

use harness::packets::{Client, HTTP, LiveCluster, Setup};
use harness::{Lab, json};

const RECIPE: &str = include_str!("../../manifests/examples/traefik.yaml");

const BACKEND: &str = "
apiVersion: v1
kind: Service
metadata: { name: behind-traefik }
spec: { selector: { app: web }, ports: [{ port: 8080 }] }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: { name: behind-traefik }
spec:
  ingressClassName: traefik
  rules:
    - host: web
      http:
        paths:
          - { path: /, pathType: Prefix, backend: { service: { name: behind-traefik, port: { number: 8080 } } } }
";

/// The lab has no registry, so Traefik's program is mounted into another image.
async fn install(live: &LiveCluster) {
    let container = json!({
        "name": "traefik",
        "image": "lab.invalid/servers:1",
        "command": ["/traefik"],
        "volumeMounts": [{"name": "program", "mountPath": "/traefik"}],
    });
    let volume = json!({"name": "program", "hostPath": {"path": Lab::get().program("traefik")}});
    let patch = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "traefik", "namespace": "traefik"},
        "spec": {"template": {"spec": {"containers": [container], "volumes": [volume]}}},
    });
    let kustomization =
        json!({"resources": ["recipe.yaml"], "patches": [{"patch": patch.to_string()}]});
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("recipe.yaml"), RECIPE).unwrap();
    fs::write(directory.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    live.kubectl(&["apply", &format!("--kustomize={}", directory.path().display())]).await;
    live.kubectl(&[
        "rollout",
        "status",
        "--namespace=traefik",
        "--timeout=4m",
        "deployment/traefik",
    ])
    .await;
    live.apply(BACKEND).await;
}

async fn pods_learn_the_clients_address(service: &str, live: &LiveCluster) {
    let address = live.cluster.await_address(service).await.parse().unwrap();
    let (client, target) = (Client::outside(), SocketAddr::new(address, HTTP));
    let header = format!("x-forwarded-for: {}\r", client.address_for(target));
    for answer in client.is_served(target).await {
        assert!(answer.head.to_lowercase().contains(&header), "{answer:?}");
    }
}

#[tokio::test]
async fn pods_behind_traefik_learn_the_clients_address_on_both_providers() {
    let live = LiveCluster::share(Setup::Defaults).await;
    install(&live).await;
    pods_learn_the_clients_address("traefik/traefik", &live).await;

    // The recipe's Service again, as it is to be on OVN.
    let spec = json!(live.cluster.service("traefik/traefik").await.spec);
    let on_ovn = json!({
        "metadata": {"annotations": {"loadbalancer.openstack.org/lb-provider": "ovn"}},
        "spec": {
            "externalTrafficPolicy": spec["externalTrafficPolicy"],
            "selector": spec["selector"],
            "ports": [{"port": HTTP, "targetPort": spec["ports"][0]["targetPort"]}],
        },
    });
    live.cluster.create_service("traefik/on-ovn", on_ovn).await;
    pods_learn_the_clients_address("traefik/on-ovn", &live).await;

    live.kubectl(&["delete", "ingress,service", "behind-traefik"]).await;
    live.kubectl(&["delete", "namespace", "traefik"]).await;
}
