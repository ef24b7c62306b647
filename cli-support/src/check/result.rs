//! The outcome of one check.

use std::fmt::Display;

use openstack_client::Error;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
    /// The controller would close a Service, or make it internal.
    Closes,
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckResult {
    pub name: String,
    pub status: Status,
    pub detail: String,
    /// Every failure has one.
    pub remedy: Option<String>,
}

/// A check that has a name and no outcome yet.
#[must_use]
pub struct Check(String);

pub fn check(name: impl Display) -> Check {
    Check(name.to_string())
}

impl Check {
    pub fn ok(self, detail: impl Display) -> CheckResult {
        self.found(Status::Ok, detail, None)
    }

    pub fn skip(self, reason: impl Display) -> CheckResult {
        self.found(Status::Skipped, reason, None)
    }

    /// For a warning whose text already says what to do.
    pub fn note(self, detail: impl Display) -> CheckResult {
        self.found(Status::Warning, detail, None)
    }

    pub fn warn(self, detail: impl Display, remedy: impl Display) -> CheckResult {
        self.found(Status::Warning, detail, Some(remedy.to_string()))
    }

    pub fn fail(self, detail: impl Display, remedy: impl Display) -> CheckResult {
        self.found(Status::Failed, detail, Some(remedy.to_string()))
    }

    /// `detail` says how to keep the Service open.
    pub fn closes(self, detail: impl Display) -> CheckResult {
        self.found(Status::Closes, detail, None)
    }

    /// The cloud didn't answer the question. That is never reported as an absence.
    pub fn error(self, error: &Error) -> CheckResult {
        let text = error.to_string();
        match error.remedy() {
            Some(remedy) => self.fail(text.trim_end_matches(remedy).trim_end_matches("; "), remedy),
            None => self.fail(text, "try again; if it lasts, tell the cloud's operator"),
        }
    }

    /// Judges the cloud's answer, if there is one.
    pub fn on<T>(
        self,
        answer: Result<T, Error>,
        judge: impl FnOnce(Self, T) -> CheckResult,
    ) -> CheckResult {
        match answer {
            Ok(value) => judge(self, value),
            Err(error) => self.error(&error),
        }
    }

    fn found(self, status: Status, detail: impl Display, remedy: Option<String>) -> CheckResult {
        CheckResult { name: self.0, status, detail: detail.to_string(), remedy }
    }
}

impl CheckResult {
    pub fn failed(&self) -> bool {
        self.status == Status::Failed
    }
}

/// At most a few of `items`, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
