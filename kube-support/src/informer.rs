//! One watch per kind, feeding one cache and every controller that cares.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    runtime::watcher::{self, watcher},
};
use parking_lot::RwLock;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::{debug, warn};

use crate::{
    backoff::with_backoff,
    listing::PAGE_SIZE,
    object::{Key, Object},
    received::{Received, UnreadableObject},
};

/// Waking up costs more than reading an event, so a large cluster's heartbeats are read several at
/// a time. A change that comes right after one is this much late.
const PAUSE_AFTER_HEARTBEAT: Duration = Duration::from_millis(250);
/// An event that took this long to come shows that there is no backlog, which a pause would add to.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(10);

/// An object that appeared, went, or changed in a field that we keep.
pub struct Change<'a, T> {
    pub key: &'a Key,
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Update {
    /// A new version of a cached object, with no change in a field that we keep.
    Heartbeat,
    Other,
}

type Subscriber<T> = Box<dyn Fn(&Change<'_, T>) + Send + Sync>;
type Filter<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

/// A cache, and which of its objects this handle shows.
#[derive(Clone)]
pub struct Informer<T> {
    shared: Arc<Shared<T>>,
    filter: Filter<T>,
}

struct Shared<T> {
    objects: RwLock<BTreeMap<Key, Arc<T>>>,
    unreadable: RwLock<BTreeMap<Key, UnreadableObject>>,
    subscribers: RwLock<Vec<Subscriber<T>>>,
    synced: watch::Sender<bool>,
}

impl<T> Default for Informer<T> {
    fn default() -> Self {
        let shared = Arc::new(Shared {
            objects: RwLock::default(),
            unreadable: RwLock::default(),
            subscribers: RwLock::default(),
            synced: watch::Sender::new(false),
        });
        Self { shared, filter: Arc::new(|_| true) }
    }
}

impl<T: Object> Informer<T> {
    /// The same cache, in which the objects that `filter` refuses seem not to exist.
    pub fn only(&self, filter: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { shared: self.shared.clone(), filter: Arc::new(filter) }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.shared.objects.read().get(key).filter(|object| (self.filter)(object)).cloned()
    }

    /// Every object, ordered by key.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.shared
            .objects
            .read()
            .values()
            .filter(|object| (self.filter)(object))
            .cloned()
            .collect()
    }

    pub fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.shared.objects.read().values().any(|object| test(object) && (self.filter)(object))
    }

    /// The keys of objects that exist but have never parsed. Before deleting anything for an absent
    /// object, call this and then [`Self::all`]: in the other order, an object that becomes
    /// readable in between is in neither.
    pub fn unreadable(&self) -> Vec<Key> {
        let mut keys = Vec::from_iter(self.shared.unreadable.read().keys().cloned());
        keys.retain(|key| !self.shared.objects.read().contains_key(key));
        keys
    }

    /// Calls `subscriber` for each object that is already cached, and then for each change.
    /// It runs on the watch's task, so it should do no more than queue work. It must not hold
    /// this informer, which would then never be freed.
    pub fn subscribe(&self, subscriber: impl Fn(&Change<'_, T>) + Send + Sync + 'static) {
        let mut subscribers = self.shared.subscribers.write();
        for object in self.all() {
            subscriber(&Change { key: &object.meta().key, old: None, new: Some(&object) });
        }
        let filter = self.filter.clone();
        subscribers.push(Box::new(move |change| {
            let [old, new] = [change.old, change.new].map(|side| side.filter(|it| filter(it)));
            if old.or(new).is_some() {
                subscriber(&Change { key: change.key, old, new });
            }
        }));
    }

    /// Waits for the first complete list. Before it, an object's absence means nothing.
    pub async fn synced(&self) {
        // The sender lives in `self`, so the wait can't fail.
        let _ = self.shared.synced.subscribe().wait_for(|synced| *synced).await;
    }

    pub async fn run(self, client: kube::Client) -> Infallible {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let events = watcher(Api::<Received<T>>::all(client), config);
        self.follow(with_backoff(events)).await;
        // The watcher's stream has no end.
        std::future::pending().await
    }

    async fn follow(
        &self,
        events: impl Stream<Item = watcher::Result<watcher::Event<Received<T>>>>,
    ) {
        let (mut events, mut listed) = (pin!(events), HashSet::new());
        let mut idle_since = Instant::now();
        while let Some(event) = events.next().await {
            let is_caught_up = idle_since.elapsed() >= CAUGHT_UP_AFTER;
            match event.map(|event| self.apply(event, &mut listed)) {
                Ok(Update::Heartbeat) if is_caught_up => sleep(PAUSE_AFTER_HEARTBEAT).await,
                Ok(_) => {}
                Err(error) if is_routine(&error) => {
                    debug!(%error, "restarting the watch of {}", T::PLURAL)
                }
                Err(error) => warn!(%error, "cannot watch {}; retrying", T::PLURAL),
            }
            idle_since = Instant::now();
        }
    }

    /// A relist updates the cache in place, so that it needs no second copy.
    fn apply(&self, event: watcher::Event<Received<T>>, listed: &mut HashSet<Key>) -> Update {
        match event {
            watcher::Event::Init => listed.clear(),
            watcher::Event::InitApply(received) => {
                let key = Key::of(received.meta());
                // A listed object replaces the cached one even if it looks older, since resource
                // versions go back after an etcd restore.
                if !matches!(self.store(received, |_| true), Ok(None)) {
                    listed.insert(key);
                }
            }
            watcher::Event::InitDone => {
                let listed = std::mem::take(listed);
                self.shared.unreadable.write().retain(|key, _| listed.contains(key));
                for object in
                    self.all().iter().filter(|object| !listed.contains(&object.meta().key))
                {
                    self.replace(&object.meta().key, None, |_| true);
                }
                self.shared.synced.send_replace(true);
            }
            watcher::Event::Apply(received) => {
                let version = version_of(&received);
                let admit = |cached: Option<&T>| cached.is_none_or(|it| !is_newer(it, version));
                if let Ok(Some(update)) = self.store(received, admit) {
                    return update;
                }
            }
            watcher::Event::Delete(received) => {
                let key = Key::of(received.meta());
                self.shared.unreadable.write().remove(&key);
                self.replace(&key, None, |_| true);
            }
        }
        Update::Other
    }

    /// None for an object that nobody cares about. One that can't be read is logged, and its last
    /// readable version stays in the cache.
    fn store(
        &self,
        received: Received<T>,
        admit: impl FnOnce(Option<&T>) -> bool,
    ) -> Result<Option<Update>, UnreadableObject> {
        let key = Key::of(received.meta());
        let object = received.read().inspect_err(|error| {
            let earlier = self.shared.unreadable.write().insert(key.clone(), error.clone());
            if earlier.as_ref() != Some(error) {
                warn!("{error}");
            }
        })?;
        let is_wanted = object.is_some();
        let update = self.replace(&key, object.map(Arc::new), admit);
        self.shared.unreadable.write().remove(&key);
        Ok(is_wanted.then_some(update))
    }

    /// Takes in an object as if the watch had shown it.
    pub fn show(&self, received: Received<T>) {
        self.apply(watcher::Event::Apply(received), &mut HashSet::new());
    }

    /// Takes in the reply to a write or a direct read, so that the next pass doesn't act on the
    /// older object that the watch may still be showing.
    pub(crate) fn store_reply(
        &self,
        received: Received<T>,
    ) -> Result<Option<Arc<T>>, UnreadableObject> {
        let (key, version) = (Key::of(received.meta()), version_of(&received));
        let object = received.read()?.map(Arc::new);
        // An object that isn't cached may have been deleted since; only the watch adds objects.
        self.replace(&key, object.clone(), |cached| {
            version.is_some() && cached.is_some_and(|cached| !is_newer(cached, version))
        });
        Ok(object)
    }

    fn replace(
        &self,
        key: &Key,
        new: Option<Arc<T>>,
        admit: impl FnOnce(Option<&T>) -> bool,
    ) -> Update {
        let old = {
            let mut objects = self.shared.objects.write();
            if !admit(objects.get(key).map(Arc::as_ref)) {
                return Update::Other;
            }
            match &new {
                Some(object) => objects.insert(object.meta().key.clone(), object.clone()),
                None => objects.remove(key),
            }
        };
        let change = Change { key, old: old.as_deref(), new: new.as_deref() };
        if differs(&change) {
            self.shared.subscribers.read().iter().for_each(|subscriber| subscriber(&change));
            return Update::Other;
        }
        // The watch also shows our own writes again, at the version that we have.
        let [old, new] = [change.old, change.new].map(|it| Some(&it?.meta().resource_version));
        if old == new { Update::Other } else { Update::Heartbeat }
    }
}

fn version_of<T: Object>(received: &Received<T>) -> Option<u64> {
    received.meta().resource_version.as_ref()?.parse().ok()
}

fn is_newer<T: Object>(cached: &T, than: Option<u64>) -> bool {
    cached.meta().resource_version.parse::<u64>().ok().zip(than).is_some_and(|(a, b)| a > b)
}

/// Whether anything but the resource version has changed. A Node's heartbeat changes nothing else
/// that we keep.
fn differs<T: Object>(change: &Change<'_, T>) -> bool {
    match (change.old, change.new) {
        (Some(old), Some(new)) => {
            let mut old = old.clone();
            old.meta_mut().resource_version.clone_from(&new.meta().resource_version);
            old != *new
        }
        (old, new) => old.is_some() || new.is_some(),
    }
}

/// Watches expire and connections end on a healthy cluster too.
fn is_routine(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchError(status) => status.code == 410,
        watcher::Error::WatchFailed(_) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::json;
    use watcher::Event::{Apply, Delete, InitApply, InitDone};

    use super::*;
    use crate::widget::Widget;

    fn widget(name: &str, version: u64, zone: &str) -> Received<Widget> {
        let metadata =
            json!({"name": name, "resourceVersion": version.to_string(), "labels": {"zone": zone}});
        serde_json::from_value(json!({ "metadata": metadata })).unwrap()
    }

    /// An informer that has listed `a`, and the changes that it has announced since.
    fn informer() -> (Informer<Widget>, Arc<Mutex<Vec<String>>>) {
        let (informer, seen) = (Informer::<Widget>::default(), Arc::new(Mutex::new(Vec::new())));
        informer.apply(Apply(widget("a", 1, "x")), &mut HashSet::new());
        let log = seen.clone();
        informer.subscribe(move |change| {
            let zone = change.new.map_or("gone", |it| &it.zone);
            log.lock().push(format!("{} {zone}", change.key));
        });
        assert_eq!(std::mem::take(&mut *seen.lock()), ["a x"]);
        (informer, seen)
    }

    #[test]
    fn a_kind_may_be_in_any_group() {
        assert_eq!(Received::<Widget>::url_path(&(), None), "/apis/example.com/v2/widgets");
        assert_eq!(informer().0.all()[0].reference().api_version.unwrap(), "example.com/v2");
    }

    #[test]
    fn a_heartbeat_updates_the_version_and_wakes_nobody() {
        let (informer, seen) = informer();
        informer.apply(Apply(widget("a", 2, "x")), &mut HashSet::new());
        assert_eq!(informer.all()[0].meta.resource_version, "2");
        assert!(seen.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_heartbeat_that_finds_no_backlog_pauses_the_watch() {
        // Each event is the milliseconds that it takes to come, its version and its zone.
        let time_to_read = async |events: &[(u64, u64, &str)]| {
            let (began, (informer, _)) = (Instant::now(), informer());
            let events = futures::stream::iter(events).then(async |&(delay, version, zone)| {
                sleep(Duration::from_millis(delay)).await;
                Ok(Apply(widget("a", version, zone)))
            });
            informer.follow(events).await;
            began.elapsed().as_millis()
        };
        assert_eq!(time_to_read(&[(50, 2, "x"), (0, 3, "x"), (0, 4, "x")]).await, 300);
        assert_eq!(time_to_read(&[(50, 2, "y"), (50, 2, "y")]).await, 100);
    }

    #[test]
    fn a_relist_announces_what_was_missed() {
        let (informer, seen) = informer();
        let mut listed = HashSet::new();
        informer.apply(InitApply(widget("b", 5, "y")), &mut listed);
        informer.apply(InitDone, &mut listed);
        assert_eq!(*seen.lock(), ["b y", "a gone"]);
    }

    fn unreadable(name: &str) -> Received<Widget> {
        serde_json::from_value(json!({"metadata": {"name": name}, "status": 7})).unwrap()
    }

    #[test]
    fn an_object_that_turns_unreadable_keeps_its_last_version_until_it_is_deleted() {
        let (informer, seen) = informer();
        let mut listed = HashSet::new();
        for event in [Apply(unreadable("a")), InitApply(unreadable("a")), InitDone] {
            informer.apply(event, &mut listed);
        }
        assert!(informer.store_reply(unreadable("a")).is_err());
        assert!(seen.lock().is_empty() && informer.unreadable().is_empty());

        informer.apply(Delete(unreadable("a")), &mut listed);
        assert_eq!(*seen.lock(), ["a gone"]);
        assert!(informer.unreadable().is_empty());
    }

    #[test]
    fn an_object_that_was_never_readable_is_known_until_it_is_corrected_or_goes() {
        let (informer, _) = informer();
        let mut listed = HashSet::new();
        let names = || Vec::from_iter(informer.unreadable().iter().map(Key::to_string));
        for event in [InitApply(unreadable("b")), InitApply(unreadable("c")), InitDone] {
            informer.apply(event, &mut listed);
        }
        assert_eq!(names(), ["b", "c"]);
        informer.apply(Apply(widget("b", 2, "x")), &mut listed);
        assert_eq!(names(), ["c"]);
        informer.apply(InitDone, &mut listed);
        assert!(names().is_empty());
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_write() {
        let (informer, seen) = informer();
        informer.store_reply(widget("a", 3, "z")).unwrap();
        informer.apply(Apply(widget("a", 2, "y")), &mut HashSet::new());
        assert_eq!(*seen.lock(), ["a z"]);
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let (informer, _) = informer();
        informer.apply(Delete(widget("a", 4, "x")), &mut HashSet::new());
        informer.store_reply(widget("a", 3, "z")).unwrap();
        assert!(informer.all().is_empty());
    }
}
