//! The rules for taking a changed configuration into use, in every program.

use std::time::Duration;

use openstack_client::{Cloud, ProjectId};

/// How long changed files must stay unchanged before use. A half-written file can be valid and mean
/// something else.
pub const SETTLE: Duration = Duration::from_secs(2);

/// Where a login works, and whether it may write. A reload must keep that: seen from another
/// project or region, every server, load balancer and volume is gone.
#[derive(Debug, Clone)]
pub struct LoginScope {
    pub project: ProjectId,
    pub configured_region: Option<String>,
    region_in_use: Option<String>,
    is_read_only: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("it changes the {what} from {old} to {new}; restart the controller if that is meant")]
    Changed { what: &'static str, old: String, new: String },
    #[error("its credential has only the role reader; use one with the role member")]
    ReadOnly,
}

impl LoginScope {
    /// Logs in.
    pub async fn of(cloud: &Cloud) -> openstack_client::Result<Self> {
        Ok(Self {
            project: cloud.project().await?,
            configured_region: cloud.region().map(str::to_owned),
            region_in_use: cloud.region_in_use().map(str::to_owned),
            is_read_only: cloud.is_read_only().await?,
        })
    }

    pub fn ensure_can_replace(&self, old: &Self) -> Result<(), ReloadError> {
        if self.project != old.project {
            let [old, new] = [old, self].map(|it| it.project.to_string());
            return Err(ReloadError::Changed { what: "project", old, new });
        }
        // Naming the region that the catalog implied changes nothing, but dropping a name does.
        let new = match old.configured_region {
            Some(_) => &self.configured_region,
            None => &self.region_in_use,
        };
        if *new != old.region_in_use {
            let [old, new] =
                [&old.region_in_use, new].map(|it| it.as_deref().unwrap_or("none").into());
            return Err(ReloadError::Changed { what: "region", old, new });
        }
        if self.is_read_only && !old.is_read_only { Err(ReloadError::ReadOnly) } else { Ok(()) }
    }
}
