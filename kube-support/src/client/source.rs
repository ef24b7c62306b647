//! Where the API server's address and our credentials come from: a kubeconfig, or the pod.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow};
use connection::proxy::Proxies;
use http::{HeaderName, HeaderValue, Uri, header::USER_AGENT};
use kube::{
    Config,
    config::{AuthInfo, Kubeconfig, KubeconfigError},
};

const IMPERSONATE_USER: HeaderName = HeaderName::from_static("impersonate-user");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The read timeout of a connection. A live watch gets a bookmark each minute. Without this, a
/// watch whose server has vanished would hide new nodes for five minutes.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Default)]
pub struct ConfigSource {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Takes the place of the kubeconfig's or the pod's server.
    pub master: Option<Uri>,
    pub impersonate: Option<HeaderValue>,
    pub user_agent: &'static str,
    /// Leaves the credentials out, since a client certificate would outrank any token.
    pub is_anonymous: bool,
}

/// The contents of a kubeconfig and of the certificates and keys that it names.
#[derive(Default)]
pub struct KubeconfigFiles(Vec<(PathBuf, Option<Vec<u8>>)>);

impl ConfigSource {
    /// Each file is recorded before it is used, so a change in between is seen the next time.
    pub fn load(&self) -> anyhow::Result<(Config, KubeconfigFiles)> {
        let mut files = KubeconfigFiles::default();
        let mut config = match &self.kubeconfig {
            Some(path) => self.read_kubeconfig(path, &mut files)?,
            None => self.without_kubeconfig()?,
        };
        if let Some(master) = &self.master {
            config.cluster_url = master.clone();
        }
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = Some(SILENCE_TIMEOUT);
        config.reset_reader_on_write = true;
        // The API server names a field's manager after this, up to the slash.
        config.headers.push((USER_AGENT, HeaderValue::from_static(self.user_agent)));
        if self.is_anonymous {
            config.auth_info = AuthInfo::default();
        } else if let Some(user) = &self.impersonate {
            config.headers.push((IMPERSONATE_USER, user.clone()));
        }
        Ok((config, files))
    }

    fn without_kubeconfig(&self) -> anyhow::Result<Config> {
        match (Config::incluster(), &self.master) {
            (Ok(config), _) => Ok(config),
            (Err(_), Some(master)) => {
                let mut config = Config::new(master.clone());
                config.proxy_url = proxy_for(master);
                Ok(config)
            }
            (Err(error), None) => Err(anyhow!("not in a pod ({error}); pass --kubeconfig")),
        }
    }

    fn read_kubeconfig(&self, path: &Path, files: &mut KubeconfigFiles) -> anyhow::Result<Config> {
        files.record(path);
        Kubeconfig::read_from(path)
            .and_then(|mut kubeconfig| {
                files.record_those_named_in(&kubeconfig);
                kubeconfig.current_context = self.context.clone().or(kubeconfig.current_context);
                with_proxy(kubeconfig, self.master.as_ref())
            })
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
}

impl KubeconfigFiles {
    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, contents)| fs::read(path).ok() != *contents)
    }

    fn record(&mut self, path: &Path) {
        // A pipe, as in `--kubeconfig <(...)`, can be read only once.
        if path.is_file() {
            self.0.push((path.to_owned(), fs::read(path).ok()));
        }
    }

    fn record_those_named_in(&mut self, kubeconfig: &Kubeconfig) {
        let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
        let users = kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
        let authorities = clusters.map(|cluster| &cluster.certificate_authority);
        let identities = users.flat_map(|user| [&user.client_certificate, &user.client_key]);
        for path in authorities.chain(identities).flatten() {
            self.record(Path::new(path));
        }
    }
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
