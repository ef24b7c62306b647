//! Why a step or a read has failed, in the terms that decide what happens next.

use std::fmt::Display;

use openstack_client::{Error, ErrorKind};

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The cloud's error. None if the failure didn't come from OpenStack.
    pub cause: Option<Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// Something has changed since it was read. That is no fault, and a new plan is needed.
    Outdated,
    /// The request is refused, and will be again.
    Refused,
    OverQuota,
    /// This request has failed, and others to the same service may not.
    Failed,
    /// As `Failed`, several times in a row.
    KeepsFailing,
    /// The service can't be used at all for now.
    Unavailable,
}

impl Failure {
    /// `action` completes "cannot ...".
    pub fn in_cloud(action: impl Display, cause: Error) -> Self {
        let kind = match cause.kind() {
            ErrorKind::PreconditionFailed => FailureKind::Outdated,
            ErrorKind::QuotaExceeded => FailureKind::OverQuota,
            _ if !cause.is_transient() => FailureKind::Refused,
            ErrorKind::Server | ErrorKind::Conflict => FailureKind::Failed,
            _ => FailureKind::Unavailable,
        };
        Self { kind, message: format!("cannot {action}: {cause}"), cause: Some(cause) }
    }

    pub fn reading(cause: Error) -> Self {
        Self::in_cloud("read the load balancer", cause)
    }

    /// Whether the cloud refused the request, so that a quick retry is pointless.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FailureKind::Refused | FailureKind::OverQuota)
    }

    /// What the cloud said, without what we were doing.
    pub fn cause_text(&self) -> String {
        self.cause.as_ref().map_or_else(|| self.message.clone(), Error::to_string)
    }
}
