//! CreateSnapshot. The handle comes early, and the snapshotter calls again until it is ready.
//!
//! A backup is made from a temporary snapshot of the same name, since a volume that is itself
//! being backed up can be neither attached nor detached.

use std::time::Duration;

use openstack_client::{
    ErrorKind, VolumeId,
    block_storage::{NewSnapshot, Snapshot, SnapshotFilter, SnapshotKind, Status, microversion},
};
use tokio::time::{Instant, timeout};

use super::is_ready;
use crate::{
    controller::{Call, SnapshotParameters, operation::Operation, parameters::ensure_valid_name},
    error::{Code, Error, Result},
    marks::DESCRIPTION,
};

/// A backup's data is fixed once it has begun, so its caller need not wait for the copy.
const WAIT_FOR_BACKUP: Duration = Duration::from_secs(3);
/// A temporary snapshot that is stuck must not keep its backup from being used.
const WAIT_FOR_TEMPORARY: Duration = Duration::from_secs(30);

/// A snapshot or a backup with the request's name.
struct Named {
    snapshot: Snapshot,
    /// Whether this call made it, so that nobody has its handle yet.
    is_new: bool,
}

impl Call {
    pub async fn create_snapshot(
        &self,
        name: &str,
        volume: &VolumeId,
        parameters: SnapshotParameters,
    ) -> Result<Snapshot> {
        ensure_valid_name(name)?;
        let SnapshotParameters { kind, allows_attached, zone, metadata } = parameters;
        let new = NewSnapshot {
            name: name.to_owned(),
            description: DESCRIPTION,
            volume_id: volume.clone(),
            metadata,
            force: allows_attached,
            snapshot_id: None,
            zone: None,
        };
        let mut operation = self.begin(name).await?;
        let Named { mut snapshot, is_new } =
            match self.find_named(kind, &new, &mut operation).await? {
                Some(snapshot) => Named { snapshot, is_new: false },
                None if kind == SnapshotKind::Snapshot => {
                    self.take_snapshot(&new, &mut operation).await?
                }
                None => self.start_backup(new, zone, &mut operation).await?,
            };
        // Callers take an answer to mean that a snapshot has been cut, so that gets all their time.
        let until = Instant::now() + WAIT_FOR_BACKUP;
        while snapshot.status == Status::Creating
            && (kind == SnapshotKind::Snapshot || Instant::now() < until)
            && operation.wait("it is creating").await.is_ok()
        {
            snapshot = self.reread(kind, &snapshot).await?;
        }
        if snapshot.status == Status::Creating {
            return Ok(snapshot);
        }
        if kind == SnapshotKind::Backup && !is_stranded(&snapshot) {
            match timeout(WAIT_FOR_TEMPORARY, self.delete_temporary_snapshots(name, volume)).await {
                Ok(outcome) => outcome?,
                Err(_) => tracing::warn!(
                    "the temporary snapshot is still there, and goes with the backup"
                ),
            }
        }
        if is_ready(&snapshot) {
            return Ok(snapshot);
        }
        if is_new && !is_stranded(&snapshot) {
            return Err(self.discard_snapshot(kind, &snapshot).await);
        }
        // The snapshotter keeps the first handle that it got, so there can be no second try. An
        // answer holds a handle or an error, and it needs both: one to delete, and one to show.
        if self.session.failed_snapshots.lock().insert(snapshot.id.clone()) {
            return Ok(snapshot);
        }
        self.session.failed_snapshots.lock().remove(&snapshot.id);
        Err(self
            .snapshot_failure(kind, &snapshot)
            .await
            .and("delete the VolumeSnapshot, and take another"))
    }

    /// Waits for one that is being deleted to go. The snapshotter keeps the first handle that it
    /// gets, and would call that one ready when its successor is.
    async fn find_named(
        &self,
        kind: SnapshotKind,
        new: &NewSnapshot,
        operation: &mut Operation,
    ) -> Result<Option<Snapshot>> {
        loop {
            match self.oldest_named(kind, new).await? {
                Some(Snapshot { id, status: Status::Deleting, .. }) => {
                    operation.wait(format!("the earlier {kind} {id} is being deleted")).await?;
                }
                found => return Ok(found),
            }
        }
    }

    /// A lost reply may have led to several.
    async fn oldest_named(
        &self,
        kind: SnapshotKind,
        new: &NewSnapshot,
    ) -> Result<Option<Snapshot>> {
        let found = self.session.cinder.snapshots(kind, SnapshotFilter::Named(&new.name)).await;
        let found = found.map_err(|error| match error.kind() {
            ErrorKind::Invalid if kind == SnapshotKind::Backup => Code::FailedPrecondition
                .error(error)
                .and(format_args!("backups need Cinder {}; use snapshots", microversion::BACKUPS)),
            _ => error.into(),
        })?;
        match found.into_iter().min_by_key(|it| (it.created_at, it.id.clone())) {
            Some(other) if other.volume_id.as_ref() != Some(&new.volume_id) => {
                Err(Code::AlreadyExists.error(format_args!(
                    "{kind} {} has the name already, and is of another volume",
                    other.id
                )))
            }
            found => Ok(found),
        }
    }

    async fn take_snapshot(&self, new: &NewSnapshot, operation: &mut Operation) -> Result<Named> {
        loop {
            let status = self.session.existing_volume(&new.volume_id).await?.status;
            let problem = match status {
                Status::InUse if !new.force => {
                    "the volume is attached, and the class's force-create is not \"true\"; remove \
                     that parameter, or stop the volume's pods"
                        .to_owned()
                }
                Status::Available | Status::InUse => break,
                _ if status.is_error() || status == Status::Deleting => {
                    format!("the volume is {status}")
                }
                _ => {
                    operation.wait(format!("the volume is {status}")).await?;
                    continue;
                }
            };
            return Err(Code::FailedPrecondition.error(problem));
        }
        self.submit_snapshot(SnapshotKind::Snapshot, new, operation).await
    }

    async fn start_backup(
        &self,
        mut new: NewSnapshot,
        zone: Option<String>,
        operation: &mut Operation,
    ) -> Result<Named> {
        let mut temporary = match self.find_named(SnapshotKind::Snapshot, &new, operation).await? {
            Some(snapshot) => snapshot,
            None => self.take_snapshot(&new, operation).await?.snapshot,
        };
        while temporary.status == Status::Creating {
            operation.wait(format!("its temporary snapshot {} is creating", temporary.id)).await?;
            temporary = self.reread(SnapshotKind::Snapshot, &temporary).await?;
        }
        new.metadata.insert("type".to_owned(), "backup".to_owned());
        let new = NewSnapshot { snapshot_id: Some(temporary.id.clone()), zone, ..new };
        let started = if is_ready(&temporary) {
            self.submit_snapshot(SnapshotKind::Backup, &new, operation).await
        } else {
            Err(self.snapshot_failure(SnapshotKind::Snapshot, &temporary).await)
        };
        if started.as_ref().is_err_and(|error| error.code.is_final()) {
            self.delete_temporary_snapshots(&new.name, &new.volume_id).await?;
        }
        started
    }

    async fn submit_snapshot(
        &self,
        kind: SnapshotKind,
        new: &NewSnapshot,
        operation: &mut Operation,
    ) -> Result<Named> {
        let cinder = &self.session.cinder;
        loop {
            let refusal = |error: &_| Error::refusal(error, Code::FailedPrecondition);
            let snapshot = match operation.send(cinder.create_snapshot(kind, new), refusal).await? {
                Some(id) => Some(cinder.snapshot(kind, &id).await?.ok_or_else(|| vanished(kind))?),
                None => self.find_named(kind, new, operation).await?,
            };
            if let Some(snapshot) = snapshot {
                operation.done();
                return Ok(Named { snapshot, is_new: true });
            }
        }
    }

    async fn reread(&self, kind: SnapshotKind, snapshot: &Snapshot) -> Result<Snapshot> {
        self.session.cinder.snapshot(kind, &snapshot.id).await?.ok_or_else(|| vanished(kind))
    }

    async fn discard_snapshot(&self, kind: SnapshotKind, snapshot: &Snapshot) -> Error {
        let error = self.snapshot_failure(kind, snapshot).await;
        match self.delete_snapshot_of_kind(kind, &snapshot.id).await {
            Ok(()) => error,
            Err(failure) => {
                Code::Unavailable.error(error.and(format_args!("it is not deleted yet: {failure}")))
            }
        }
    }

    async fn snapshot_failure(&self, kind: SnapshotKind, snapshot: &Snapshot) -> Error {
        let Snapshot { id, status, fail_reason, .. } = snapshot;
        let reason = match fail_reason {
            Some(reason) => format!("Cinder says: {}", reason.trim_end_matches('.')),
            None => self.session.reason(id.as_str()).await,
        };
        let error = Code::Internal.error(format_args!("{kind} {id} is in {status}; {reason}"));
        if !is_stranded(snapshot) {
            return error;
        }
        error.and(
            "check the class's availability, and that the cloud has a backup service; an \
             administrator must reset the volume and its temporary snapshot",
        )
    }
}

/// Where Cinder finds no backup service, it leaves the backup and its snapshot undeletable.
fn is_stranded(backup: &Snapshot) -> bool {
    backup.fail_reason.as_ref().is_some_and(|reason| reason.contains("Service not found"))
}

fn vanished(kind: SnapshotKind) -> Error {
    Code::Unavailable.error(format_args!("someone else deleted the new {kind}"))
}
