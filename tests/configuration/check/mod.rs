//! The `check` subcommand.

mod cloud;
mod cluster;
mod output;

use harness::{Builder, Cloud, Controller, Output, Value, ValueExt};

use crate::support::BINARY;

const NO_SUCH_ID: &str = "00000000-0000-4000-8000-000000000000";

fn without_cluster(cloud: &Cloud) -> Builder {
    Controller::without_cluster(BINARY, cloud)
}

/// One run's JSON.
struct Checked {
    run: Output,
    checks: Vec<Value>,
}

/// Also asserts what holds of every run: the exit code, a remedy per failure, and no write.
async fn check(setup: &Builder) -> Checked {
    let run = setup.run(&["check", "--output", "json"]).await;
    let checked = Checked { checks: run.json().items("checks").to_vec(), run };
    let failures = checked.checks.iter().filter(|check| check["status"] == "failed");
    for failure in failures.clone() {
        assert!(!failure.text("remedy").is_empty(), "{failure}");
    }
    assert_eq!(checked.run.code, i32::from(failures.count() > 0), "{}", checked.run);
    let requests = setup.requests();
    assert!(!requests.iter().any(|request| request.is_write()), "{requests:#?}");
    checked
}

impl Checked {
    #[track_caller]
    fn assert_failed(&self, names: &[&str]) {
        let failed = self.checks.iter().filter(|check| check["status"] == "failed");
        let failed: Vec<_> = failed.map(|check| check.text("name")).collect();
        assert_eq!(failed, names, "{}", self.run);
    }

    /// `text` is in the detail or the remedy.
    #[track_caller]
    fn assert(&self, name: &str, status: &str, text: &str) {
        let has_text = |field: &Value| field.as_str().is_some_and(|field| field.contains(text));
        let found = self.checks.iter().any(|check| {
            check["name"] == name
                && check["status"] == status
                && (has_text(&check["detail"]) || has_text(&check["remedy"]))
        });
        assert!(found, "expected {name:?} to be {status} with {text:?}: {}", self.run);
    }
}
