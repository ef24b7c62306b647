//! Stops writes, to OpenStack and to Kubernetes alike.

use std::{fmt, sync::Arc};

/// Asked just before every attempt of every write, so that a deposed leader changes nothing.
#[derive(Clone)]
pub struct WriteGate(Arc<dyn Fn() -> bool + Send + Sync>);

impl WriteGate {
    pub fn new(is_open: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(is_open))
    }

    pub fn open() -> Self {
        Self::new(|| true)
    }

    pub fn closed() -> Self {
        Self::new(|| false)
    }

    pub fn is_open(&self) -> bool {
        (self.0)()
    }
}

impl fmt::Debug for WriteGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteGate").finish_non_exhaustive()
    }
}
