//! One watch of EndpointSlices for each `Local` Service. A watch of them all would cost memory and
//! time for every pod of the cluster.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event, watcher},
};
use kube_support::{Key, WorkQueue, may_watch, with_backoff};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, warn};

use crate::{
    cluster::Service,
    service::backends::{PodLocations, PodStateByNode, best_per_node, pods_of, slices_of},
};

/// How long a Service's first pass waits for its slices.
const FIRST_LIST: Duration = Duration::from_secs(5);
/// How often the watch is tried again while the role forbids it.
const RETRY_PERIOD: Duration = Duration::from_secs(30);
const SECOND_TRY: Duration = Duration::from_secs(5);

pub struct EndpointWatches {
    client: kube::Client,
    /// Gets each Service whose pods have moved.
    queue: WorkQueue<Key>,
    active: Mutex<HashMap<Key, Watch>>,
}

struct Watch {
    latest: watch::Receiver<PodLocations>,
    _task: AbortOnDropHandle<()>,
}

impl EndpointWatches {
    pub fn new(client: kube::Client, queue: WorkQueue<Key>) -> Self {
        Self { client, queue, active: Mutex::default() }
    }

    /// Starts or ends the Service's watch, as it needs.
    pub async fn watch_and_get(&self, service: &Service) -> PodLocations {
        let key = &service.meta.key;
        if !service.follows_endpoints() {
            self.forget(key);
            return PodLocations::NotWatched;
        }
        if let Some(watch) = self.active.lock().get(key) {
            return watch.latest.borrow().clone();
        }
        let (sender, mut latest) = watch::channel(PodLocations::NotReadYet);
        let follow = follow(self.client.clone(), key.clone(), sender, self.queue.clone());
        let watch =
            Watch { latest: latest.clone(), _task: AbortOnDropHandle::new(tokio::spawn(follow)) };
        self.active.lock().insert(key.clone(), watch);
        _ = timeout(FIRST_LIST, latest.changed()).await;
        latest.borrow().clone()
    }

    pub fn forget(&self, service: &Key) {
        self.active.lock().remove(service);
    }
}

async fn follow(
    client: kube::Client,
    service: Key,
    latest: watch::Sender<PodLocations>,
    queue: WorkQueue<Key>,
) {
    let (api, labels) = slices_of(&client, &service);
    let publish = |endpoints: PodLocations| {
        if latest.send_replace(endpoints.clone()) != endpoints {
            queue.add(service.clone());
        }
    };
    let has_just_worked = AtomicBool::new(false);
    let publish_pods = |pods| {
        has_just_worked.store(true, Ordering::Relaxed);
        publish(PodLocations::Known(Arc::new(pods)));
    };
    loop {
        match may_watch(&api).await {
            Ok(true) => watch_until_forbidden(&api, &labels, publish_pods).await,
            Ok(false) => {}
            Err(error) => {
                debug!(%error, "asking again for the endpoints of Service {service}");
                sleep(SECOND_TRY).await;
                continue;
            }
        }
        // An API server that is starting may forbid anything for a moment.
        if has_just_worked.swap(false, Ordering::Relaxed) {
            sleep(SECOND_TRY).await;
        } else {
            publish(PodLocations::NotWatched);
            sleep(RETRY_PERIOD).await;
        }
    }
}

async fn watch_until_forbidden(
    api: &Api<EndpointSlice>,
    labels: &str,
    publish: impl Fn(PodStateByNode),
) {
    let events = watcher(api.clone(), watcher::Config::default().labels(labels));
    let mut events = pin!(with_backoff(events));
    let mut slices = BTreeMap::new();
    while let Some(event) = events.next().await {
        let is_listing = matches!(event, Ok(Event::Init | Event::InitApply(_)));
        match event {
            Ok(Event::Init) => slices.clear(),
            Ok(Event::InitApply(it) | Event::Apply(it)) => {
                _ = slices.insert(it.name_any(), best_per_node(pods_of(&it)))
            }
            Ok(Event::Delete(it)) => _ = slices.remove(&it.name_any()),
            Ok(Event::InitDone) => {}
            Err(error) if is_forbidden(&error) => return,
            Err(error @ (watcher::Error::WatchFailed(_) | watcher::Error::WatchError(_))) => {
                debug!(%error, "restarting the watch of the EndpointSlices with {labels}");
                continue;
            }
            Err(error) => {
                warn!(%error, "cannot watch the EndpointSlices with {labels}; retrying");
                continue;
            }
        }
        if !is_listing {
            publish(best_per_node(slices.values().flat_map(Clone::clone)));
        }
    }
}

fn is_forbidden(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => status.code == 403,
        _ => false,
    }
}
