//! Volumes, their types and their attachments.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Cinder, Metadata, Status, microversion, utc};
use crate::{
    AttachmentId, Page, Result, ServerId, SnapshotId, VolumeId,
    request::Request,
    wire::{if_valid, or_default},
};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Volume {
    pub id: VolumeId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    #[serde(deserialize_with = "or_default")]
    pub status: Status,
    #[serde(rename = "size")]
    pub gib: u64,
    #[serde(rename = "availability_zone", default, deserialize_with = "or_default")]
    pub zone: String,
    /// The type's name, or its ID if it has none.
    #[serde(default, deserialize_with = "or_default")]
    pub volume_type: String,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: Metadata,
    /// Only those that are complete. [`Cinder::attachment_records`] has the others too.
    pub attachments: Vec<Attachment>,
    #[serde(default, deserialize_with = "or_default")]
    pub multiattach: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub encrypted: bool,
    pub snapshot_id: Option<SnapshotId>,
    pub source_volid: Option<VolumeId>,
    #[serde(deserialize_with = "utc")]
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Attachment {
    #[serde(rename = "attachment_id")]
    pub id: AttachmentId,
    /// None if the volume is attached to a host, outside Nova.
    #[serde(default, deserialize_with = "if_valid")]
    pub server_id: Option<ServerId>,
    /// Nova's guess, which the guest is free to ignore.
    #[serde(default, deserialize_with = "or_default")]
    pub device: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct AttachmentRecord {
    pub id: AttachmentId,
    pub volume_id: VolumeId,
    #[serde(rename = "instance", default, deserialize_with = "if_valid")]
    pub server_id: Option<ServerId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct VolumeType {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct NewVolume {
    pub name: String,
    pub description: &'static str,
    #[serde(rename = "size")]
    pub gib: u64,
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_type: Option<String>,
    #[serde(rename = "availability_zone", skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<SnapshotId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_volid: Option<VolumeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_id: Option<SnapshotId>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct SchedulerHints {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub same_host: Vec<VolumeId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub different_host: Vec<VolumeId>,
}

impl Volume {
    pub fn attachment_to(&self, server: &ServerId) -> Option<&Attachment> {
        self.attachments.iter().find(|it| it.server_id.as_ref() == Some(server))
    }

    pub fn servers(&self) -> impl Iterator<Item = &ServerId> {
        self.attachments.iter().filter_map(|it| it.server_id.as_ref())
    }
}

impl Cinder {
    /// `None` only if Cinder itself says that this very volume doesn't exist.
    pub async fn volume(&self, id: &VolumeId) -> Result<Option<Volume>> {
        self.0.get("volume_get", &["volumes", id.as_str()]).find_by_id("volume", id.as_str()).await
    }

    fn volume_list(&self) -> Request {
        self.0.get("volume_list", &["volumes", "detail"])
    }

    /// The answer is filtered again, since a database may ignore case.
    pub async fn volumes_named(&self, name: &str) -> Result<Vec<Volume>> {
        let found: Vec<Volume> = self.volume_list().query("name", name).list("volumes").await?;
        Ok(found.into_iter().filter(|volume| volume.name == name).collect())
    }

    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        self.volume_list().list("volumes").await
    }

    /// The volumes after `marker`: at most `limit`, and at most as many as the cloud allows.
    pub async fn volume_page(
        &self,
        marker: Option<&VolumeId>,
        limit: Option<usize>,
    ) -> Result<Page<Volume>> {
        let request = self.volume_list().query_all("marker", marker);
        request.query_all("limit", limit).page("volumes").await
    }

    pub async fn recently_changed_volumes(&self, limit: usize) -> Result<Vec<Volume>> {
        let request = self.volume_list().query("sort", "updated_at:desc").query("limit", limit);
        request.fetch("volumes").await
    }

    pub async fn create_volume(&self, new: &NewVolume, hints: &SchedulerHints) -> Result<Volume> {
        let mut body = json!({"volume": new});
        if *hints != SchedulerHints::default() {
            body["OS-SCH-HNT:scheduler_hints"] = json!(hints);
        }
        let request = self.0.post("volume_create", &["volumes"]).json(&body);
        let request = if new.backup_id.is_some() {
            request.cinder_microversion(microversion::BACKUPS)
        } else {
            request
        };
        request.fetch("volume").await
    }

    /// Never takes the volume's snapshots with it.
    pub async fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        self.0.delete("volume_delete", &["volumes", id.as_str()]).remove_by_id(id.as_str()).await
    }

    /// Leaves other keys as they are.
    pub async fn set_volume_metadata(&self, id: &VolumeId, metadata: &Metadata) -> Result<()> {
        let request = self.0.post("volume_update", &["volumes", id.as_str(), "metadata"]);
        request.json(&json!({"metadata": metadata})).send().await
    }

    pub async fn extend_volume(&self, id: &VolumeId, gib: u64, is_attached: bool) -> Result<()> {
        let request = self.0.post("volume_expand", &["volumes", id.as_str(), "action"]);
        let request = if is_attached {
            request.cinder_microversion(microversion::ONLINE_EXTEND)
        } else {
            request
        };
        request.json(&json!({"os-extend": {"new_size": gib}})).send().await
    }

    /// Fails, after it has been accepted, if the data would have to move to another backend.
    pub async fn retype_volume(&self, id: &VolumeId, type_id: &str) -> Result<()> {
        let request = self.0.post("volume_retype", &["volumes", id.as_str(), "action"]);
        let body = json!({"os-retype": {"new_type": type_id, "migration_policy": "never"}});
        request.json(&body).send().await
    }

    pub async fn volume_types(&self) -> Result<Vec<VolumeType>> {
        self.0.get("volume_type_list", &["types"]).list("volume_types").await
    }

    /// In any state, from reserved to attached.
    pub async fn attachment_records(&self, volume: &VolumeId) -> Result<Vec<AttachmentRecord>> {
        let request = self.0.get("attachment_list", &["attachments", "detail"]);
        let request =
            request.query("volume_id", volume).cinder_microversion(microversion::ATTACHMENTS);
        let records: Vec<AttachmentRecord> = request.list("attachments").await?;
        // A cloud may be set to ignore the filter.
        Ok(records.into_iter().filter(|record| record.volume_id == *volume).collect())
    }

    /// Since 2023, Cinder refuses this while Nova still uses the attachment.
    pub async fn delete_attachment_record(&self, id: &AttachmentId) -> Result<()> {
        let request = self.0.delete("attachment_delete", &["attachments", id.as_str()]);
        request.cinder_microversion(microversion::ATTACHMENTS).remove_by_id(id.as_str()).await
    }
}
