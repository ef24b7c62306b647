//! The load balancer that a spec is validated for.

use super::families::Vip;
use crate::{capabilities::Capabilities, ownership::Ownership};

pub struct ValidationTarget<'a> {
    pub can: Capabilities,
    pub vips: &'a [Vip<'a>],
    /// None for one that is yet to be made.
    pub ownership: Option<&'a Ownership>,
    /// Whether clients reach it only at its VIP, because the Service is internal.
    pub is_internal: bool,
    /// Whether it is to replace another, and needs a monitor on every pool to prove that it works.
    pub is_replacement: bool,
}

impl<'a> ValidationTarget<'a> {
    pub fn existing(
        ownership: &'a Ownership,
        can: Capabilities,
        vips: &'a [Vip<'a>],
        is_internal: bool,
    ) -> Self {
        Self { can, vips, ownership: Some(ownership), is_internal, is_replacement: false }
    }
}
