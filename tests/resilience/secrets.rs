//! No secret reaches a log, an event, a status or a command's output, whatever goes wrong.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use harness::{Cloud, Cluster, Controller, Value, ValueExt, eventually, json, pod_cidrs};
use simulated_cloud::{Fault, Request, SimulatedCloud};

use crate::{BINARY, quick_cloud};

#[tokio::test]
async fn a_password_stays_out_of_text_logs() {
    let simulated = quick_cloud().await;
    let cloud = Cloud::simulated(&simulated);
    search(&simulated, &cloud.global_section(), &cloud.account().password, "text").await;
}

#[tokio::test]
async fn an_application_credential_stays_out_of_json_logs() {
    let simulated = quick_cloud().await;
    let cloud = Cloud::simulated(&simulated);
    let path = format!("users/{}/application_credentials", cloud.account().user_id);
    let credential = cloud.keystone().create(&path, json!({"name": "controller"})).await;
    let (url, id, secret) = (cloud.url("keystone"), credential.id(), credential.text("secret"));
    let global = format!(
        "[Global]\nauth-url = {url}\nregion = {}\napplication-credential-id = {id}\n\
         application-credential-secret = {secret}\n",
        cloud.region(),
    );
    search(&simulated, &global, secret, "json").await;
}

/// An error that quotes the request, credentials and all, as services in debug mode do.
fn echo(status: u16, request: &Request) -> Fault {
    let message = format!("echo of {} with {}", request.header("x-auth-token"), request.body);
    let body = json!({"error": {"code": status, "message": message}, "faultstring": message});
    Fault::json(status, body)
}

async fn search(simulated: &SimulatedCloud, global: &str, credential: &str, format: &str) {
    let (cluster, cloud) = (Cluster::lease().await, Cloud::simulated(simulated));
    let mut faults = (0..).map(|n: u32| n % 12);
    simulated.traffic().inject(move |request| match faults.next() {
        Some(0) => Some(echo(401, request)),
        Some(3) => Some(echo(500, request)),
        Some(6) => Some(Fault::Truncate),
        _ => None,
    });
    let builder = Controller::builder(BINARY, &cluster, &cloud).global(global).routes();
    let builder =
        builder.load_balancers().flag("--v=10").flag(format!("--logging-format={format}"));
    let controller = builder.flag("--leader-elect=true").start().await;
    cluster.join_with(&simulated.add_server("node-0").into(), pod_cidrs(0)).await;
    cluster.create_service("served", json!({})).await;
    cluster.await_address("served").await;

    let mut output = Vec::new();
    for logins_fail in [false, true] {
        simulated.revoke_tokens();
        simulated.traffic().inject(move |request| match request.is_login() {
            true => logins_fail.then(|| echo(400, request)),
            false => Some(echo(if logins_fail { 401 } else { 400 }, request)),
        });
        let name = format!("refused-{logins_fail}");
        cluster.join(&simulated.add_server(&name).into()).await;
        cluster.create_service(&name, json!({})).await;
        eventually("an event that quotes the cloud", async || {
            let events = cluster.events("Service", &name).await;
            events.iter().any(|event| format!("{:?}", event.message).contains("echo of"))
        })
        .await;
        for command in ["check", "plan"] {
            let printed = controller.run(&[command]).await;
            assert_eq!(printed.code, 1, "{printed}");
            output.push((command, printed.to_string()));
        }
    }
    // A line that can't be parsed is the likeliest to be quoted.
    let broken = format!("{global}\npassword = \"{credential}\npasword {credential}\n");
    controller.write_file("cloud.conf", broken);
    output.push(("check", controller.run(&["check"]).await.to_string()));
    controller.await_log("cloud.conf:").await;

    assert!(controller.logs().contains("echo of"), "the log doesn't show the errors");
    output.push(("the log", controller.logs()));
    for collection in ["/api/v1/events", "/api/v1/services", "/api/v1/nodes"] {
        output.push((
            collection,
            cluster.send("GET", collection, Value::Null).await.unwrap().to_string(),
        ));
    }
    let kubeconfig = std::fs::read(controller.path("kubeconfig")).unwrap();
    let kubeconfig: Value = serde_json::from_slice(&kubeconfig).unwrap();
    let mut secrets = simulated.issued_tokens();
    secrets.extend([credential, kubeconfig["users"][0]["user"].text("token")].map(String::from));
    for secret in secrets.iter().flat_map(|it| [it.clone(), STANDARD_NO_PAD.encode(it)]) {
        for (place, text) in &output {
            let leak = text.lines().find(|line| line.contains(&secret));
            assert_eq!(leak, None, "{place} has the secret {secret}");
        }
    }
}
