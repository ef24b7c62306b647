//! What the probes are told. Each check fails with its reason.

use controllers::Telemetry;
use kube_support::{election::Role, endpoint::Probes};
use tokio::sync::watch;

use crate::session::Session;

pub struct ProbeState {
    pub telemetry: Telemetry,
    pub sessions: watch::Receiver<Option<Session>>,
    pub role: watch::Receiver<Role>,
}

impl Probes for ProbeState {
    /// Only what a restart would cure. An outage of the cloud or the API server is not that.
    fn live(&self) -> Result<(), String> {
        match self.telemetry.queues.stuck_controller() {
            Some(name) => Err(format!("the {name} controller is stuck")),
            None => Ok(()),
        }
    }

    /// Whether this replica has shown that it could lead, so that a rollout stops at one that
    /// can't. A later outage doesn't undo that.
    fn ready(&self) -> Result<(), String> {
        if self.sessions.borrow().is_none() {
            Err("not logged in to OpenStack yet".to_owned())
        } else if *self.role.borrow() == Role::Unknown {
            Err("no answer about the Lease yet".to_owned())
        } else {
            self.live()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{ffi::OsString, time::Duration};

    use kube_support::{client::Cluster, endpoint::Endpoint};

    use super::*;
    use crate::flags;

    /// Serves on a free loopback port, and returns it. Open paths never reach the cluster.
    fn serve(telemetry: &Telemetry) -> u16 {
        let arguments =
            ["--cloud-config=c", "--bind-address=127.0.0.1", "--master=http://127.0.0.1"];
        let mut flags = flags::parse("", arguments.map(OsString::from)).unwrap().flags;
        let cluster =
            Cluster::new(&flags.kubernetes, crate::about::USER_AGENT, Default::default()).unwrap();
        let bound = (22000..23000).find_map(|port| {
            flags.endpoint.secure_port = port;
            let health = ProbeState {
                telemetry: telemetry.clone(),
                sessions: watch::channel(None).1,
                role: watch::channel(Role::Leader).1,
            };
            Endpoint::bind(&flags.endpoint, &cluster, Default::default(), health).ok()?
        });
        tokio::spawn(bound.unwrap().serve());
        flags.endpoint.secure_port
    }

    #[tokio::test]
    async fn a_stuck_controller_fails_liveness_until_it_moves_again() {
        let telemetry = Telemetry::default();
        let port = serve(&telemetry);
        let http = reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true);
        let http = http.build().unwrap();
        let probe = async |path| {
            let reply = http.get(format!("https://127.0.0.1:{port}/{path}")).send().await.unwrap();
            format!("{} {}", reply.status().as_u16(), reply.text().await.unwrap())
        };

        let pass = telemetry.queues.start_pass("route");
        assert_eq!(probe("livez").await, "200 ok");

        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(3600)).await;
        tokio::time::resume();
        for path in ["livez", "healthz"] {
            assert_eq!(probe(path).await, "503 the route controller is stuck\n");
        }

        drop(pass);
        assert_eq!(probe("livez").await, "200 ok");
    }
}
