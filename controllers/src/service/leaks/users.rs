//! Everything that a living Service has, names or asks for.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use openstack_client::{BarbicanId, LoadBalancerId, key_manager::Certificate};

use super::labels::ServiceName;
use crate::{
    cluster::{AnyService, Key, Meta, Uid},
    service::{
        annotations::{ADDRESS, Annotation, ID, RECORD, TLS_CERTIFICATE},
        names::{MAX_NAME_BYTES, SERVICE_PREFIX},
        values::Value,
    },
};

#[derive(Default)]
pub struct Users {
    pub uids: HashSet<Uid>,
    pub load_balancers: HashSet<LoadBalancerId>,
    /// Where clients reach a Service now, and what stays allocated for one.
    pub addresses: HashSet<IpAddr>,
    /// What a Service would like to have.
    pub asked: HashMap<IpAddr, Key>,
    pub secrets: HashSet<BarbicanId>,
    /// An error for each Service that can't be read, and so may be using anything.
    pub unreadable: BTreeSet<String>,
    /// The Services that a controller would give a load balancer of their name.
    keys: HashSet<Key>,
}

impl Users {
    /// Nothing is ever taken out, so a Service that any reading has shown counts.
    pub fn add(&mut self, service: &AnyService) {
        let meta = &service.meta;
        let address = |text: &String| text.trim().parse::<IpAddr>().ok();
        let record = read(meta, &RECORD);
        self.uids.insert(meta.uid.clone());
        self.load_balancers.extend(read(meta, &ID));
        self.load_balancers.extend(record.as_ref().map(|record| record.id.clone()));
        self.addresses.extend(read(meta, &ADDRESS));
        self.addresses.extend(record.as_ref().and_then(|record| record.reserved));
        self.addresses.extend(service.addresses.iter().filter_map(address));
        let asked = [address(&service.asked_address), record.and_then(|record| record.requested)];
        self.asked.extend(asked.into_iter().flatten().map(|asked| (asked, meta.key.clone())));
        // With or without a port's suffix.
        let urls = meta.annotations.iter().filter(|(key, _)| key.starts_with(TLS_CERTIFICATE.key));
        for (_, url) in urls {
            if let Ok(Certificate::Secret(id)) = url.trim().parse() {
                self.secrets.insert(id);
            }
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

fn read<T: Value>(meta: &Meta, annotation: &Annotation<Option<T>>) -> Option<T> {
    T::parse(meta.annotation(annotation.key)?.trim())
}
