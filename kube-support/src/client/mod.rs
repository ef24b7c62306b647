//! Clients for the Kubernetes API. They share connections, and differ in who they are, how fast
//! they may go and whether they may write.

mod channel;
mod connections;
mod credentials;
mod denials;
mod rate_limit;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use connection::{WriteGate, proxy::Proxies};
use http::{HeaderValue, Uri, header::USER_AGENT};
use kube::{
    Client, Config,
    config::{AuthInfo, Kubeconfig, KubeconfigError},
};

use self::{
    channel::{RequestPipeline, Transport},
    credentials::Credentials,
};
use crate::flags::KubernetesFlags;

pub use channel::Metrics;
pub use rate_limit::Rate;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The read timeout of a connection. A live watch gets a bookmark each minute. Without this, a
/// watch whose server has vanished would hide new nodes for five minutes.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);

/// Makes clients for one cluster. Creating it sends no request.
#[derive(Clone)]
pub struct Cluster {
    config: Config,
    transport: Arc<Transport>,
    credentials: Option<Arc<Credentials>>,
    user_agent: &'static str,
    metrics: Metrics,
}

impl Cluster {
    /// The cluster that the flags name, or else the one that this pod runs in.
    pub fn new(
        flags: &KubernetesFlags,
        user_agent: &'static str,
        metrics: Metrics,
    ) -> anyhow::Result<Self> {
        let mut config = match (&flags.kubeconfig, &flags.master) {
            (Some(path), master) => read_kubeconfig(path, master.as_ref())?,
            (None, master) => match (Config::incluster(), master) {
                (Ok(config), _) => config,
                (Err(_), Some(master)) => {
                    let mut config = Config::new(master.clone());
                    config.proxy_url = proxy_for(master);
                    config
                }
                (Err(error), None) => {
                    return Err(anyhow!("not in a pod ({error}); pass --kubeconfig"));
                }
            },
        };
        if let Some(master) = &flags.master {
            config.cluster_url = master.clone();
        }
        Self::from_config(config, user_agent, metrics)
    }

    /// The cluster of another kubeconfig, or with none, this one.
    pub fn or_from(&self, kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        match kubeconfig {
            Some(path) => Self::from_config(
                read_kubeconfig(path, None)?,
                self.user_agent,
                self.metrics.clone(),
            ),
            None => Ok(self.clone()),
        }
    }

    fn from_config(
        mut config: Config,
        user_agent: &'static str,
        metrics: Metrics,
    ) -> anyhow::Result<Self> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = Some(SILENCE_TIMEOUT);
        config.reset_reader_on_write = true;
        // The API server names a field's manager after this, up to the slash.
        config.headers.push((USER_AGENT, HeaderValue::from_static(user_agent)));
        // kube neither trims a token file nor rereads it after a 401.
        let credentials = config.auth_info.token_file.take().map(|path| {
            config.auth_info.token = None;
            Arc::new(Credentials::from_file(path.into()))
        });
        let transport = Arc::new(Transport::new(&config, metrics.clone())?);
        Ok(Self { config, transport, credentials, user_agent, metrics })
    }

    pub fn url(&self) -> &Uri {
        &self.config.cluster_url
    }

    /// A client with the pod's own identity.
    pub fn client(&self, rate: Rate, gate: WriteGate) -> Client {
        RequestPipeline::client(self.transport.clone(), self.credentials.clone(), rate, gate)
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

    /// Connections without the pod's client certificate, which would outrank any token.
    fn anonymous(&self) -> anyhow::Result<Arc<Transport>> {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo::default();
        Ok(Arc::new(Transport::new(&config, self.metrics.clone())?))
    }
}

/// `master` takes the place of the kubeconfig's server.
fn read_kubeconfig(path: &Path, master: Option<&Uri>) -> anyhow::Result<Config> {
    Kubeconfig::read_from(path)
        .and_then(|kubeconfig| with_proxy(kubeconfig, master))
        .map_err(|error| match error {
            // The parser's message quotes the file, which holds credentials.
            KubeconfigError::Parse(error) => match error.location() {
                Some(location) => anyhow!("line {} is not valid", location.line()),
                None => anyhow!("it is not a valid kubeconfig"),
            },
            other => anyhow!("{other}"),
        })
        .with_context(|| format!("can't use the kubeconfig {}", path.display()))
}

/// The cluster's own `proxy-url` outranks the variables, `NO_PROXY` included.
fn with_proxy(mut kubeconfig: Kubeconfig, master: Option<&Uri>) -> Result<Config, KubeconfigError> {
    // kube reads the variables by rules of its own for a cluster that has no proxy-url.
    const PLACEHOLDER: &str = "http://placeholder.invalid/";
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        if cluster.proxy_url.as_ref().is_none_or(String::is_empty) {
            cluster.proxy_url = Some(PLACEHOLDER.to_owned());
        }
    }
    let mut config = Config::try_from(kubeconfig)?;
    if config.proxy_url.as_ref().is_some_and(|url| url == PLACEHOLDER) {
        config.proxy_url = proxy_for(master.unwrap_or(&config.cluster_url));
    }
    Ok(config)
}

fn proxy_for(server: &Uri) -> Option<Uri> {
    let server = server.to_string().parse().ok()?;
    Proxies::from_env().for_url(&server)?.as_str().parse().ok()
}
