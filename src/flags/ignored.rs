//! Upstream's flags that mean nothing here. Deployments carry them, so they are accepted.

use clap::{Arg, ArgAction, ArgMatches, parser::ValueSource};

const BOOLEANS: &[&str] = &[
    "allocate-node-cidrs",
    "allow-untagged-cloud",
    "authentication-skip-lookup",
    "authentication-tolerate-lookup-failure",
    "contention-profiling",
    "disable-http2-serving",
    "enable-leader-migration",
    "log-text-split-stream",
    "permit-address-sharing",
    "permit-port-sharing",
    "profiling",
];

const WITH_VALUES: &[&str] = &[
    "address",
    "authentication-token-webhook-cache-ttl",
    "authorization-webhook-cache-authorized-ttl",
    "authorization-webhook-cache-unauthorized-ttl",
    "cidr-allocator-type",
    "controller-start-interval",
    "external-cloud-volume-plugin",
    "feature-gates",
    "http2-max-streams-per-connection",
    "kube-api-content-type",
    "leader-migration-config",
    "log-flush-frequency",
    "log-text-info-buffer-size",
    "min-resync-period",
    "node-sync-period",
    "port",
    "requestheader-allowed-names",
    "requestheader-client-ca-file",
    "requestheader-extra-headers-prefix",
    "requestheader-group-headers",
    "requestheader-uid-headers",
    "requestheader-username-headers",
    "tls-curve-preferences",
    "tls-sni-cert-key",
    "vmodule",
    "webhook-bind-address",
    "webhook-cert-dir",
    "webhook-secure-port",
    "webhook-tls-cert-file",
    "webhook-tls-private-key-file",
    "webhooks",
];

pub fn arguments() -> impl Iterator<Item = Arg> {
    let hidden = |name: &&'static str| Arg::new(*name).long(*name).hide(true);
    let booleans = BOOLEANS.iter().map(hidden).map(|arg| arg.action(ArgAction::SetTrue));
    booleans.chain(WITH_VALUES.iter().map(hidden))
}

pub fn given(matches: &ArgMatches) -> Vec<&'static str> {
    let names = BOOLEANS.iter().chain(WITH_VALUES).copied();
    names.filter(|name| matches.value_source(name) == Some(ValueSource::CommandLine)).collect()
}
