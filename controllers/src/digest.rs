//! Short, stable digests for use in names.

use aws_lc_rs::digest::{Context, SHA256};

/// The first `BYTES` of the parts' SHA-256, in hexadecimal.
pub fn short_digest<'a, const BYTES: usize>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut context = Context::new(&SHA256);
    parts.into_iter().for_each(|part| context.update(part));
    context.finish().as_ref().iter().take(BYTES).map(|byte| format!("{byte:02x}")).collect()
}
