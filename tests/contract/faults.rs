//! Each fault looks to a client, and to the cloud, the way that its name says.

use std::time::Duration;

use harness::{Cloud, Value, eventually, json};
use simulated_cloud::{Fault, FaultProxy, Gate, Kind, Service, SimulatedCloud};

struct Client {
    simulated: SimulatedCloud,
    cloud: Cloud,
    http: reqwest::Client,
}

fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().user_agent("under-test")
}

impl Client {
    async fn meeting(fault: Fault) -> Self {
        let simulated = SimulatedCloud::start().await;
        simulated.traffic().inject_at_write(0, fault);
        Self { cloud: Cloud::simulated(&simulated), simulated, http: http().build().unwrap() }
    }

    async fn request(&self) -> reqwest::RequestBuilder {
        let url = format!("{}/v2.0/floatingips", self.cloud.url("neutron"));
        let body = json!({"floatingip": {"floating_network_id": self.cloud.network("public")}});
        self.http.post(url).header("x-auth-token", self.cloud.token().await).json(&body)
    }

    async fn create(&self) -> reqwest::Result<reqwest::Response> {
        self.request().await.send().await
    }

    fn created(&self) -> usize {
        self.simulated.list(Kind::FloatingIp).len()
    }
}

#[tokio::test]
async fn a_refusal_stops_one_write() {
    let client = Client::meeting(Fault::status(429).retry_after(3)).await;

    let refused = client.create().await.unwrap();

    assert_eq!((refused.status().as_u16(), client.created()), (429, 0));
    assert_eq!(refused.headers()["retry-after"], "3");
    assert!(refused.json::<Value>().await.unwrap()["NeutronError"].is_object());
    assert_eq!(client.create().await.unwrap().status(), 201);
    let log = client.simulated.traffic().requests();
    let outcomes: Vec<_> = log.iter().map(|exchange| (exchange.faulted, exchange.status)).collect();
    assert_eq!(outcomes, [(true, None), (false, Some(201))]);
}

#[tokio::test]
async fn a_write_is_applied_though_its_reply_is_lost_cut_or_replaced() {
    let lost = Client::meeting(Fault::LoseReply).await;
    let cut = Client::meeting(Fault::Truncate).await;
    let replaced = Client::meeting(Fault::html(504).after_delivery()).await;

    lost.create().await.unwrap_err();
    cut.create().await.unwrap().bytes().await.unwrap_err();
    assert!(replaced.create().await.unwrap().text().await.unwrap().starts_with("<html>"));

    assert_eq!([lost.created(), cut.created(), replaced.created()], [1; 3]);
}

#[tokio::test]
async fn a_hanging_write_is_never_applied() {
    let client = Client::meeting(Fault::Hang).await;

    let outcome = client.request().await.timeout(Duration::from_millis(300)).send().await;

    assert!(outcome.unwrap_err().is_timeout());
    assert_eq!(client.created(), 0);
}

#[tokio::test]
async fn a_held_write_is_applied_on_release_though_the_client_has_gone() {
    let gate = Gate::new();
    let client = Client::meeting(Fault::Hold(gate.clone())).await;
    tokio::select! {
        outcome = client.create() => panic!("answered with {outcome:?}"),
        () = gate.reached() => assert_eq!(client.created(), 0),
    }

    gate.release();

    eventually("the write", async || client.created() == 1).await;
}

#[tokio::test]
async fn a_held_reply_follows_the_write() {
    let gate = Gate::new();
    let client = Client::meeting(Fault::HoldReply(gate.clone())).await;

    let (response, ()) = tokio::join!(client.create(), async {
        gate.reached().await;
        assert_eq!(client.created(), 1);
        gate.release();
    });

    assert_eq!(response.unwrap().status(), 201);
}

#[tokio::test]
async fn the_proxy_faults_and_forwards_to_the_lab_alone() {
    let cloud = Cloud::lab().await;
    let proxy = FaultProxy::start(cloud.manifest()).await;
    let http = http().proxy(reqwest::Proxy::http(proxy.url()).unwrap()).build().unwrap();
    let status = async |url: &str| http.get(url).send().await.unwrap().status();
    proxy.traffic().inject(|request| (request.service == Service::Nova).then(|| Fault::html(502)));
    let elsewhere = SimulatedCloud::start().await;

    assert_eq!(status(cloud.url("neutron")).await, 200);
    assert_eq!(status(cloud.url("nova")).await, 502);
    assert_eq!(status(Cloud::simulated(&elsewhere).url("neutron")).await, 403);
    assert_eq!((proxy.traffic().requests().len(), elsewhere.traffic().requests().len()), (2, 0));
}
