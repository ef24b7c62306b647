//! Parsers for single flag values. clap adds the flag and the value to each message.

use std::str::FromStr;

use ipnet::IpNet;

/// One range, or one of each family.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterCidrs(pub Vec<IpNet>);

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
