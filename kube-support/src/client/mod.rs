//! Clients for the Kubernetes API. They share connections, and differ in who they are, how fast
//! they may go and whether they may write.

mod access;
mod channel;
mod connections;
mod credentials;
mod denials;
mod rate_limit;
mod source;

use std::{path::Path, sync::Arc};

use connection::WriteGate;
use http::Uri;
use kube::Client;

use self::{
    channel::{RequestPipeline, Transport},
    credentials::Credentials,
    source::ConfigSource,
};
use crate::flags::KubernetesFlags;

pub use channel::Metrics;
pub use rate_limit::Rate;

/// Makes clients for one cluster. Creating it sends no request.
#[derive(Clone)]
pub struct Cluster {
    source: ConfigSource,
    transport: Arc<Transport>,
    metrics: Metrics,
}

impl Cluster {
    /// The cluster that the flags name, or else the one that this pod runs in.
    pub fn new(
        flags: &KubernetesFlags,
        user_agent: &'static str,
        metrics: Metrics,
    ) -> anyhow::Result<Self> {
        let source = ConfigSource {
            kubeconfig: flags.kubeconfig.clone(),
            context: flags.context.clone(),
            master: flags.master.clone(),
            impersonate: flags.impersonate.clone(),
            user_agent,
            is_anonymous: false,
        };
        Self::from_source(source, metrics)
    }

    /// The cluster of another kubeconfig, or with none, this one.
    pub fn with_kubeconfig(&self, kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = kubeconfig else { return Ok(self.clone()) };
        let source = ConfigSource {
            kubeconfig: Some(path.to_owned()),
            user_agent: self.source.user_agent,
            ..ConfigSource::default()
        };
        Self::from_source(source, self.metrics.clone())
    }

    fn from_source(source: ConfigSource, metrics: Metrics) -> anyhow::Result<Self> {
        let transport = Arc::new(Transport::new(source.clone(), metrics.clone())?);
        Ok(Self { source, transport, metrics })
    }

    pub fn url(&self) -> &Uri {
        &self.transport.server
    }

    /// A client with the pod's own identity.
    pub fn client(&self, rate: Rate, gate: WriteGate) -> Client {
        RequestPipeline::client(self.transport.clone(), None, rate, gate)
    }

    /// Makes clients that act as a service account if the flags ask for that, and otherwise as the
    /// pod. Each has a rate limit of its own.
    pub fn service_accounts(
        &self,
        flags: &KubernetesFlags,
        gate: &WriteGate,
    ) -> anyhow::Result<impl Fn(&'static str) -> Client> {
        let rate = Rate::from(flags);
        let anonymous = flags.use_service_account_credentials.then(|| self.anonymous());
        let anonymous = anonymous.transpose()?;
        Ok(move |account| {
            let own = self.client(rate, gate.clone());
            let Some(transport) = anonymous.clone() else { return own };
            let credentials = Arc::new(Credentials::of_service_account(own, account));
            RequestPipeline::client(transport, Some(credentials), rate, gate.clone())
        })
    }

    fn anonymous(&self) -> anyhow::Result<Arc<Transport>> {
        let source = ConfigSource { is_anonymous: true, ..self.source.clone() };
        Ok(Arc::new(Transport::new(source, self.metrics.clone())?))
    }
}
