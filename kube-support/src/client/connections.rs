//! Connections to an API server. kube's own would bring other rules for TLS and proxies than the
//! OpenStack client has.

use std::{fs, path::Path};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use connection::tls::{self, Identity, Roots, ServerVerifier};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{Connection, HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{AuthError, Body, ConfigExt},
    config::AuthInfo,
};
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use tower::{BoxError, Service, ServiceBuilder};

/// Sends no request.
pub fn open(config: &Config) -> anyhow::Result<Client> {
    let tls = tls_config(config)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = &config.proxy_url else { return client_over(tcp, tls, config) };

    // The proxy's URL may hold a password, so no message quotes all of it.
    let (scheme, host) = (proxy.scheme_str().unwrap_or("http"), proxy.host().unwrap_or_default());
    ensure!(
        matches!(scheme, "http" | "https"),
        "the proxy {scheme}://{host} is of an unsupported kind; give HTTPS_PROXY or the \
         kubeconfig's proxy-url an http:// or https:// URL, or put the API server in NO_PROXY",
    );
    let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.context("the server's URL must start with https:// or http://")?;
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.enable_http1().wrap_connector(tcp));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    client_over(tunnel, tls, config)
}

fn client_over<C>(connector: C, tls: ClientConfig, config: &Config) -> anyhow::Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().context("tls-server-name is not a host's name")?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(connector));
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(message)?)
        .layer(config.extra_headers_layer().map_err(message)?)
        .map_err(BoxError::from)
        .service(pool.pool_timer(TokioTimer::new()).build::<_, Body>(connector));
    Ok(Client::new(service, &config.default_namespace))
}

fn tls_config(config: &Config) -> anyhow::Result<ClientConfig> {
    let roots = || match &config.root_cert {
        Some(certificates) => Roots::new(certificates.iter().cloned().map(Into::into)),
        None => Roots::of_system(),
    };
    let trust = match config.root_cert_file.clone() {
        _ if config.accept_invalid_certs => ServerVerifier::Anyone,
        Some(path) => ServerVerifier::File { path, last: roots().into() },
        None => ServerVerifier::Roots(roots()),
    };
    let identity = identity(&config.auth_info).context("can't use the client certificate")?;
    let mut tls = tls::client_config(trust, identity.as_ref())?;
    if identity.is_none() && config.auth_info.exec.is_some() {
        // Only kube can run a credential plug-in, which may answer with a certificate. It takes
        // the process's default provider for that, and an error means that one is set already.
        tls::provider().install_default().ok();
        let mut without_roots = config.clone();
        without_roots.root_cert = Some(Vec::new());
        let of_plugin = without_roots.rustls_client_config().map_err(message)?;
        tls.client_auth_cert_resolver = of_plugin.client_auth_cert_resolver;
    }
    Ok(tls)
}

fn identity(user: &AuthInfo) -> anyhow::Result<Option<Identity>> {
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let chain = pem(user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
    match (chain, pem(key_data, user.client_key.as_deref())?) {
        (None, None) => Ok(None),
        (chain, key) => {
            Ok(Some(Identity::from_pem(&chain.unwrap_or_default(), &key.unwrap_or_default())?))
        }
    }
}

/// A kubeconfig holds PEM as base64, or names a file.
fn pem(data: Option<&str>, file: Option<&str>) -> anyhow::Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
        return decoded.map(Some).map_err(|_| anyhow!("its data is not base64"));
    }
    let read = |path: &Path| fs::read(path).with_context(|| format!("can't read {path:?}"));
    file.filter(|file| !file.is_empty()).map(Path::new).map(read).transpose()
}

/// kube's messages already include their causes.
fn message(error: kube::Error) -> anyhow::Error {
    anyhow!(plugin_failure(&error).unwrap_or_else(|| error.to_string()))
}

/// kube's own messages quote a credential plug-in's output, which may hold the credential.
pub fn plugin_failure(error: &kube::Error) -> Option<String> {
    let fault = anyhow::Chain::new(error).find_map(|cause| match cause.downcast_ref()? {
        AuthError::AuthExecParse(_) => Some("printed no valid ExecCredential".to_owned()),
        AuthError::AuthExecRun { out, .. } => Some(format!("ended with {}", out.status)),
        _ => None,
    })?;
    Some(format!("the kubeconfig's credential plug-in {fault}; run it by hand to see why"))
}
