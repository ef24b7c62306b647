//! The way to Keystone, layer by layer.
//!
//! One login by the real client shows how far a request gets, with the same proxy, resolver and
//! roots as the program's.

use openstack_client::{
    Cloud, Error, Layer, SetupError,
    config::{Config, Login, Scope, Trust},
};
use url::Host;

use super::result::{CheckResult, check};

/// Ends at the first layer that fails.
pub async fn login(cloud: &Cloud, config: &Config) -> Vec<CheckResult> {
    let login = cloud.project().await;
    let failed_at = |layer| login.as_ref().err().filter(|error: &&Error| error.layer() == layer);
    let layers = [(Layer::Dns, dns(config)), (Layer::Tcp, tcp(config)), (Layer::Tls, tls(config))];

    let mut results = Vec::new();
    for (layer, passed) in layers {
        if let Some(error) = failed_at(layer) {
            results.push(check(passed.name).error(error));
            return results;
        }
        results.push(passed);
    }
    results.push(check("login").on(login, |login, project| {
        let detail = format!("project {project}, with {}", method(&config.login));
        match config.login {
            Login::Token { .. } => {
                login.warn(detail, "a token expires; use an application credential")
            }
            _ => login.ok(detail),
        }
    }));
    results
}

pub fn unusable_tls(error: &SetupError) -> CheckResult {
    check("TLS")
        .fail(error, "check [Global] ca-file, cert-file and key-file, and the proxy variables")
}

fn dns(config: &Config) -> CheckResult {
    let check = check("DNS");
    match config.auth_url.host() {
        Some(Host::Domain(name)) => check.ok(name),
        _ => check.ok("not needed, since auth-url has an address"),
    }
}

fn tcp(config: &Config) -> CheckResult {
    let check = check("TCP");
    check.ok(format_args!("connected to {}", config.auth_url.authority()))
}

fn tls(config: &Config) -> CheckResult {
    let check = check("TLS");
    match (config.auth_url.scheme(), &config.tls.trust) {
        ("http", _) => {
            check.warn("none, so the login travels in the clear", "use an https:// auth-url")
        }
        (_, Trust::Anyone) => {
            check.warn("the certificate is not checked", "set [Global] ca-file instead")
        }
        (_, Trust::Only(_)) => check.ok("the certificate is trusted through ca-file"),
        (_, Trust::SystemRoots) => check.ok("the certificate is trusted by the system"),
    }
}

fn method(login: &Login) -> &'static str {
    match login {
        Login::ApplicationCredential { .. } => "an application credential",
        Login::Token { .. } => "a token",
        Login::Password { scope: Scope::Trust(_), .. } => "a trust",
        Login::Password { .. } => "a password",
    }
}
