//! The command line. It takes upstream's flags, so that a deployment changes only its image.

mod cleanup;
mod ignored;
mod pflag;
mod selection;
#[cfg(test)]
mod tests;
mod values;

use std::{ffi::OsString, net::IpAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{ArgMatches, Args, FromArgMatches, ValueEnum, error::ErrorKind};

pub use cleanup::CleanupFlags;
pub use selection::{Controller, Selection};
pub use values::ClusterCidrs;

/// What the command line asks for.
#[derive(Debug)]
pub struct Invocation {
    pub command: Command,
    pub flags: Flags,
    /// The flags that were given and have no effect.
    pub ignored: Vec<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Run,
    Check(Output),
    Plan(Output),
    Cleanup(CleanupFlags, Output),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(Debug, Args)]
struct ReportFlags {
    /// The form of the report
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Debug, Clone, Args)]
pub struct Flags {
    #[command(flatten)]
    pub cloud: CloudFlags,
    #[command(flatten)]
    pub controllers: ControllerFlags,
    #[command(flatten)]
    pub kubernetes: KubernetesFlags,
    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    pub endpoint: EndpointFlags,
    #[command(flatten)]
    pub logging: LoggingFlags,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Cloud")]
pub struct CloudFlags {
    /// Path of cloud.conf
    #[arg(long, value_name = "FILE")]
    pub cloud_config: PathBuf,
    /// Optional, as there is only one
    #[arg(long, value_name = "NAME", value_parser = ["openstack"])]
    cloud_provider: Option<String>,
    /// Part of every resource's name
    #[arg(long, value_name = "NAME", default_value = "kubernetes")]
    pub cluster_name: String,
    /// Put before our own in OpenStack requests; repeatable
    #[arg(long, value_name = "TEXT", value_parser = values::header_text)]
    pub user_agent: Vec<String>,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Controllers")]
pub struct ControllerFlags {
    /// Of cloud-node, cloud-node-lifecycle, service and route; -NAME turns one off
    #[arg(long = "controllers", value_name = "LIST", default_value = "*", value_delimiter = ',')]
    pub selection: Vec<Selection>,
    /// Route pod ranges, if cloud.conf names a router
    #[arg(long, default_value = "true")]
    pub configure_cloud_routes: bool,
    /// The pods' range, or one per family; needed for routes
    #[arg(long, value_name = "RANGES")]
    pub cluster_cidr: Option<ClusterCidrs>,
    /// Services reconciled at once
    #[arg(long, value_name = "N", default_value = "64")]
    pub concurrent_service_syncs: NonZeroUsize,
    /// Nodes initialized at once
    #[arg(long, value_name = "N", default_value = "32")]
    pub concurrent_node_syncs: NonZeroUsize,
    /// Nodes refreshed at once
    #[arg(long, value_name = "N", default_value = "32")]
    pub concurrent_node_status_updates: NonZeroUsize,
    /// How often nodes that are not Ready are checked
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::period)]
    pub node_monitor_period: Duration,
    /// How often node addresses are refreshed
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::period)]
    pub node_status_update_frequency: Duration,
    /// How often routes are checked
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::period)]
    pub route_reconciliation_period: Duration,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct KubernetesFlags {
    /// How to reach the cluster from outside a pod
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The API server, in place of the kubeconfig's
    #[arg(long, value_name = "URL", value_parser = values::server)]
    pub master: Option<http::Uri>,
    /// Requests a second, per controller; 0 for no limit
    #[arg(long, value_name = "N", default_value = "500", value_parser = values::rate)]
    pub kube_api_qps: f64,
    /// Requests that may exceed that rate
    #[arg(long, value_name = "N", default_value = "1000")]
    pub kube_api_burst: u32,
    /// Write with one service account per controller
    #[arg(long, default_value = "false")]
    pub use_service_account_credentials: bool,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Leader election")]
pub struct ElectionFlags {
    /// Work only while holding the Lease
    #[arg(long = "leader-elect", default_value = "true")]
    pub enabled: bool,
    /// How long a standby waits for a silent leader
    #[arg(long = "leader-elect-lease-duration", value_name = "TIME", default_value = "15s")]
    #[arg(value_parser = values::period)]
    pub lease_duration: Duration,
    /// How long a leader works without a renewal
    #[arg(long = "leader-elect-renew-deadline", value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = values::period)]
    pub renew_deadline: Duration,
    /// How often the Lease is renewed or tried
    #[arg(long = "leader-elect-retry-period", value_name = "TIME", default_value = "2s")]
    #[arg(value_parser = values::period)]
    pub retry_period: Duration,
    /// The kind of lock
    #[arg(long = "leader-elect-resource-lock", value_name = "KIND", value_parser = ["leases"])]
    lock: Option<String>,
    /// The Lease's name
    #[arg(long = "leader-elect-resource-name", value_name = "NAME")]
    #[arg(default_value = "cloud-controller-manager", value_parser = values::object_name)]
    pub name: String,
    /// The Lease's namespace
    #[arg(long = "leader-elect-resource-namespace", value_name = "NAME")]
    #[arg(default_value = "kube-system", value_parser = values::object_name)]
    pub namespace: String,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "HTTPS endpoint")]
pub struct EndpointFlags {
    /// Where to serve health and metrics
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    pub bind_address: IpAddr,
    /// 0 serves nothing
    #[arg(long, value_name = "PORT", default_value = "10258")]
    pub secure_port: u16,
    /// The certificate to serve, in place of a self-signed one
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_private_key_file: Option<PathBuf>,
    /// Where to keep the self-signed certificate
    #[arg(long, value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,
    /// VersionTLS12 or VersionTLS13
    #[arg(long, value_name = "VERSION", default_value = "VersionTLS12")]
    #[arg(hide_possible_values = true)]
    pub tls_min_version: TlsVersion,
    /// The TLS 1.2 suites to offer, by Go's names
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::cipher_suite)]
    pub tls_cipher_suites: Vec<String>,
    /// Who signs callers' certificates, in place of the cluster's CA
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
    /// The cluster that identifies callers
    #[arg(long, value_name = "FILE")]
    pub authentication_kubeconfig: Option<PathBuf>,
    /// The cluster that admits callers
    #[arg(long, value_name = "FILE")]
    pub authorization_kubeconfig: Option<PathBuf>,
    /// Paths open to anyone
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "/healthz,/readyz,/livez")]
    pub authorization_always_allow_paths: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TlsVersion {
    // A minimum of 1.0 or 1.1 is met by serving nothing older than 1.2.
    #[value(name = "VersionTLS12", aliases = ["VersionTLS10", "VersionTLS11"])]
    Tls12,
    #[value(name = "VersionTLS13")]
    Tls13,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Logs")]
pub struct LoggingFlags {
    /// 3 adds decisions and requests, 5 everything
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value = "0")]
    pub verbosity: u32,
    /// The form of each line
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub logging_format: Output,
}

/// Parses the arguments that follow the program's name. `--help` and `--version` come back as
/// errors, as is clap's way.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Invocation, clap::Error> {
    let mut definition = definition();
    let arguments = pflag::normalize(&definition, arguments);
    let matches = definition.try_get_matches_from_mut(arguments)?;
    let output = |matches: &ArgMatches| ReportFlags::from_arg_matches(matches).map(|r| r.output);
    let (command, matches) = match matches.subcommand() {
        Some(("check", matches)) => (Command::Check(output(matches)?), matches),
        Some(("plan", matches)) => (Command::Plan(output(matches)?), matches),
        Some(("cleanup", matches)) => {
            (Command::Cleanup(CleanupFlags::from_arg_matches(matches)?, output(matches)?), matches)
        }
        _ => (Command::Run, &matches),
    };
    let flags = Flags::from_arg_matches(matches)?;
    flags.election.validate().map_err(|why| definition.error(ErrorKind::ArgumentConflict, why))?;
    Ok(Invocation { command, flags, ignored: ignored::given(matches) })
}

fn definition() -> clap::Command {
    let with_flags = |command| {
        Flags::augment_args(command)
            .args(ignored::arguments())
            .mut_args(pflag::boolean_style)
            .args_override_self(true)
    };
    let reporting = |command, about| with_flags(ReportFlags::augment_args(command)).about(about);
    let report = |name, about| reporting(clap::Command::new(name), about);
    with_flags(clap::Command::new(crate::NAME))
        .about("Connects a Kubernetes cluster to OpenStack: nodes, routes and load balancers")
        .version(crate::VERSION)
        .bin_name(crate::NAME)
        .no_binary_name(true)
        .subcommand_negates_reqs(true)
        .disable_help_subcommand(true)
        .subcommand(report("check", "Test the configuration, the cloud and the cluster; read-only"))
        .subcommand(report("plan", "Show what would change; exit 0 for nothing, 2 for changes"))
        .subcommand(reporting(
            CleanupFlags::augment_args(clap::Command::new("cleanup")),
            "List what no Service uses, or --delete it; exit 0 for nothing, 2 for leaks",
        ))
}

impl ElectionFlags {
    /// client-go's rules. The first is what keeps two leaders apart.
    fn validate(&self) -> Result<(), &'static str> {
        if !self.enabled {
            Ok(())
        } else if self.lease_duration <= self.renew_deadline {
            Err("--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline")
        } else if self.renew_deadline <= self.retry_period.saturating_add(self.retry_period / 5) {
            Err("--leader-elect-renew-deadline must be over 1.2 times --leader-elect-retry-period")
        } else {
            Ok(())
        }
    }
}
