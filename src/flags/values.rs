//! Parsers for single flag values. clap adds the flag and the value to each message.

use std::{str::FromStr, time::Duration};

use ipnet::IpNet;

/// One range, or one of each family.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterCidrs(Vec<IpNet>);

impl ClusterCidrs {
    pub fn ranges(&self) -> &[IpNet] {
        &self.0
    }
}

impl FromStr for ClusterCidrs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ranges = text.split(',').map(|range| range.trim().parse().map(|r: IpNet| r.trunc()));
        let ranges = ranges.collect::<Result<Vec<_>, _>>();
        let ranges = ranges.map_err(|_| "expected ranges such as 10.244.0.0/16,fd00:10::/48")?;
        match ranges.as_slice() {
            [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => Ok(Self(ranges)),
            _ => Err("expected one range, or one IPv4 and one IPv6 range"),
        }
    }
}

pub fn period(text: &str) -> Result<Duration, String> {
    match crate::duration::parse(text) {
        Ok(Duration::ZERO) => Err("must be longer than zero".to_owned()),
        Ok(period) => Ok(period),
        Err(error) => Err(error.to_string()),
    }
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite()).ok_or("expected a number")
}

/// A URL, or a host and port, which then speak HTTPS.
pub fn server(text: &str) -> Result<http::Uri, &'static str> {
    let url = if text.contains("://") { text.parse() } else { format!("https://{text}").parse() };
    url.ok()
        .filter(|url: &http::Uri| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or("expected a URL such as https://api.example.com:6443")
}

/// These become part of a URL's path.
pub fn object_name(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed) {
        Ok(text.to_owned())
    } else {
        Err("expected lower-case letters, digits, '-' and '.'")
    }
}

pub fn header_text(text: &str) -> Result<String, &'static str> {
    match http::HeaderValue::from_str(text) {
        Ok(_) => Ok(text.to_owned()),
        Err(_) => Err("a header can't hold control characters"),
    }
}

pub fn cipher_suite(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        name if name.starts_with("TLS_") => Ok(name.to_owned()),
        _ => Err("expected names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    }
}
