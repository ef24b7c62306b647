//! The types that a key can have. An error says what was expected, never what was found.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use controllers::service::settings::{Algorithm, NodeSelector, SubnetPattern, SubnetTags};
use openstack_client::{FlavorId, NetworkId, RouterId, SubnetId, config::Interface};
use secrecy::SecretString;
use url::Url;

use crate::duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Boolean,
    Duration,
    Id,
    List,
    Number,
    Path,
    Secret,
    Text,
    Url,
}

pub(super) trait FromText: Sized {
    const KIND: Kind;

    fn from_text(text: &str) -> Result<Self, String>;
}

/// The type of a key that may be repeated.
pub(super) enum List {}

impl List {
    pub const KIND: Kind = Kind::List;
}

macro_rules! from_text {
    ($($kind:ident: $($type:ty),+ => $parse:expr;)+) => {$($(
        impl FromText for $type {
            const KIND: Kind = Kind::$kind;

            fn from_text(text: &str) -> Result<Self, String> {
                $parse(text)
            }
        }
    )+)+};
}

from_text! {
    Boolean: bool => boolean;
    Duration: Duration => go_duration;
    Id: FlavorId, NetworkId, RouterId, SubnetId => trimmed;
    Number: u32, usize => number;
    Number: NonZeroU32 => positive;
    Path: PathBuf => verbatim;
    Secret: SecretString => verbatim;
    Text: String => verbatim;
    Text: Algorithm, NodeSelector, SubnetPattern, SubnetTags => trimmed;
    Text: Interface => interface;
    Url: Url => url;
}

fn verbatim<T: for<'a> From<&'a str>>(text: &str) -> Result<T, String> {
    Ok(text.into())
}

fn trimmed<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error: T::Err| error.to_string())
}

fn boolean(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    }
}

fn go_duration(text: &str) -> Result<Duration, String> {
    duration::parse(text.trim()).map_err(|error| error.to_string())
}

fn number<T: TryFrom<u32>>(text: &str) -> Result<T, String> {
    let text = text.trim();
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let number = u32::from_str_radix(digits, radix).ok().and_then(|n| n.try_into().ok());
    number.ok_or_else(|| format!("expected a whole number from 0 to {}", u32::MAX))
}

fn positive(text: &str) -> Result<NonZeroU32, String> {
    number(text).map_err(|_| format!("expected a whole number from 1 to {}", u32::MAX))
}

fn interface(text: &str) -> Result<Interface, String> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_suffix("url").unwrap_or(&text) {
        "public" => Ok(Interface::Public),
        "internal" => Ok(Interface::Internal),
        "admin" => Ok(Interface::Admin),
        _ => Err("expected public, internal or admin".to_owned()),
    }
}

fn url(text: &str) -> Result<Url, String> {
    const EXPECTED: &str = "expected a URL that starts with https:// or http://";
    let url = Url::parse(text.trim()).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => EXPECTED.to_owned(),
        error => format!("expected a URL: {error}"),
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(EXPECTED.to_owned());
    }
    // URLs appear in logs.
    if !url.username().is_empty() || url.password().is_some() {
        return Err("expected a URL without a user or a password in it".to_owned());
    }
    Ok(url)
}
