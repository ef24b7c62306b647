//! What we ship: the manifests, the chart, the alert rules and the image's file system.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod chart;
mod installed;
mod pod;
mod tools;

const NAME: &str = "openstack-cloud-controller-manager";
const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/chart");
