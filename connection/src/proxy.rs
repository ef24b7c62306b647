//! `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, as Go reads them.
//!
//! reqwest and kube each have a reading of their own, and neither knows ports or `*.example`.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use url::{Host, Url};

/// Not `Debug`, because a proxy's URL may hold a password.
#[derive(Clone)]
pub struct Proxies {
    http: Option<Url>,
    https: Option<Url>,
    exemptions: Vec<Exemption>,
}

/// One entry of `NO_PROXY`.
#[derive(Clone)]
struct Exemption {
    hosts: Hosts,
    /// `None` is every port.
    port: Option<u16>,
}

#[derive(Clone)]
enum Hosts {
    All,
    Network(IpNet),
    DomainAndSubdomains(String),
    SubdomainsOf(String),
}

impl Proxies {
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let read = |name: &str| {
            let spellings = [name.to_owned(), name.to_lowercase()];
            spellings.iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
        };
        let proxy = |name| {
            let url = parse_url(&read(name)?);
            if url.is_none() {
                tracing::warn!("{name} is not a URL, so no proxy is used");
            }
            url
        };
        let no_proxy = read("NO_PROXY").unwrap_or_default().to_lowercase();
        Self {
            http: proxy("HTTP_PROXY"),
            https: proxy("HTTPS_PROXY"),
            exemptions: no_proxy.split(',').filter_map(Exemption::parse).collect(),
        }
    }

    /// The proxy that a request to `target` goes through.
    pub fn for_url(&self, target: &Url) -> Option<&Url> {
        let proxy = match target.scheme() {
            "https" => self.https.as_ref()?,
            "http" => self.http.as_ref()?,
            _ => return None,
        };
        // Go never proxies a loopback target. We do if the proxy is on loopback too, since only a
        // remote proxy can't reach it.
        let unreachable = is_loopback(target) && !is_loopback(proxy);
        let exempt = self.exemptions.iter().any(|exemption| exemption.covers(target));
        (!unreachable && !exempt).then_some(proxy)
    }
}

/// A proxy's URL. One without a scheme speaks HTTP.
fn parse_url(text: &str) -> Option<Url> {
    let url = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() };
    url.ok().filter(Url::has_host)
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost") || address(url).is_some_and(|address| address.is_loopback())
}

impl Exemption {
    /// `None` for an entry that can match nothing.
    fn parse(entry: &str) -> Option<Self> {
        let entry = entry.trim();
        let only = |address: IpAddr| Hosts::Network(address.to_canonical().into());
        let (hosts, port) = if entry == "*" {
            (Hosts::All, None)
        } else if let Ok(network) = entry.parse() {
            (Hosts::Network(network), None)
        } else if let Ok(address) = entry.parse() {
            (only(address), None)
        } else if let Ok(socket) = entry.parse::<SocketAddr>() {
            (only(socket.ip()), Some(socket.port()))
        } else {
            match entry.split_once(':') {
                Some((name, "")) => (Hosts::named(name)?, None),
                Some((name, port)) => (Hosts::named(name)?, Some(port.parse().ok()?)),
                None => (Hosts::named(entry)?, None),
            }
        };
        Some(Self { hosts, port })
    }

    fn covers(&self, target: &Url) -> bool {
        let is_under = |domain: &str| {
            let labels = target.domain().and_then(|name| name.strip_suffix(domain));
            labels.is_some_and(|labels| labels.ends_with('.'))
        };
        let covers_host = match &self.hosts {
            Hosts::All => true,
            Hosts::Network(network) => address(target).is_some_and(|it| network.contains(&it)),
            Hosts::DomainAndSubdomains(domain) => {
                target.domain() == Some(domain) || is_under(domain)
            }
            Hosts::SubdomainsOf(domain) => is_under(domain),
        };
        covers_host && self.port.is_none_or(|port| Some(port) == target.port_or_known_default())
    }
}

impl Hosts {
    fn named(name: &str) -> Option<Self> {
        // A URL holds an international name in its ASCII form.
        let ascii = |domain| Host::parse(domain).ok().map(|host| host.to_string());
        match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
            Some(domain) => ascii(domain).map(Self::SubdomainsOf),
            None => ascii(name).map(Self::DomainAndSubdomains),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(target: &str, variables: &[(&str, &str)]) -> Option<String> {
        let proxies = Proxies::from_variables(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        });
        proxies.for_url(&target.parse().unwrap()).map(ToString::to_string)
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let cases: &[(&str, &[&str], &[&str])] = &[
            ("", &[], &["a.test", "192.0.2.1"]),
            ("*", &["a.test", "192.0.2.1"], &[]),
            ("b.test, *", &["a.test"], &[]),
            ("a.test", &["a.test", "x.y.a.test:1", "A.Test"], &["xa.test", "a.test.x", "test"]),
            (".a.test", &["x.a.test"], &["a.test", "xa.test"]),
            ("*.a.test", &["x.a.test"], &["a.test", "xa.test"]),
            ("*a.test", &[], &["a.test", "xa.test"]),
            ("a.test:5000", &["a.test:5000", "x.a.test:5000"], &["a.test", "a.test:500"]),
            ("*.a.test:443", &["x.a.test"], &["x.a.test:80"]),
            (" A.TEST ,, b.test,", &["a.test", "b.test"], &["c.test", "c.test."]),
            ("a.test b.test", &[], &["a.test", "b.test"]),
            ("bücher.test", &["bücher.test", "xn--bcher-kva.test"], &["bucher.test"]),
            ("192.0.2.1", &["192.0.2.1:8", "[::ffff:192.0.2.1]"], &["192.0.2.10"]),
            ("192.0.2.1:8", &["192.0.2.1:8"], &["192.0.2.1"]),
            ("192.0.2.77/24", &["192.0.2.1"], &["192.0.3.1", "a.test"]),
            (".2.1,2.1,192.0.2.*", &[], &["192.0.2.1"]),
            ("2001:DB8::1", &["[2001:db8:0::1]:8"], &["[2001:db8::2]"]),
            ("[2001:db8::1]:8", &["[2001:db8::1]:8"], &["[2001:db8::1]"]),
            ("2001:db8::/32", &["[2001:db8::1]"], &["[2001:db9::1]", "192.0.2.1"]),
            (":443,https://a.test,a.test:x,10.0.0.0/99,b.test", &["b.test"], &["a.test"]),
        ];
        for (no_proxy, direct, proxied) in cases {
            let variables = [("HTTPS_PROXY", "proxy.test:3128"), ("NO_PROXY", no_proxy)];
            let is_proxied = |host| proxy_for(&format!("https://{host}"), &variables).is_some();
            for host in *direct {
                assert!(!is_proxied(host), "{no_proxy:?} should exempt {host}");
            }
            for host in *proxied {
                assert!(is_proxied(host), "{no_proxy:?} should not exempt {host}");
            }
        }
    }

    #[test]
    fn a_lower_case_variable_counts_unless_the_upper_case_one_has_a_value() {
        let proxy = |variables: &[_]| proxy_for("https://a.test", variables);
        let lower = ("https_proxy", "user:word@lower:1");
        assert_eq!(proxy(&[("HTTPS_PROXY", ""), lower]).unwrap(), "http://user:word@lower:1/");
        assert_eq!(proxy(&[("HTTPS_PROXY", "https://upper"), lower]).unwrap(), "https://upper/");
        assert_eq!(proxy(&[lower, ("NO_PROXY", ""), ("no_proxy", "a.test")]), None);
        assert!(proxy(&[lower, ("NO_PROXY", "b.test"), ("no_proxy", "a.test")]).is_some());
        assert_eq!(proxy(&[("HTTP_PROXY", "plain"), ("ALL_PROXY", "all")]), None);
    }

    #[test]
    fn loopback_is_not_sent_to_a_proxy_on_another_machine() {
        for target in ["http://localhost:1", "http://127.0.0.2", "http://[::1]"] {
            assert_eq!(proxy_for(target, &[("HTTP_PROXY", "proxy.test")]), None);
            assert!(proxy_for(target, &[("HTTP_PROXY", "127.0.0.1:3128")]).is_some());
        }
    }
}
