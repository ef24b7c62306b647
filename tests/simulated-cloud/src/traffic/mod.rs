//! What lies between a client and the services: a log, latency and faults.

mod fault;
mod listener;
mod request;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use self::fault::{Fault, Gate};
pub(crate) use self::listener::{Backend, Listeners, Response};
pub use self::request::Request;

type Injector = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Observer = Box<dyn FnMut(&Request) + Send>;

/// The requests of the program under test.
///
/// A request with no `User-Agent`, or one that contains `harness`, is the test's own. It is neither
/// logged, delayed nor faulted, so a test can work with the cloud during an outage.
#[derive(Clone, Default)]
pub struct Traffic(Arc<Inner>);

#[derive(Default)]
struct Inner {
    injector: Mutex<Option<Injector>>,
    observer: Mutex<Option<Observer>>,
    latency: Mutex<Duration>,
    log: Mutex<Vec<Arc<Mutex<Exchange>>>>,
}

/// A request, which it dereferences to, and what became of it so far.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Arc<Request>,
    /// The status of the service's own answer, whether or not the client got it. None if the
    /// request has not reached the service.
    pub status: Option<u16>,
    pub faulted: bool,
}

impl std::ops::Deref for Exchange {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

impl Traffic {
    /// Asks `injector` about every request from now on, in place of any earlier one. It may use
    /// the cloud's controls, but not `inject` or `heal`.
    pub fn inject(&self, injector: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.0.injector.lock() = Some(Box::new(injector));
    }

    /// Gives `fault` to the next request that `applies` accepts, and to no other.
    pub fn inject_once(&self, fault: Fault, applies: impl Fn(&Request) -> bool + Send + 'static) {
        let mut fault = Some(fault);
        self.inject(move |request| fault.take_if(|_| applies(request)));
    }

    /// Gives `fault` to one write, counting from zero and from now.
    pub fn inject_at_write(&self, index: usize, fault: Fault) {
        let mut writes = 0..;
        self.inject(move |request| {
            (request.is_write() && writes.next() == Some(index)).then(|| fault.clone())
        });
    }

    /// Injects no more faults. Requests that hang go on hanging.
    pub fn heal(&self) {
        *self.0.injector.lock() = None;
    }

    /// Calls `observer` after each write that a service has accepted, before the client hears of
    /// it. It may use the cloud's controls.
    pub fn after_each_write(&self, observer: impl FnMut(&Request) + Send + 'static) {
        *self.0.observer.lock() = Some(Box::new(observer));
    }

    /// Delays every request.
    pub fn set_latency(&self, latency: Duration) {
        *self.0.latency.lock() = latency;
    }

    /// In the order of arrival.
    pub fn requests(&self) -> Vec<Exchange> {
        self.0.log.lock().iter().map(|entry| entry.lock().clone()).collect()
    }

    pub fn writes(&self) -> Vec<Exchange> {
        self.requests().into_iter().filter(|exchange| exchange.is_write()).collect()
    }

    pub fn clear_log(&self) {
        self.0.log.lock().clear();
    }

    /// Takes a request through the log, the latency and its fault.
    async fn carry(self, request: Request, backend: impl Backend) -> Ending {
        if request.is_the_tests_own() {
            return backend.answer(&request).await.map_or(Ending::Disconnect, Ending::Whole);
        }
        let request = Arc::new(request);
        let fault = self.0.injector.lock().as_mut().and_then(|injector| injector(&request));
        let exchange =
            Exchange { request: request.clone(), status: None, faulted: fault.is_some() };
        let entry = Arc::new(Mutex::new(exchange));
        self.0.log.lock().push(entry.clone());
        let latency = *self.0.latency.lock();
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }

        match &fault {
            Some(Fault::Refuse(refusal)) => return Ending::Whole(refusal.response(&request)),
            Some(Fault::Hang) => return Ending::Hang,
            Some(Fault::Disconnect) => return Ending::Disconnect,
            Some(Fault::Delay(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::Hold(gate)) => gate.pass().await,
            _ => {}
        }
        let Some(response) = backend.answer(&request).await else { return Ending::Disconnect };
        entry.lock().status = Some(response.status().as_u16());
        if request.is_write()
            && response.status().is_success()
            && let Some(observer) = self.0.observer.lock().as_mut()
        {
            observer(&request);
        }
        match fault {
            Some(Fault::HoldReply(gate)) => {
                gate.pass().await;
                Ending::Whole(response)
            }
            Some(Fault::ReplaceReply(refusal)) => Ending::Whole(refusal.response(&request)),
            Some(Fault::LoseReply) => Ending::Disconnect,
            Some(Fault::Truncate) => Ending::Half(response),
            _ => Ending::Whole(response),
        }
    }
}

/// What the client gets.
enum Ending {
    Whole(Response),
    Half(Response),
    Disconnect,
    Hang,
}
