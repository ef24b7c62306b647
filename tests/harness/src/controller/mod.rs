//! The real binary as a child process.

mod builder;

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Child, ExitStatus};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

pub use self::builder::Builder;
use crate::{Cloud, Cluster, Request, eventually};

const LOG: &str = "controller.log";
const LINES_SHOWN: usize = 200;

thread_local! {
    /// The processes of the test that runs on this thread.
    static PROCESSES: RefCell<Vec<Weak<Mutex<Process>>>> = const { RefCell::new(Vec::new()) };
}

struct Process {
    child: Child,
    may_exit: bool,
}

impl Process {
    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("polling the controller")
    }
}

/// Spares a test the wait for something that a dead controller will never do.
pub(crate) fn assert_none_crashed(awaited: &str) {
    for process in PROCESSES.with_borrow(Vec::clone).iter().filter_map(Weak::upgrade) {
        let mut process = process.lock();
        if let Some(status) = process.status().filter(|_| !process.may_exit) {
            panic!("a controller ended ({status}), without `may_exit()`, before {awaited}");
        }
    }
}

/// A running controller. Dropping it kills the process, and prints its log if the test has failed.
#[must_use = "dropping a controller kills it"]
pub struct Controller {
    process: Arc<Mutex<Process>>,
    setup: Builder,
}

impl Controller {
    pub fn builder(binary: impl AsRef<Path>, cluster: &Cluster, cloud: &Cloud) -> Builder {
        Builder::new(binary.as_ref(), Some(cluster), cloud)
    }

    /// With no `--kubeconfig`, for subcommands that work before a cluster exists.
    pub fn without_cluster(binary: impl AsRef<Path>, cloud: &Cloud) -> Builder {
        Builder::new(binary.as_ref(), None, cloud)
    }

    fn spawn(setup: Builder) -> Self {
        let process = Arc::new(Mutex::new(launch(&setup)));
        PROCESSES.with_borrow_mut(|all| all.push(Arc::downgrade(&process)));
        Self { process, setup }
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().child.id()
    }

    /// The HTTPS port, after [`Builder::serving`].
    pub fn port(&self) -> u16 {
        self.setup.port.as_ref().expect("the controller was built with `serving()`").number()
    }

    /// Its Kubernetes user name.
    pub fn identity(&self) -> String {
        self.setup.identity()
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().status().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        let mut process = self.process.lock();
        assert_eq!(process.status(), None, "the controller has already ended");
        process.may_exit = true;
        kill_process(Pid::from_child(&process.child), signal).expect("signalling the controller");
    }

    /// `kill -9`. The process is gone when this returns.
    pub fn kill(&self) {
        let mut process = self.process.lock();
        process.may_exit = true;
        process.child.kill().and_then(|()| process.child.wait()).expect("killing the controller");
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.await_exit().await
    }

    pub async fn await_exit(&self) -> ExitStatus {
        self.process.lock().may_exit = true;
        eventually("the controller to exit", async || self.process.lock().status()).await
    }

    /// Kills the process if it runs, and starts another. The log and the requests carry on.
    pub fn restart(&self) {
        self.kill();
        *self.process.lock() = launch(&self.setup);
    }

    /// Runs a subcommand with this controller's flags; see [`Builder::run`].
    pub async fn run(&self, arguments: &[&str]) -> Output {
        self.setup.run(arguments).await
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.setup.path(name)
    }

    /// Replaces a file, such as `cloud.conf`, in one step.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.setup.write(name, contents.as_ref());
    }

    /// Adds lines to the end of cloud.conf.
    pub fn append_config(&self, lines: &str) {
        let old = fs::read_to_string(self.path("cloud.conf")).expect("reading cloud.conf");
        self.write_file("cloud.conf", format!("{old}\n{lines}\n"));
    }

    /// All of its standard output and error so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path(LOG)).unwrap_or_default()).into_owned()
    }

    /// Waits for a log line that contains `text`, and returns the first.
    pub async fn await_log(&self, text: &str) -> String {
        eventually(&format!("a log line with {text:?}"), async || {
            self.logs().lines().find(|line| line.contains(text)).map(String::from)
        })
        .await
    }

    /// Its requests to OpenStack, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.setup.requests()
    }

    /// Those of [`Self::requests`] that could change something. For Kubernetes, see
    /// [`Cluster::writes`].
    pub fn cloud_writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// [`Self::cloud_writes`] without those that [lost a race](Request::lost_a_race). Count these
    /// where some writes are expected, and all where none is.
    pub fn cloud_changes(&self) -> Vec<Request> {
        self.cloud_writes().into_iter().filter(|write| !write.lost_a_race()).collect()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            let shown = &lines[lines.len().saturating_sub(LINES_SHOWN)..];
            eprintln!(
                "---- {}: last {} of {} log lines",
                self.identity(),
                shown.len(),
                lines.len()
            );
            eprintln!("{}", shown.join("\n"));
        }
    }
}

fn launch(setup: &Builder) -> Process {
    let log = || File::options().create(true).append(true).open(setup.path(LOG)).expect("a log");
    let child = setup.command(&[]).stdout(log()).stderr(log()).spawn();
    Process { child: child.expect("starting the binary through setpriv"), may_exit: setup.may_exit }
}

/// What a finished run printed.
#[derive(Clone, Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "exit code {}\n{}{}", self.code, self.stdout, self.stderr)
    }
}

impl From<process::Output> for Output {
    fn from(output: process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        let Some(code) = output.status.code() else { panic!("{}: {stderr}", output.status) };
        Self { code, stdout, stderr }
    }
}
