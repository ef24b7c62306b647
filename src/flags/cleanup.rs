//! The flags that only `cleanup` takes.

use clap::Args;
use load_balancer::leaks::CleanupScope;

#[derive(Debug, Clone, PartialEq, Eq, Args)]
pub struct CleanupFlags {
    /// Delete what is proven to be this cluster's, in place of only listing it
    #[arg(long, default_value = "false")]
    pub delete: bool,
    /// Count the floating IPs of leaked load balancers as leaks, in place of keeping them allocated
    #[arg(long, default_value = "false")]
    pub release_floating_ips: bool,
    /// The UID that a destroyed cluster's kube-system namespace had; needs --cluster-name
    #[arg(long, value_name = "UID", value_parser = cluster_id, requires = "cluster_name")]
    pub destroyed_cluster_id: Option<String>,
}

fn cluster_id(text: &str) -> Result<String, &'static str> {
    CleanupScope::parse_id(text)
        .ok_or("expected the UID in a load balancer's tag kube_cluster_id_<UID>")
}
