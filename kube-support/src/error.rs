//! A failed request to the API server.

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {}", describe(cause))]
pub struct KubeError {
    action: String,
    cause: Box<kube::Error>,
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            format!("the API server answered {}: {}", status.code, status.message)
        }
        other => other.to_string(),
    }
}

impl KubeError {
    /// `action` completes "cannot ...".
    pub fn new(action: impl Into<String>, cause: kube::Error) -> Self {
        Self { action: action.into(), cause: Box::new(cause) }
    }

    /// The API server's HTTP status, if it answered.
    pub fn code(&self) -> Option<u16> {
        match &*self.cause {
            kube::Error::Api(status) => Some(status.code),
            _ => None,
        }
    }

    /// Whether the object changed or went since we read it. That is no fault.
    pub fn is_outdated(&self) -> bool {
        match &*self.cause {
            kube::Error::Api(status) if status.code == 422 => {
                status.message.contains("metadata.uid")
            }
            _ => matches!(self.code(), Some(404 | 409)),
        }
    }
}

/// None if the role forbids the request. `action` completes "cannot ...".
pub fn unless_forbidden<T>(
    reply: kube::Result<T>,
    action: impl Fn() -> String,
) -> Result<Option<T>, KubeError> {
    match reply.map_err(|error| KubeError::new(action(), error)) {
        Err(error) if error.code() == Some(403) => Ok(None),
        reply => reply.map(Some),
    }
}

/// What went wrong, without the debug dump that kube's own message adds.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message, status.code),
        kube::Error::Service(cause) => cause.to_string(),
        other => other.to_string(),
    }
}
