//! Counts leaks for the gauge. The running controller never deletes one.

use std::convert::Infallible;

use kube_support::jittered;
use load_balancer::leaks::{CleanupScope, LeakKind, Survey, Surveyor, Verdict};
use openstack_client::Cloud;
use tracing::warn;

use super::services::{ClusterReader, unreadable};
use crate::{
    service::{cluster_id::ClusterId, settings::ServiceSettings},
    telemetry::Telemetry,
};

/// An audit lists the whole project, and leaks are rare and in no hurry.
const RESYNCS_PER_AUDIT: u32 = 12;

pub async fn audit(
    cloud: Cloud,
    client: kube::Client,
    settings: ServiceSettings,
    telemetry: Telemetry,
) -> Infallible {
    let (Some(resync), true) = (settings.load_balancer.resync_period, settings.accept_new) else {
        return std::future::pending().await;
    };
    let cluster_id = ClusterId::new(client.clone());
    let mut announced = 0;
    loop {
        tokio::time::sleep(jittered(resync.saturating_mul(RESYNCS_PER_AUDIT))).await;
        let survey = async {
            let scope = CleanupScope {
                name: settings.cluster_name.clone(),
                id: cluster_id.get().await.map_err(unreadable)?,
                is_destroyed: false,
                cascade_delete: settings.load_balancer.cascade_delete,
                // The gauge counts every address that nobody is known to want.
                release_floating_ips: true,
            };
            let surveyor = Surveyor {
                cloud: cloud.clone(),
                cluster: Some(ClusterReader(client.clone())),
                scope,
            };
            surveyor.survey().await
        };
        match survey.await {
            Ok(found) => {
                found.errors.iter().for_each(|error| warn!("cannot count all leaks: {error}"));
                let proven = publish(&found, &telemetry);
                if std::mem::replace(&mut announced, proven) < proven {
                    warn!(
                        count = proven,
                        "no Service uses some of this cluster's resources; `cleanup` lists them"
                    );
                }
            }
            Err(error) => warn!("cannot count leaks: {error}"),
        }
    }
}

/// Returns how many are proven.
fn publish(found: &Survey, telemetry: &Telemetry) -> usize {
    let with = |verdict| found.resources.iter().filter(move |leak| leak.verdict == verdict);
    for kind in
        LeakKind::ALL.into_iter().filter(|it| *it != LeakKind::Secret || found.has_read_secrets)
    {
        for (verdict, label) in [(Verdict::Proven, "proven"), (Verdict::Unproven, "unproven")] {
            let count = with(verdict).filter(|leak| leak.kind == kind).count();
            telemetry.leaks(kind.label(), label).set(count.try_into().unwrap_or(i64::MAX));
        }
    }
    with(Verdict::Proven).count()
}
