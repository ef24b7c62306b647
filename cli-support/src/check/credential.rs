//! Whether the credential may write, and will last.

use jiff::{SignedDuration, Timestamp};
use openstack_client::Cloud;

use super::result::{CheckResult, check};

const SOON: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Empty if there is nothing to say.
pub async fn credential(cloud: &Cloud, needs_to_write: bool) -> Vec<CheckResult> {
    let mut results = Vec::new();
    if needs_to_write && cloud.is_read_only().await == Ok(true) {
        results.push(check("roles").fail(
            "the credential has only the role reader, so every change would be refused",
            "use one with the role member",
        ));
    }
    let expiry = || check("expiry");
    match cloud.credential_expiry().await {
        Ok(None) => {}
        Ok(Some(time)) => {
            let detail = format!("the credential expires at {time:.0}");
            results.push(match Timestamp::now().duration_until(time) {
                left if left < SOON => expiry().warn(detail, "replace it before then"),
                _ => expiry().ok(detail),
            });
        }
        Err(error) => results.push(expiry().note(format_args!("unknown: {error}"))),
    }
    results
}
