//! Snapshots and backups, which differ in little but their paths.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Cinder, Metadata, Status, microversion, utc};
use crate::{Result, SnapshotId, VolumeId, request::Request, wire::or_default};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("{}", self.names().one)]
pub enum SnapshotKind {
    Snapshot,
    Backup,
}

/// A snapshot or a backup.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Snapshot {
    pub id: SnapshotId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    pub status: Status,
    #[serde(rename = "size", default, deserialize_with = "or_default")]
    pub gib: u64,
    /// An imported backup may have none.
    pub volume_id: Option<VolumeId>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: Metadata,
    /// Only a backup has one.
    pub fail_reason: Option<String>,
    #[serde(deserialize_with = "utc")]
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct NewSnapshot {
    pub name: String,
    pub description: &'static str,
    pub volume_id: VolumeId,
    pub metadata: Metadata,
    /// Allows an attached volume.
    pub force: bool,
    /// The snapshot to make a backup from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<SnapshotId>,
    /// A backup's zone.
    #[serde(rename = "availability_zone", skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub enum SnapshotFilter<'a> {
    All,
    Named(&'a str),
    OfVolume(&'a VolumeId),
}

struct Names {
    one: &'static str,
    many: &'static str,
    /// The `request` labels of the metrics.
    get: &'static str,
    list: &'static str,
    create: &'static str,
    delete: &'static str,
}

macro_rules! names {
    ($one:literal) => {
        Names {
            one: $one,
            many: concat!($one, "s"),
            get: concat!($one, "_get"),
            list: concat!($one, "_list"),
            create: concat!($one, "_create"),
            delete: concat!($one, "_delete"),
        }
    };
}

impl SnapshotKind {
    pub const ALL: [Self; 2] = [Self::Snapshot, Self::Backup];

    fn names(self) -> Names {
        match self {
            Self::Snapshot => names!("snapshot"),
            Self::Backup => names!("backup"),
        }
    }
}

impl SnapshotFilter<'_> {
    /// A cloud may be set to ignore a filter, and a database to ignore case.
    fn accepts(self, snapshot: &Snapshot) -> bool {
        match self {
            Self::All => true,
            Self::Named(name) => snapshot.name == name,
            Self::OfVolume(volume) => snapshot.volume_id.as_ref() == Some(volume),
        }
    }
}

impl Cinder {
    /// `None` only if Cinder itself says that this very one doesn't exist. A backup comes without
    /// its metadata.
    pub async fn snapshot(&self, kind: SnapshotKind, id: &SnapshotId) -> Result<Option<Snapshot>> {
        let Names { one, many, get, .. } = kind.names();
        self.0.get(get, &[many, id.as_str()]).find_by_id(one, id.as_str()).await
    }

    fn snapshot_list(&self, kind: SnapshotKind, filter: SnapshotFilter) -> Request {
        let request = self.0.get(kind.names().list, &[kind.names().many, "detail"]);
        let request = match kind {
            SnapshotKind::Snapshot => request,
            SnapshotKind::Backup => request.cinder_microversion(microversion::BACKUPS),
        };
        match filter {
            SnapshotFilter::All => request,
            SnapshotFilter::Named(name) => request.query("name", name),
            SnapshotFilter::OfVolume(volume) => request.query("volume_id", volume),
        }
    }

    pub async fn snapshots(
        &self,
        kind: SnapshotKind,
        filter: SnapshotFilter<'_>,
    ) -> Result<Vec<Snapshot>> {
        let found: Vec<_> = self.snapshot_list(kind, filter).list(kind.names().many).await?;
        Ok(found.into_iter().filter(|snapshot| filter.accepts(snapshot)).collect())
    }

    /// Returns the new one's ID.
    pub async fn create_snapshot(
        &self,
        kind: SnapshotKind,
        new: &NewSnapshot,
    ) -> Result<SnapshotId> {
        #[derive(Deserialize)]
        struct Created {
            id: SnapshotId,
        }

        let Names { one, many, create, .. } = kind.names();
        let request = self.0.post(create, &[many]).json(&json!({one: new}));
        let request = match kind {
            SnapshotKind::Snapshot => request,
            SnapshotKind::Backup => request.cinder_microversion(microversion::BACKUPS),
        };
        request.fetch(one).await.map(|Created { id }| id)
    }

    pub async fn delete_snapshot(&self, kind: SnapshotKind, id: &SnapshotId) -> Result<()> {
        self.0
            .delete(kind.names().delete, &[kind.names().many, id.as_str()])
            .remove_by_id(id.as_str())
            .await
    }
}
