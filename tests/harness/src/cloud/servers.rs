//! Nova servers.

use std::fs;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures::future;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cloud, RequestLog};
use crate::lab::read_json;
use crate::{Lab, ValueExt, eventually, merged, unique};

const REPLUG_AFTER: Duration = Duration::from_secs(10);

/// A server as it was when it had booted.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Server {
    pub id: String,
    pub name: String,
    /// Its ports' IDs, in the order of `addresses`.
    pub ports: Vec<String>,
    /// Its fixed addresses: those on `private` first, and IPv4 first on each port.
    pub addresses: Vec<IpAddr>,
}

impl Server {
    pub fn provider_id(&self) -> String {
        format!("openstack:///{}", self.id)
    }

    /// The first port's ID.
    pub fn port(&self) -> &str {
        self.ports.first().expect("the server has a port")
    }

    pub fn ipv4(&self) -> String {
        self.addresses.iter().find(|ip| ip.is_ipv4()).expect("an IPv4 address").to_string()
    }

    pub fn ipv6(&self) -> String {
        self.addresses.iter().find(|ip| ip.is_ipv6()).expect("an IPv6 address").to_string()
    }
}

impl From<simulated_cloud::Server> for Server {
    fn from(server: simulated_cloud::Server) -> Self {
        let addresses = vec![server.ipv4.into(), server.ipv6.into()];
        Self { id: server.id, name: server.name, ports: vec![server.port_id], addresses }
    }
}

impl Cloud {
    /// Boots a server on `private` in the first zone, and waits until it and its ports are ACTIVE.
    pub async fn boot(&self, name: &str) -> Server {
        self.boot_with(name, json!({})).await
    }

    /// [`Self::boot`] after a merge patch, such as `{"availability_zone": "az2"}`.
    pub async fn boot_with(&self, name: &str, patch: Value) -> Server {
        let fields = json!({
            "name": name,
            "imageRef": self.manifest["image_id"],
            "flavorRef": self.manifest["flavor_id"],
            "availability_zone": self.manifest["availability_zones"][0],
            "networks": [{"uuid": self.network("private")}],
        });
        let id = self.nova().create("servers", merged(fields, patch)).await.id().to_owned();
        self.await_status(&id, "ACTIVE").await;
        let mut plugged = Instant::now();
        let ports = eventually(&format!("the ports of {name} to be ACTIVE"), async || {
            let ports = self.neutron().list(&format!("ports?device_id={id}")).await;
            if plugged.elapsed() > REPLUG_AFTER {
                for port in ports.iter().filter(|port| port["status"] == "DOWN") {
                    self.replug(port.id()).await;
                }
                plugged = Instant::now();
            }
            if ports.iter().all(|port| port["status"] == "ACTIVE") { Ok(ports) } else { Err(ports) }
        })
        .await;
        self.server_with(id, name, ports)
    }

    /// A server that the lab has booted.
    pub async fn server_named(&self, name: &str) -> Server {
        let servers = self.nova().list("servers").await;
        let found = servers.iter().find(|server| server["name"] == name);
        let id = found.unwrap_or_else(|| panic!("there is no server {name}")).id().to_owned();
        let ports = self.neutron().list(&format!("ports?device_id={id}")).await;
        self.server_with(id, name, ports)
    }

    fn server_with(&self, id: String, name: &str, mut ports: Vec<Value>) -> Server {
        ports.sort_by_key(|port| port["network_id"] != self.network("private"));
        Server {
            id,
            name: name.to_owned(),
            addresses: ports.iter().flat_map(fixed_addresses).collect(),
            ports: ports.iter().map(|port| port.id().to_owned()).collect(),
        }
    }

    /// The lab's hosts plug a port in no time. Neutron forgets that news if it comes before the
    /// port's binding is stored, and the port then stays DOWN until it is switched off and on.
    async fn replug(&self, port: &str) {
        for is_on in [false, true] {
            self.neutron().update(&format!("ports/{port}"), json!({"admin_state_up": is_on})).await;
        }
    }

    /// `count` running servers on `private`. On the lab, where booting is expensive, every test
    /// that asks gets the same ones: never stop, change or delete them.
    pub async fn shared_servers(&self, count: usize) -> Vec<Server> {
        let boot = async |_| self.boot(&unique("shared")).await;
        let RequestLog::Lab = self.log else { return future::join_all((0..count).map(boot)).await };
        let lab = Lab::get();
        let name = format!("servers-{}.json", self.network("private"));
        let _lock = lab.lock(&name).await;
        let path = lab.state().join(&name);
        let mut servers: Vec<Server> = read_json(&path).unwrap_or_default();
        if servers.len() < count {
            servers.extend(future::join_all((servers.len()..count).map(boot)).await);
            fs::write(&path, json!(servers).to_string()).expect("recording the shared servers");
        }
        servers.truncate(count);
        servers
    }

    pub async fn stop_server(&self, server: &Server) {
        self.server_action(server, json!({"os-stop": null}), "SHUTOFF").await;
    }

    pub async fn start_server(&self, server: &Server) {
        self.server_action(server, json!({"os-start": null}), "ACTIVE").await;
    }

    /// Runs an action, such as `{"shelve": null}`, and waits for the status that it leads to.
    pub async fn server_action(&self, server: &Server, action: Value, status: &str) {
        self.nova().post(&format!("servers/{}/action", server.id), action).await;
        self.await_status(&server.id, status).await;
    }

    /// Waits until Nova no longer finds it.
    pub async fn delete_server(&self, server: &Server) {
        let (nova, path) = (self.nova(), format!("servers/{}", server.id));
        nova.delete(&path).await;
        eventually(&format!("{path} to go"), async || nova.find(&path).await.is_none()).await;
    }

    async fn await_status(&self, id: &str, status: &str) {
        eventually(&format!("server {id} to be {status}"), async || {
            let server = self.nova().get(&format!("servers/{id}")).await;
            let seen = server.text("status");
            assert!(seen != "ERROR" || seen == status, "server {id} failed: {}", server["fault"]);
            let settled = seen == status && server["OS-EXT-STS:task_state"].is_null();
            if settled { Ok(()) } else { Err(seen.to_owned()) }
        })
        .await;
    }
}

fn fixed_addresses(port: &Value) -> Vec<IpAddr> {
    let parse = |entry: &Value| entry.text("ip_address").parse().expect("an IP address");
    let mut addresses: Vec<IpAddr> = port.items("fixed_ips").iter().map(parse).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses
}
