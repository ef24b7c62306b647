//! Caps the concurrency and the rate of requests to one service.
//!
//! Requests wait in four classes that are served in turn. Writes can take seconds, so they never
//! get every permit. Both caps halve when the service says that it is overloaded, and grow back
//! with each success.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::config::Limit;

/// The part of the permits that writes may hold.
const WRITE_SHARE: f64 = 0.7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestClass {
    NodeRead,
    NodeWrite,
    Read,
    Write,
}

pub(super) struct Limiter(Mutex<State>);

struct State {
    limit: Limit,
    /// The concurrency that the service takes at present, from 1 to the limit.
    window: f64,
    /// Counts the halvings, so that requests which failed together cause only one.
    halvings: u64,
    /// When the next request would start if all were evenly spaced.
    next_start: Instant,
    /// Indexed by [`RequestClass`].
    classes: [Queue; 4],
    /// The order in which classes are served next.
    turns: [RequestClass; 4],
}

#[derive(Default)]
struct Queue {
    running: u32,
    waiting: VecDeque<Arc<Notify>>,
}

/// A place in a class, first waiting and then running. Dropping it gives the place up.
pub(super) struct Permit<'a> {
    limiter: &'a Limiter,
    class: RequestClass,
    admitted: Arc<Notify>,
    halvings: u64,
}

impl Limiter {
    pub fn new(limit: Limit) -> Self {
        Self(Mutex::new(State {
            limit,
            window: limit.concurrency.get().into(),
            halvings: 0,
            next_start: Instant::now(),
            classes: Default::default(),
            turns: [
                RequestClass::NodeRead,
                RequestClass::NodeWrite,
                RequestClass::Read,
                RequestClass::Write,
            ],
        }))
    }

    pub async fn acquire(&self, class: RequestClass) -> Permit<'_> {
        let mut permit = Permit { limiter: self, class, admitted: Arc::default(), halvings: 0 };
        {
            let mut state = self.0.lock();
            state.classes[class as usize].waiting.push_back(permit.admitted.clone());
            state.admit();
        }
        permit.admitted.notified().await;
        let start = self.0.lock().book_start();
        if let Some(start) = start {
            sleep_until(start).await;
        }
        permit.halvings = self.0.lock().halvings;
        permit
    }
}

impl State {
    fn running(&self, class: RequestClass) -> u32 {
        self.classes[class as usize].running
    }

    fn has_room(&self, class: RequestClass) -> bool {
        let writes = self.running(RequestClass::Write) + self.running(RequestClass::NodeWrite);
        let all = writes + self.running(RequestClass::Read) + self.running(RequestClass::NodeRead);
        if all >= self.limit.concurrency.get() {
            return false;
        }
        // However small the window gets, no class has to wait for another.
        if self.running(class) == 0 {
            return true;
        }
        let fits = |running: u32, room: f64| f64::from(running) + 1.0 <= room;
        let reads = matches!(class, RequestClass::Read | RequestClass::NodeRead);
        fits(all, self.window) && (reads || fits(writes, self.window * WRITE_SHARE))
    }

    fn admit(&mut self) {
        while let Some(turn) = (self.turns.iter()).position(|&class| {
            !self.classes[class as usize].waiting.is_empty() && self.has_room(class)
        }) {
            let queue = &mut self.classes[self.turns[turn] as usize];
            if let Some(waiter) = queue.waiting.pop_front() {
                queue.running += 1;
                waiter.notify_one();
            }
            self.turns[turn..].rotate_left(1);
        }
    }

    /// When the next request may start, if not now. A window's worth may start together.
    fn book_start(&mut self) -> Option<Instant> {
        let share = self.window / f64::from(self.limit.concurrency.get());
        let rate = (f64::from(self.limit.requests_per_second.get()) * share).max(1.0);
        let spacing = Duration::from_secs_f64(1.0 / rate);
        let burst = spacing.mul_f64(self.window.min(rate) - 1.0);
        let now = Instant::now();
        let evenly = self.next_start.max(now);
        self.next_start = evenly + spacing;
        evenly.checked_sub(burst).filter(|start| *start > now)
    }
}

impl Permit<'_> {
    pub fn succeeded(self) {
        let mut state = self.limiter.0.lock();
        let limit = state.limit.concurrency.get().into();
        state.window = (state.window + 1.0 / state.window).min(limit);
    }

    pub fn overloaded(self) {
        let mut state = self.limiter.0.lock();
        if state.halvings == self.halvings {
            state.halvings += 1;
            state.window = (state.window / 2.0).max(1.0);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.0.lock();
        let queue = &mut state.classes[self.class as usize];
        match queue.waiting.iter().position(|waiter| Arc::ptr_eq(waiter, &self.admitted)) {
            Some(place) => drop(queue.waiting.remove(place)),
            None => queue.running -= 1,
        }
        state.admit();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    fn limiter(concurrency: u32, rate: u32) -> Limiter {
        Limiter::new(Limit {
            concurrency: concurrency.try_into().unwrap(),
            requests_per_second: rate.try_into().unwrap(),
        })
    }

    /// Takes permits until one would have to wait for another's end.
    async fn fill(limiter: &Limiter, class: RequestClass) -> Vec<Permit<'_>> {
        let mut permits = Vec::new();
        while let Ok(permit) = timeout(Duration::from_secs(60), limiter.acquire(class)).await {
            permits.push(permit);
        }
        permits
    }

    #[tokio::test(start_paused = true)]
    async fn slow_writes_leave_room_for_reads_and_for_nodes() {
        let limiter = limiter(10, 100);
        let writes = fill(&limiter, RequestClass::Write).await;
        let node_writes = fill(&limiter, RequestClass::NodeWrite).await;
        let reads = fill(&limiter, RequestClass::Read).await;
        assert_eq!([writes.len(), node_writes.len(), reads.len()], [7, 1, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_does_not_queue_behind_a_backlog() {
        let limiter = limiter(2, 100);
        let mut running = fill(&limiter, RequestClass::Read).await;
        let mut backlog = Box::pin(limiter.acquire(RequestClass::Read));
        let mut node = Box::pin(limiter.acquire(RequestClass::NodeRead));
        assert!(futures::poll!(&mut backlog).is_pending());
        assert!(futures::poll!(&mut node).is_pending());
        running.pop();
        assert!(futures::poll!(&mut backlog).is_pending());
        assert!(futures::poll!(&mut node).is_ready());
    }

    #[tokio::test(start_paused = true)]
    async fn overload_halves_the_window_once_and_success_restores_it() {
        let limiter = limiter(8, 100);
        fill(&limiter, RequestClass::Read).await.into_iter().for_each(Permit::overloaded);
        assert_eq!(fill(&limiter, RequestClass::Read).await.len(), 4);
        for _ in 0..30 {
            limiter.acquire(RequestClass::Read).await.succeeded();
        }
        assert_eq!(fill(&limiter, RequestClass::Read).await.len(), 8);
    }

    #[tokio::test(start_paused = true)]
    async fn the_rate_is_capped_and_shrinks_with_the_window() {
        async fn seconds_for_100(limiter: &Limiter) -> u64 {
            let started = Instant::now();
            for _ in 0..100 {
                limiter.acquire(RequestClass::Read).await;
            }
            started.elapsed().as_secs_f64().round() as u64
        }
        let limiter = limiter(2, 10);
        assert_eq!(seconds_for_100(&limiter).await, 10);
        limiter.acquire(RequestClass::Read).await.overloaded();
        assert_eq!(seconds_for_100(&limiter).await, 20);
    }
}
