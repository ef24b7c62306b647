//! From a catalog's endpoint, which may or may not end in a version, to a resource's URL.

use url::Url;

use crate::{ProjectId, config::Service};

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

/// A service's URL from the catalog or the settings.
#[derive(Clone, Copy)]
pub(crate) struct Endpoint<'a> {
    pub url: &'a Url,
    pub service: Service,
    /// The token's project. Its ID may follow the version, and needn't look like an ID.
    pub project: Option<&'a ProjectId>,
}

impl Endpoint<'_> {
    /// `path` under the API version that we speak, spelt as upstream does.
    pub fn versioned(self, path: &[impl AsRef<str>]) -> Url {
        let version = match self.service {
            // Nova's endpoint may go on after the version, with the project's ID.
            Service::Compute => return extended(self.url.clone(), None, path),
            Service::BlockStorage => {
                // Older releases want the project's ID after the version, and their catalogs have it.
                let last = self.url.path().trim_end_matches('/').rsplit('/').next();
                let project = last.filter(|it| self.is_project(it));
                return extended(extended(self.root(), Some("v3"), project.as_slice()), None, path);
            }
            Service::Identity => "v3",
            Service::Network | Service::LoadBalancer => "v2.0",
            Service::KeyManager => "v1",
        };
        extended(self.root(), Some(version), path)
    }

    /// Another URL with the meaning of [`Self::versioned`]. Access rules may allow only this one.
    pub fn alias(self, path: &[impl AsRef<str>]) -> Option<Url> {
        (self.service == Service::LoadBalancer).then(|| extended(self.root(), Some("v2"), path))
    }

    /// The endpoint up to its version, with a final slash.
    pub fn root(self) -> Url {
        let segments: Vec<_> = self.url.path().split('/').filter(|part| !part.is_empty()).collect();
        // Only a project's ID can follow the version; an earlier "v1" is part of a gateway's prefix.
        let prefix = match &segments[..] {
            [prefix @ .., version, last] if is_version(version) && self.is_project(last) => prefix,
            [prefix @ .., version] if is_version(version) => prefix,
            all => all,
        };
        let mut root = self.url.clone();
        root.set_path(&prefix.iter().flat_map(|part| [part, "/"]).collect::<String>());
        root
    }

    /// An endpoint in the settings may name another project than the token's.
    fn is_project(self, segment: &str) -> bool {
        let is_in_uuid = |byte: u8| byte.is_ascii_hexdigit() || byte == b'-';
        self.project.is_some_and(|project| project.as_str() == segment)
            || (segment.len() >= 32 && segment.bytes().all(is_in_uuid))
    }
}

fn extended(mut url: Url, version: Option<&str>, path: &[impl AsRef<str>]) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(version).extend(path);
    }
    url
}

fn is_version(segment: &str) -> bool {
    let number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    segment.strip_prefix('v').is_some_and(|version| version.split('.').all(number))
}

/// The settings that decide where requests for `service` go.
pub(crate) fn where_to_check(service: Service) -> String {
    let setting = match service {
        Service::Identity => "[Global] auth-url",
        _ => "the catalog's endpoint for [Global] region and os-endpoint-type",
    };
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    match PROXY_VARIABLES.into_iter().find(is_set) {
        Some(variable) => format!("check {setting}, {variable} and NO_PROXY"),
        None => format!("check {setting}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_may_or_may_not_end_in_a_version() {
        let project = "0123456789abcdef0123456789abcdef";
        for (service, endpoint, expected) in [
            (Service::Identity, "", "/v3/x".to_owned()),
            (Service::Identity, "/identity/v3/", "/identity/v3/x".into()),
            (Service::Identity, "/v2.0", "/v3/x".into()),
            (Service::Network, "/", "/v2.0/x".into()),
            (Service::Network, "/v1/network", "/v1/network/v2.0/x".into()),
            (Service::LoadBalancer, "/lb/v2", "/lb/v2.0/x".into()),
            (Service::KeyManager, &format!("/v1/{project}"), "/v1/x".into()),
            (Service::BlockStorage, "/volume", "/volume/v3/x".into()),
            (Service::BlockStorage, "/v3/", "/v3/x".into()),
            (Service::BlockStorage, &format!("/v2/{project}"), format!("/v3/{project}/x")),
            (Service::BlockStorage, "/volume/v3/team_7", "/volume/v3/team_7/x".into()),
            (Service::KeyManager, "/v1/team_7/", "/v1/x".into()),
            (Service::Compute, &format!("/v2.1/{project}/"), format!("/v2.1/{project}/x")),
        ] {
            let url = &Url::parse(&format!("https://cloud.test{endpoint}")).unwrap();
            let endpoint = Endpoint { url, service, project: Some(&"team_7".parse().unwrap()) };
            assert_eq!(endpoint.versioned(&["x"]).path(), expected);
        }
    }

    #[test]
    fn a_segment_stays_one_segment() {
        let url = &Url::parse("https://cloud.test").unwrap();
        let endpoint = Endpoint { url, service: Service::Network, project: None };
        let url = endpoint.versioned(&["ports", "a/b?c#d%2f"]);
        assert_eq!(url.path(), "/v2.0/ports/a%2Fb%3Fc%23d%252f");
    }
}
