//! CreateSnapshot and DeleteSnapshot, for Cinder's snapshots.

use harness::{ValueExt, json};
use simulated_cloud::{Kind, Task};
use tonic::Code;

use crate::cloud::{CLUSTER_KEY, CloudExt, DESCRIPTION, assert_has};
use crate::driver::{CLUSTER, start};
use crate::requests::*;

/// What the snapshotter adds with `--extra-create-metadata`.
pub const NAMES: [(&str, &str); 3] = [
    ("csi.storage.k8s.io/volumesnapshot/name", "nightly"),
    ("csi.storage.k8s.io/volumesnapshot/namespace", "default"),
    ("csi.storage.k8s.io/volumesnapshotcontent/name", "snapcontent-1"),
];

#[tokio::test]
async fn a_snapshot_is_stored_as_upstream_stores_it() {
    let (cloud, driver) = start().await;
    let volume = cloud.add_volume(json!({"size": 2}));
    let class = [("force-create", "true"), ("appendVolumeMetadata", r#"{"team": "db"}"#)];
    let request = snapshot_with("snapshot-1", &volume, &[&NAMES[..], &class].concat());

    let taken = driver.ready_snapshot(&request).await;

    assert_eq!((taken.size_bytes, &taken.source_volume_id), (2 * GIB, &volume));
    let stored = cloud.find(Kind::VolumeSnapshot, &taken.snapshot_id).unwrap();
    let metadata = strings(&[&NAMES[..], &[(CLUSTER_KEY, CLUSTER), ("team", "db")]].concat());
    assert_has(
        &stored,
        json!({"name": "snapshot-1", "description": DESCRIPTION, "metadata": metadata}),
    );
    let created: jiff::Timestamp = format!("{}Z", stored.text("created_at")).parse().unwrap();
    assert_eq!(taken.creation_time.unwrap().seconds, created.as_second());
    assert_eq!(driver.succeeds(&request).await, taken);
    assert_eq!(cloud.traffic().writes().len(), 1);
}

#[tokio::test]
async fn an_attached_volume_is_snapshotted_unless_force_create_is_false() {
    let (cloud, driver) = start().await;
    let (volume, _) = cloud.attached_volume();

    for kind in ["snapshot", "backup"] {
        let request = snapshot_with(kind, &volume, &[("type", kind), ("force-create", "false")]);
        driver.fails(&request, Code::FailedPrecondition, &["force-create"]).await;
    }
    cloud.assert_no_writes();

    driver.ready_snapshot(&snapshot("snapshot", &volume)).await;
    driver.ready_snapshot(&backup("backup", &volume)).await;
}

#[tokio::test]
async fn a_slow_snapshots_handle_comes_early_and_survives_a_restart() {
    let (cloud, driver) = start().await;
    let request = snapshot("snapshot-1", &cloud.add_volume(json!({})));
    cloud.pause(Task::CreateSnapshot);

    let early = driver.retries_briefly(&request).await;
    assert!(!early.ready_to_use);
    driver.restart().await;
    cloud.resume(Task::CreateSnapshot);

    assert_eq!(driver.ready_snapshot(&request).await.snapshot_id, early.snapshot_id);
    assert_eq!(cloud.ids(Kind::VolumeSnapshot), [early.snapshot_id]);
}

#[tokio::test]
async fn a_name_that_has_another_source_already_exists() {
    let (cloud, driver) = start().await;
    let [one, other] = [(); 2].map(|()| cloud.add_volume(json!({})));

    for request in [snapshot, backup] {
        let name = harness::unique("snapshot");
        let handle = driver.ready_snapshot(&request(&name, &one)).await.snapshot_id;
        driver.fails(&request(&name, &other), Code::AlreadyExists, &[&handle]).await;
    }
}

#[tokio::test]
async fn a_failed_snapshot_is_reported_with_cinders_reason_and_not_left_behind() {
    let (cloud, driver) = start().await;
    let request = snapshot("snapshot-1", &cloud.add_volume(json!({})));
    cloud.fail_next(Task::CreateSnapshot);

    driver.fails(&request, Code::Internal, &["Snapshot failed to create"]).await;
    let taken = driver.ready_snapshot(&request).await;

    assert_eq!(cloud.ids(Kind::VolumeSnapshot), [taken.snapshot_id]);
}

#[tokio::test]
async fn the_handle_of_a_snapshot_that_is_being_deleted_is_never_given_out() {
    let (cloud, driver) = start().await;
    let request = snapshot("snapshot-1", &cloud.add_volume(json!({})));
    cloud.fail_next(Task::CreateSnapshot);
    cloud.pause(Task::DeleteSnapshot);
    driver.stays_pending(&request, &["is deleting"]).await;
    driver.restart().await;

    driver.stays_pending(&request, &["is being deleted"]).await;
    cloud.resume(Task::DeleteSnapshot);
    let first = driver.retries(&request).await;

    assert_eq!(cloud.ids(Kind::VolumeSnapshot), [first.snapshot_id]);
}

#[tokio::test]
async fn a_used_up_quota_is_named_and_nothing_leaks() {
    let (cloud, driver) = start().await;
    let request = snapshot("snapshot-1", &cloud.add_volume(json!({})));

    cloud.configure(|settings| settings.quotas.extend([(Kind::VolumeSnapshot, 0)]));
    driver.fails(&request, Code::ResourceExhausted, &["number of snapshots"]).await;
    cloud.configure(|settings| settings.volumes.gigabytes_quota = Some(1));
    driver.fails(&request, Code::ResourceExhausted, &["gigabytes"]).await;

    assert_eq!(cloud.ids(Kind::VolumeSnapshot), [""; 0]);
}

#[tokio::test]
async fn a_deletion_succeeds_only_once_the_snapshot_is_gone() {
    let (cloud, driver) = start().await;
    let id = cloud.add_snapshot(&cloud.add_volume(json!({})), json!({}));
    let request = delete_snapshot(&id);

    cloud.configure(|settings| settings.volumes.busy.extend([id]));
    driver.fails(&request, Code::FailedPrecondition, &["Snapshot is busy"]).await;
    cloud.configure(|settings| settings.volumes.busy.clear());
    cloud.pause(Task::DeleteSnapshot);
    driver.stays_pending(&request, &["deleting"]).await;
    cloud.resume(Task::DeleteSnapshot);
    driver.succeeds(&request).await;

    assert_eq!(cloud.ids(Kind::VolumeSnapshot), [""; 0]);
    driver.succeeds(&request).await;
}

#[tokio::test]
async fn a_snapshot_in_error_deleting_is_not_reported_as_deleted() {
    let (cloud, driver) = start().await;
    let request = delete_snapshot(&cloud.add_snapshot(&cloud.add_volume(json!({})), json!({})));
    cloud.fail_next(Task::DeleteSnapshot);

    for _ in ["the call", "its retry"] {
        driver.fails(&request, Code::FailedPrecondition, &["error_deleting"]).await;
    }
}

#[tokio::test]
async fn an_imported_handle_is_found_and_ready_only_if_usable() {
    let (cloud, driver) = start().await;
    let volume = cloud.add_volume(json!({}));
    let imported = [
        (Kind::VolumeSnapshot, cloud.add_snapshot(&volume, json!({}))),
        (Kind::Backup, cloud.add_backup(&volume, json!({}))),
    ];

    for (kind, handle) in imported {
        for (status, is_ready) in
            [("available", true), ("creating", false), ("error", false), ("deleting", false)]
        {
            cloud.overwrite(kind, &handle, json!({"status": status}));

            let [entry] =
                driver.succeeds(&find_snapshot(&handle)).await.entries.try_into().unwrap();

            let found = entry.snapshot.unwrap();
            assert_eq!((&found.snapshot_id, &found.source_volume_id), (&handle, &volume));
            assert_eq!(found.ready_to_use, is_ready, "{kind:?} in {status}");
        }
    }
    assert_eq!(driver.succeeds(&find_snapshot(MISSING)).await.entries, []);
}
