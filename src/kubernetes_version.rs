//! The oldest Kubernetes that the controllers work on.

use std::time::Duration;

use anyhow::bail;
use k8s_openapi::apimachinery::pkg::version::Info;

/// The first with `discovery.k8s.io/v1`. Services have conditions from the one before.
const OLDEST: (u32, u32) = (1, 21);
/// A silent API server must not hold up the probes.
const TIMEOUT: Duration = Duration::from_secs(3);

pub const REMEDY: &str = "upgrade the cluster";

/// Fails on a cluster that is too old. One that can't be asked passes, since it may be starting.
pub async fn require_supported(client: &kube::Client) -> anyhow::Result<()> {
    if let Ok(Ok(version)) = tokio::time::timeout(TIMEOUT, client.apiserver_version()).await
        && let Some(problem) = too_old(&version)
    {
        bail!("{problem}; {REMEDY}");
    }
    Ok(())
}

/// Says what is wrong with the version, if anything. One that can't be read passes.
pub fn too_old(version: &Info) -> Option<String> {
    // Distributions add a sign, as in `21+`.
    let number = |text: &str| text.trim_end_matches('+').parse::<u32>().ok();
    let (major, minor) = OLDEST;
    ((number(&version.major)?, number(&version.minor)?) < OLDEST).then(|| {
        format!(
            "Kubernetes {} is too old: this controller needs {major}.{minor} or later, for \
             EndpointSlices and Service conditions",
            version.git_version
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_that_is_known_to_be_older_is_refused() {
        for (major, minor, is_refused) in [
            ("1", "9", true),
            ("1", "20+", true),
            ("1", "21", false),
            ("1", "100", false),
            ("2", "0", false),
            ("", "", false),
        ] {
            let version = Info { major: major.into(), minor: minor.into(), ..Info::default() };
            assert_eq!(too_old(&version).is_some(), is_refused, "{major}.{minor}");
        }
    }
}
