//! Cinder: volumes, their attachments, snapshots and backups.

mod snapshots;
mod volumes;

use std::{collections::BTreeMap, fmt};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{Cloud, Result, config::Service, request::Api, version::ApiVersion};

pub use self::{
    snapshots::{NewSnapshot, Snapshot, SnapshotFilter, SnapshotKind},
    volumes::{Attachment, AttachmentRecord, NewVolume, SchedulerHints, Volume, VolumeType},
};

pub type Metadata = BTreeMap<String, String>;

/// The microversions that some calls need. All others use 3.0.
pub mod microversion {
    pub use crate::version::ApiVersion;

    pub const MESSAGES: ApiVersion = ApiVersion(3, 5);
    pub const ATTACHMENTS: ApiVersion = ApiVersion(3, 27);
    pub const ONLINE_EXTEND: ApiVersion = ApiVersion(3, 42);
    /// A backup's metadata and zone, and a new volume from a backup.
    pub const BACKUPS: ApiVersion = ApiVersion(3, 51);
}

#[derive(Debug, Clone)]
pub struct Cinder(Api);

macro_rules! statuses {
    ($($variant:ident = $text:literal,)+) => {
        /// The status of a volume, a snapshot or a backup.
        #[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
        pub enum Status {
            $(#[serde(rename = $text)] $variant,)+
            /// Cinder sends `null`. Its scheduler clears a volume's status when it finds no backup
            /// service.
            #[default]
            Null,
            /// Such as `retyping` or `maintenance`.
            #[serde(untagged)]
            Other(String),
        }

        impl fmt::Display for Status {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $text,)+
                    Self::Null => "without a status",
                    Self::Other(text) => text,
                })
            }
        }
    };
}

statuses! {
    Creating = "creating",
    Downloading = "downloading",
    RestoringBackup = "restoring-backup",
    Restoring = "restoring",
    BackingUp = "backing-up",
    Available = "available",
    Reserved = "reserved",
    Attaching = "attaching",
    InUse = "in-use",
    Detaching = "detaching",
    Deleting = "deleting",
    Error = "error",
    ErrorDeleting = "error_deleting",
    ErrorExtending = "error_extending",
    ErrorRestoring = "error_restoring",
}

impl Status {
    pub fn is_error(&self) -> bool {
        use Status::*;
        match self {
            Error | ErrorDeleting | ErrorExtending | ErrorRestoring | Null => true,
            Other(text) => text.starts_with("error"),
            _ => false,
        }
    }
}

impl Cloud {
    pub fn block_storage(&self) -> Cinder {
        Cinder(self.api(Service::BlockStorage))
    }
}

impl Cinder {
    pub async fn zones(&self) -> Result<Vec<String>> {
        self.0.zones().await
    }

    /// Cinder's newest explanation of why work on this resource failed after it was accepted.
    pub async fn user_message(&self, resource: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Message {
            user_message: String,
            request_id: Option<String>,
            created_at: String,
        }

        let request = self.0.get("message_list", &["messages"]).query("resource_uuid", resource);
        let messages: Vec<Message> =
            request.cinder_microversion(microversion::MESSAGES).fetch("messages").await?;
        let newest = messages.into_iter().max_by(|a, b| a.created_at.cmp(&b.created_at));
        Ok(newest.map(|Message { user_message, request_id, .. }| {
            let text = user_message.trim_end_matches('.');
            request_id.map_or_else(|| text.to_owned(), |id| format!("{text} (request ID {id})"))
        }))
    }
}

impl crate::request::Request {
    fn cinder_microversion(self, ApiVersion(major, minor): ApiVersion) -> Self {
        self.header("openstack-api-version", &format!("volume {major}.{minor}"))
    }
}

/// Cinder's times are in UTC, and name no zone.
fn utc<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let text = String::deserialize(deserializer)?;
    let civil = text.trim_end_matches('Z').parse::<DateTime>();
    civil.and_then(|civil| Offset::UTC.to_timestamp(civil)).map_err(D::Error::custom)
}
