//! Turns many concurrent requests of one kind into a few larger ones.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// Long enough for the passes that one event started to get here together.
const BATCH_WINDOW: Duration = Duration::from_millis(5);

/// Callers that arrive while a round is under way share the next one. Nothing is kept between
/// rounds, so every answer was asked for after its caller arrived, and is as fresh as its own
/// request would have been.
pub struct Batcher<K, V> {
    open: Mutex<Option<Arc<Round<K, V>>>>,
    turn: tokio::sync::Mutex<()>,
}

struct Round<K, V> {
    keys: Mutex<Vec<K>>,
    answer: OnceCell<V>,
}

impl<K, V> Default for Batcher<K, V> {
    fn default() -> Self {
        Self { open: Mutex::new(None), turn: tokio::sync::Mutex::new(()) }
    }
}

impl<K: Clone, V: Clone> Batcher<K, V> {
    /// Adds `keys` to the open round, and returns the whole round's answer. Only one caller's
    /// `fetch` runs, so every caller must pass an equivalent one.
    pub async fn load<F: Future<Output = V>>(
        &self,
        keys: impl IntoIterator<Item = K>,
        fetch: impl FnOnce(Vec<K>) -> F,
    ) -> V {
        self.load_after(async {}, keys, fetch).await
    }

    /// As [`Self::load`], but the round stays open until `others` is done, so that more callers can
    /// join.
    pub async fn load_after<F: Future<Output = V>>(
        &self,
        others: impl Future<Output = ()>,
        keys: impl IntoIterator<Item = K>,
        fetch: impl FnOnce(Vec<K>) -> F,
    ) -> V {
        let round = {
            let mut open = self.open.lock();
            let round = open.get_or_insert_with(|| {
                Arc::new(Round { keys: Mutex::default(), answer: OnceCell::new() })
            });
            round.keys.lock().extend(keys);
            round.clone()
        };
        let run = || async {
            let _turn = self.turn.lock().await;
            others.await;
            tokio::time::sleep(BATCH_WINDOW).await;
            self.open.lock().take_if(|open| Arc::ptr_eq(open, &round));
            let keys = round.keys.lock().clone();
            fetch(keys).await
        };
        round.answer.get_or_init(run).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_round_only_if_it_starts_after_they_arrive() {
        let batcher = Batcher::<char, String>::default();
        let load = async |key, after_ms| {
            tokio::time::sleep(Duration::from_millis(after_ms)).await;
            let fetch = |keys: Vec<char>| async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                String::from_iter(keys)
            };
            batcher.load([key], fetch).await
        };
        let answers = tokio::join!(load('a', 0), load('b', 1), load('c', 100), load('d', 900));
        assert_eq!(<[String; 4]>::from(answers), ["ab", "ab", "cd", "cd"]);
    }
}
