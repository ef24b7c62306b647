//! Which requests fail, and how.

use std::time::Duration;

use fastrand::Rng;
use harness::{Value, ValueExt, json};
use simulated_cloud::{Fault, Request, Service, SimulatedCloud};

/// Every fault but a hang, which would need a request timeout too short for real services.
pub fn on_lab(mut rng: Rng) -> impl FnMut(&Request) -> Option<Fault> + use<> {
    move |request| {
        // A pass makes many reads for each write, and one that fails ends it.
        let percent = if request.is_write() { 25 } else { 8 };
        (rng.u8(..100) < percent).then(|| match rng.u8(..12) {
            0 => Fault::status(429),
            1 => Fault::status(429).retry_after(1),
            2 => Fault::status(500),
            3 => Fault::status(503),
            4 => Fault::html(502),
            5 => Fault::html(404),
            6 => Fault::html(200),
            7 => Fault::html(504).after_delivery(),
            8 => Fault::status(500).after_delivery(),
            9 => Fault::Truncate,
            10 => Fault::LoseReply,
            _ => Fault::Disconnect,
        })
    }
}

pub fn on_simulated_cloud(
    mut rng: Rng,
    cloud: &SimulatedCloud,
) -> impl FnMut(&Request) -> Option<Fault> + use<> {
    let mut common = on_lab(rng.fork());
    let mut bystander = Bystander { cloud: cloud.clone(), port: None };
    move |request| {
        if request.query.iter().any(|(key, _)| key == "marker") && rng.u8(..4) == 0 {
            bystander.add_or_remove_a_port();
        }
        match rng.u8(..100) {
            0 => Some(Fault::Hang),
            1..=8 => Some(Fault::Delay(Duration::from_millis(rng.u64(..300)))),
            _ => common(request),
        }
    }
}

pub fn on_api_server(mut rng: Rng) -> impl FnMut(String) -> Option<Fault> + use<> {
    move |_| match rng.u8(..16) {
        0 => Some(Fault::LoseReply),
        1 => Some(Fault::Disconnect),
        _ => None,
    }
}

/// Changes a list between its pages, as the controller's own concurrent work does too.
struct Bystander {
    cloud: SimulatedCloud,
    port: Option<Value>,
}

impl Bystander {
    fn add_or_remove_a_port(&mut self) {
        let neutron =
            |method, path: &str, body| self.cloud.call(Service::Neutron, method, path, body);
        if let Some(port) = self.port.take() {
            neutron("DELETE", &format!("/v2.0/ports/{}", port.id()), Value::Null).unwrap();
        } else {
            let port =
                json!({"port": {"network_id": self.cloud.manifest()["networks"]["private"]}});
            self.port = Some(neutron("POST", "/v2.0/ports", port).unwrap()["port"].take());
        }
    }
}
