//! A controller's files, flags, environment and permissions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;
use simulated_cloud::FaultProxy;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{Controller, Output};
use crate::cloud::Recording;
use crate::wait::patience;
use crate::{Cloud, Cluster, POD_CIDRS, Permission, Port, Request, unique};

/// How to run the binary. Unless told otherwise, it logs in as the cloud's account, has upstream's
/// role and no more, elects no leader, serves no port, and has no load balancers or routes.
#[must_use]
pub struct Builder {
    binary: PathBuf,
    cluster: Option<Cluster>,
    cloud: Cloud,
    directory: TempDir,
    /// The user agent, and the service account unless another is given.
    name: String,
    account: String,
    permissions: Vec<Permission>,
    global: String,
    sections: String,
    flags: Vec<String>,
    environment: Vec<(String, String)>,
    prepared: OnceCell<()>,
    recording: Recording,
    pub(super) port: Option<Port>,
    pub(super) may_exit: bool,
}

impl Builder {
    pub(super) fn new(binary: &Path, cluster: Option<&Cluster>, cloud: &Cloud) -> Self {
        let name = unique("controller");
        let mut builder = Self {
            binary: binary.to_owned(),
            cluster: cluster.cloned(),
            cloud: cloud.clone(),
            directory: TempDir::with_prefix("controller-").expect("creating a directory"),
            account: name.clone(),
            name,
            permissions: Permission::UPSTREAM.to_vec(),
            global: cloud.global_section(),
            sections: String::new(),
            flags: Vec::new(),
            environment: Vec::new(),
            prepared: OnceCell::new(),
            recording: cloud.log.record(),
            port: None,
            may_exit: false,
        };
        builder.flags = vec![
            format!("--cloud-config={}", builder.path("cloud.conf").display()),
            format!("--user-agent={}", builder.name),
            "--bind-address=127.0.0.1".into(),
            "--secure-port=0".into(),
            "--leader-elect=false".into(),
        ];
        match cluster {
            Some(cluster) => {
                let kubeconfig = format!("--kubeconfig={}", builder.path("kubeconfig").display());
                builder.flag(kubeconfig).flag(format!("--cluster-name={}", cluster.name()))
            }
            None => builder,
        }
    }

    /// Appends lines to cloud.conf. A section may be repeated, and the last value of a key wins.
    pub fn config(mut self, lines: impl AsRef<str>) -> Self {
        self.sections += lines.as_ref();
        self.sections.push('\n');
        self
    }

    /// Replaces the start of cloud.conf, which is [`Cloud::global_section`].
    pub fn global(mut self, text: impl Into<String>) -> Self {
        self.global = text.into();
        self
    }

    /// Opens a `[LoadBalancer]` section with VIPs on `private-v4` and floating IPs on `public`.
    pub fn load_balancers(self) -> Self {
        let (subnet, public) = (self.cloud.subnet("private-v4"), self.cloud.network("public"));
        let section =
            format!("[LoadBalancer]\nsubnet-id = {subnet}\nfloating-network-id = {public}");
        self.config(section)
    }

    /// Turns on routes for [`POD_CIDRS`] on the cloud's router; see [`Cloud::with_new_network`].
    pub fn routes(self) -> Self {
        let section = format!("[Route]\nrouter-id = {}", self.cloud.router());
        self.config(section).flag(format!("--cluster-cidr={POD_CIDRS}"))
    }

    /// Appends an argument. The last repeat of a flag wins, so this also overrides the defaults.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    pub fn flags(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Drops a flag, such as `--kubeconfig`, that has been set so far.
    pub fn without_flag(mut self, name: &str) -> Self {
        self.flags.retain(|flag| flag.split('=').next() != Some(name));
        self
    }

    /// Drops every flag set so far, the loopback bind address included.
    pub fn without_flags(mut self) -> Self {
        self.flags.clear();
        self
    }

    /// Sends its requests to OpenStack through the proxy.
    pub fn through(self, proxy: &FaultProxy) -> Self {
        self.env("HTTP_PROXY", proxy.url())
    }

    /// Sets a variable. The environment is otherwise empty, but for `HOME`.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    /// Serves HTTPS on a free loopback port; see [`Controller::port`].
    pub fn serving(mut self) -> Self {
        let number = self.port.insert(Port::reserve()).number();
        self.flag(format!("--secure-port={number}"))
    }

    /// Adds to the role, for example [`Permission::READ_NAMESPACES`].
    pub fn allow(mut self, permissions: &[Permission]) -> Self {
        self.permissions.extend(permissions);
        self
    }

    /// Replaces the role.
    pub fn allow_only(mut self, permissions: &[Permission]) -> Self {
        self.permissions = permissions.to_vec();
        self
    }

    /// Runs as this service account in kube-system, with only what the test has granted it.
    pub fn service_account(mut self, name: &str) -> Self {
        self.account = name.to_owned();
        self.allow_only(&[])
    }

    /// Keeps waits going if the process exits by itself, which otherwise fails the test at once.
    pub fn may_exit(mut self) -> Self {
        self.may_exit = true;
        self
    }

    /// Writes a file at [`Self::path`].
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents.as_ref());
        self
    }

    /// A path in the process's own directory, which is also its home and working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Its Kubernetes user name.
    pub fn identity(&self) -> String {
        format!("system:serviceaccount:kube-system:{}", self.account)
    }

    /// The requests to OpenStack of every process run from here, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.recording.by(&self.name)
    }

    /// Starts the controller, and does not wait for it to do anything.
    pub async fn start(self) -> Controller {
        self.prepare().await;
        Controller::spawn(self)
    }

    /// Runs to the end, with the first argument, such as `plan`, before the flags and the others
    /// after them.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        self.prepare().await;
        let mut command = tokio::process::Command::from(self.command(arguments));
        let output = tokio::time::timeout(patience(), command.kill_on_drop(true).output()).await;
        let output = output.unwrap_or_else(|_| panic!("the run with {arguments:?} did not end"));
        Output::from(output.expect("running the binary through setpriv"))
    }

    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        // If the test process is killed, an orphan would go on to act in the next test's cluster.
        let mut command = Command::new("/usr/bin/setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(&self.binary);
        command.args(arguments.first()).args(&self.flags).args(arguments.iter().skip(1));
        command.current_dir(self.directory.path()).stdin(Stdio::null());
        command.env_clear().env("HOME", self.directory.path());
        // No test needs the machine's CA roots, and a debug build parses them slowly.
        command.env("SSL_CERT_FILE", "/dev/null").envs(self.environment.clone());
        command
    }

    /// Replaces the file in one step, as the kubelet does with a mounted Secret.
    pub(super) fn write(&self, name: &str, contents: &[u8]) {
        let (draft, path) = (self.path(".draft"), self.path(name));
        fs::create_dir_all(path.parent().expect("a file's path"))
            .and_then(|()| fs::write(&draft, contents))
            .and_then(|()| fs::rename(&draft, &path))
            .unwrap_or_else(|error| panic!("writing {}: {error}", path.display()));
    }

    async fn prepare(&self) {
        let once = async || {
            if !self.path("cloud.conf").exists() {
                self.write("cloud.conf", format!("{}\n{}", self.global, self.sections).as_bytes());
            }
            let Some(cluster) = &self.cluster else { return };
            if !self.permissions.is_empty() {
                cluster.grant(&self.account, &self.permissions).await;
            }
            // In that mode, upstream's manifests let this account write Service annotations.
            let per_controller = |flag: &String| flag.starts_with("--use-service-account-cred");
            if self.account == self.name && self.flags.iter().any(per_controller) {
                cluster.grant("cloud-controller-manager", Permission::UPSTREAM).await;
            }
            let user = json!({"token": cluster.token(&self.account).await});
            self.write("kubeconfig", cluster.kubeconfig(user).as_bytes());
        };
        self.prepared.get_or_init(once).await;
    }
}
