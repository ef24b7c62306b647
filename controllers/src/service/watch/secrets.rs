//! One watch for each Secret that a Service names, so that a renewal is followed at once and no
//! other Secret is ever sent to us.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    pin::pin,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    core::PartialObjectMeta,
    runtime::watcher::{self, watcher},
};
use kube_support::{Key, with_backoff};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

pub struct SecretWatches {
    client: kube::Client,
    /// By Secret.
    active: Mutex<HashMap<Key, Watch>>,
    changed: mpsc::UnboundedSender<Key>,
}

struct Watch {
    services: BTreeSet<Key>,
    _task: AbortOnDropHandle<()>,
}

pub struct ChangedSecrets(mpsc::UnboundedReceiver<Key>);

impl SecretWatches {
    pub fn new(client: kube::Client) -> (Self, ChangedSecrets) {
        let (changed, changes) = mpsc::unbounded_channel();
        (Self { client, active: Mutex::default(), changed }, ChangedSecrets(changes))
    }

    /// From now on the Service depends on these Secrets, and on no others.
    pub fn set<'a>(&self, service: &Key, names: impl IntoIterator<Item = &'a str>) {
        let key = |name: &str| Key { name: name.into(), ..service.clone() };
        let secrets: Vec<_> = names.into_iter().map(key).collect();
        let mut active = self.active.lock();
        active.retain(|secret, watch| {
            secrets.contains(secret)
                || !watch.services.remove(service)
                || !watch.services.is_empty()
        });
        for secret in secrets {
            let watch = active.entry(secret).or_insert_with_key(|secret| {
                let follow = follow(self.client.clone(), secret.clone(), self.changed.clone());
                Watch {
                    services: BTreeSet::new(),
                    _task: AbortOnDropHandle::new(tokio::spawn(follow)),
                }
            });
            watch.services.insert(service.clone());
        }
    }

    /// Calls `wake` for each Service whose Secret may have changed.
    pub async fn run(
        &self,
        ChangedSecrets(mut changes): ChangedSecrets,
        wake: impl Fn(Key),
    ) -> Infallible {
        while let Some(secret) = changes.recv().await {
            let services = self.active.lock().get(&secret).map(|watch| watch.services.clone());
            services.into_iter().flatten().for_each(&wake);
        }
        // `self` holds a sender.
        std::future::pending().await
    }
}

async fn follow(client: kube::Client, secret: Key, changed: mpsc::UnboundedSender<Key>) {
    let namespace = secret.namespace.as_deref().unwrap_or_default();
    let api = Api::<PartialObjectMeta<Secret>>::namespaced(client, namespace);
    let config = watcher::Config::default().fields(&format!("metadata.name={}", secret.name));
    let mut events = pin!(with_backoff(watcher(api, config)));
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
            // A list counts too, since the Secret may have changed before it.
            Ok(_) => _ = changed.send(secret.clone()),
            // The Service's pass says so if the Secret can't be read.
            Err(error) => debug!(%error, "restarting the watch of Secret {secret}"),
        }
    }
}
