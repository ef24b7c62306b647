//! Everything that a living Service has, names or asks for.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use openstack_client::{BarbicanId, LoadBalancerId, key_manager::Certificate};

use super::labels::ServiceName;
use crate::{
    cluster::{AnyService, Key, Uid},
    service::{
        annotations::{ADDRESS, ID, RECORD, Reader, TLS_CERTIFICATE},
        names::{MAX_NAME_BYTES, SERVICE_PREFIX},
    },
};

#[derive(Default)]
pub struct Users {
    pub uids: HashSet<Uid>,
    pub load_balancers: HashSet<LoadBalancerId>,
    /// Where clients reach a Service now.
    pub addresses: HashSet<IpAddr>,
    /// What a Service would like to have.
    pub asked: HashMap<IpAddr, Key>,
    pub secrets: HashSet<BarbicanId>,
    /// The Services that a controller would give a load balancer of their name.
    keys: HashSet<Key>,
}

impl Users {
    /// Nothing is ever taken out, so a Service that any reading has shown counts.
    pub fn add(&mut self, service: &AnyService) {
        let (meta, reader) = (&service.meta, Reader::new(&service.meta));
        let address = |text: &String| text.trim().parse::<IpAddr>().ok();
        let record = reader.peek(&RECORD).flatten();
        self.uids.insert(meta.uid.clone());
        self.load_balancers.extend(reader.peek(&ID).flatten());
        self.load_balancers.extend(record.as_ref().map(|record| record.id.clone()));
        self.addresses.extend(reader.peek(&ADDRESS).flatten());
        self.addresses.extend(service.addresses.iter().filter_map(address));
        let asked = [address(&service.asked_address), record.and_then(|record| record.requested)];
        self.asked.extend(asked.into_iter().flatten().map(|asked| (asked, meta.key.clone())));
        if let Some(Ok(Certificate::Secret(id))) =
            reader.text(&TLS_CERTIFICATE).map(|url| url.trim().parse())
        {
            self.secrets.insert(id);
        }
        if service.is_balanced {
            self.keys.insert(meta.key.clone());
        }
    }

    /// Whether a load balancer's name or tag is a Service's. The cluster's name isn't compared,
    /// because it may have changed since.
    pub fn has_name(&self, text: &str, cluster: &str) -> bool {
        let is_whole =
            ServiceName::parse(text).is_some_and(|ServiceName { namespace, name, .. }| {
                self.keys.contains(&Key { namespace: Some(namespace.into()), name: name.into() })
            });
        // A cut never splits a character, which has up to four bytes.
        let may_be_cut = text.len() > MAX_NAME_BYTES - 4;
        let begins = |Key { namespace, name }: &Key| {
            let namespace = namespace.as_deref().unwrap_or_default();
            format!("{SERVICE_PREFIX}{cluster}_{namespace}_{name}").starts_with(text)
        };
        is_whole || (may_be_cut && self.keys.iter().any(begins))
    }
}
