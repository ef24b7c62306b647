//! However a cluster ends, nothing of it stays. These start clusters of their own.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use harness::{Output, Signal, eventually, eventually_eq};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");

fn start(arguments: &[&str]) -> (TempDir, Child) {
    let state = tempfile::tempdir().unwrap();
    let mut lab = Command::new(LAB);
    lab.args(arguments).env("LAB_STATE", state.path()).stderr(Stdio::piped()).kill_on_drop(true);
    (state, lab.spawn().unwrap())
}

/// Its processes and cgroups. Its mounts are in namespaces, which end with the last process.
fn remains(state: &Path) -> Vec<PathBuf> {
    let mark = format!("LAB_STATE={}\0", state.display());
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let is_marked = |process: &PathBuf| {
        fs::read(process.join("environ"))
            .is_ok_and(|it| String::from_utf8_lossy(&it).contains(&mark))
    };
    let cgroups = fs::read_to_string(state.join("namespaces/cgroups")).unwrap();
    let cgroups = cgroups.lines().map(PathBuf::from).filter(|it| it.exists());
    processes.filter(is_marked).chain(cgroups).collect()
}

fn recorded_pid(state: &Path, name: &str) -> u32 {
    let record = fs::read_to_string(state.join(format!("namespaces/{name}.pid"))).unwrap();
    record.split(' ').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_interrupted_or_killed_lab_leaves_nothing() {
    // A whole cluster takes a minute to start, so most are ended at their first switch.
    let switch = "run/compute2-ovn-controller.pid";
    for (victim, signal, sign) in [
        ("lab", Signal::KILL, "lab.json"),
        ("lab", Signal::INT, switch),
        ("keeper", Signal::KILL, switch),
        ("unshare", Signal::KILL, switch),
    ] {
        let (state, mut lab) = start(&["run", "--cluster", "sleep", "600"]);
        eventually(sign, async || state.path().join(sign).exists()).await;
        assert!(remains(state.path()).len() > 10);

        let pid =
            if victim == "lab" { lab.id().unwrap() } else { recorded_pid(state.path(), victim) };
        kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();

        assert!(!lab.wait().await.unwrap().success());
        let what = format!("what is left after {signal:?} to {victim}");
        eventually_eq(&what, Vec::<PathBuf>::new(), async || remains(state.path())).await;
    }
}

#[tokio::test]
async fn a_run_fails_if_a_switch_aborts_and_then_leaves_nothing() {
    let abort = r#"pid=$(cut -d' ' -f1 "$LAB_STATE/run/compute1-ovs-vswitchd.pid")
                   kill -ABRT "$pid"; while kill -0 "$pid"; do sleep 0.1; done"#;
    let (state, lab) = start(&["run", "--cluster", "sh", "-c", abort]);

    let output = Output::from(lab.wait_with_output().await.unwrap());

    assert!(output.code == 1 && output.stderr.contains("ovs-vswitchd has exited"), "{output}");
    assert_eq!(remains(state.path()), Vec::<PathBuf>::new());
}
