//! The types of annotation values, each with its parser and what it says that it takes.

use std::{net::IpAddr, str::FromStr};

use ipnet::IpNet;
use openstack_client::{
    FlavorId, LoadBalancerId, NetworkId, PortId, SubnetId,
    load_balancer::{Algorithm, Protocol},
};

use super::{
    names::{MAX_NAME_BYTES, is_reserved},
    selectors::{NodeSelector, SubnetPattern, SubnetTags, words},
};

/// Lists are far shorter in practice; a longer one would make a request that the cloud refuses.
const MAX_LIST_ITEMS: usize = 1000;

pub trait Value: Sized {
    /// Completes "it takes ...".
    fn takes() -> String;
    /// `text` has no surrounding spaces.
    fn parse(text: &str) -> Option<Self>;
}

/// Empty text means none.
impl<T: Value> Value for Option<T> {
    fn takes() -> String {
        T::takes()
    }

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
    }
}

macro_rules! values {
    ($($type:ty, $takes:expr, $parse:expr;)*) => {$(
        impl Value for $type {
            fn takes() -> String {
                $takes.into()
            }

            fn parse(text: &str) -> Option<Self> {
                $parse(text)
            }
        }
    )*};
}

values! {
    bool, "true or false", flag;
    String, "text of at most 255 bytes", |text: &str| (text.len() <= MAX_NAME_BYTES).then(|| text.to_owned());
    IpAddr, "an IP address", standard;
    NetworkId, "a network's ID", standard;
    SubnetId, "a subnet's ID", standard;
    PortId, "a port's ID", standard;
    FlavorId, "an Octavia flavor's ID", standard;
    LoadBalancerId, "a load balancer's ID", standard;
    Algorithm, "ROUND_ROBIN, LEAST_CONNECTIONS, SOURCE_IP or SOURCE_IP_PORT", standard;
    NodeSelector, "labels as key=value or key, separated by commas", standard;
    SubnetPattern, "a name, a glob or ~regex, of at most 1024 bytes; a leading ! negates it", standard;
    SubnetTags, "a,b (either), &a,b (both), !a,b (not both) or !&a,b (neither)", standard;
    ConnectionLimit, "a number of connections, or -1 for no limit", connection_limit;
    Proxy, "true, v1, v2 or false", proxy;
    Hostname, "a DNS name", hostname;
    Ranges, "up to 1000 ranges such as 192.0.2.0/24, separated by commas", range_list;
    Tags, "up to 1000 tags separated by commas, none of which looks like a mark such as kube_service_x", tags;
}

fn standard<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Number<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> Value for Number<MIN, MAX> {
    fn takes() -> String {
        format!("a whole number from {MIN} to {MAX}")
    }

    fn parse(text: &str) -> Option<Self> {
        standard(text).filter(|number| (MIN..=MAX).contains(number)).map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConnectionLimit(pub i32);

fn connection_limit(text: &str) -> Option<ConnectionLimit> {
    standard(text).filter(|limit| *limit >= -1).map(ConnectionLimit)
}

/// The PROXY protocol that a pool speaks, if any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Proxy(pub Option<Protocol>);

fn proxy(text: &str) -> Option<Proxy> {
    match text.to_ascii_lowercase().as_str() {
        "v1" => Some(Proxy(Some(Protocol::Proxy))),
        "v2" => Some(Proxy(Some(Protocol::ProxyV2))),
        other => flag(other).map(|on| Proxy(on.then_some(Protocol::Proxy))),
    }
}

/// A name that the API server accepts in a Service's status.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hostname(pub String);

fn hostname(text: &str) -> Option<Hostname> {
    let is_label = |label: &str| {
        let inner = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        inner && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    let valid =
        name.len() <= 253 && name.split('.').all(is_label) && name.parse::<IpAddr>().is_err();
    valid.then(|| Hostname(name.to_ascii_lowercase()))
}

/// Sorted, without repeats, and with no host bits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ranges(pub Vec<IpNet>);

/// Bare commas are what a template leaves of ranges that it lacked, and don't mean everyone.
fn range_list(text: &str) -> Option<Ranges> {
    ranges(words(text)).filter(|ranges| text.is_empty() || !ranges.0.is_empty())
}

pub fn ranges<'a>(items: impl Iterator<Item = &'a str>) -> Option<Ranges> {
    let parsed = items.map(|item| standard::<IpNet>(item.trim()).map(|range| range.trunc()));
    let mut ranges: Vec<_> = parsed.collect::<Option<_>>()?;
    ranges.sort();
    ranges.dedup();
    (ranges.len() <= MAX_LIST_ITEMS).then_some(Ranges(ranges))
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tags(pub Vec<String>);

fn tags(text: &str) -> Option<Tags> {
    let tags: Vec<_> = words(text).map(str::to_owned).collect();
    let allowed = |tag: &String| tag.len() <= MAX_NAME_BYTES && !is_reserved(tag);
    (tags.len() <= MAX_LIST_ITEMS && tags.iter().all(allowed)).then_some(Tags(tags))
}
