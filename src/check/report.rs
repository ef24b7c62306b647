//! Prints findings: text as they come, since a dead endpoint can take a while, or JSON at the end.
//! Services that would be closed come first, so text waits too where there may be some.

use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use super::finding::{Finding, Status};
use crate::flags::Output;

const STATUS_WIDTH: usize = 4;

pub struct Report<W> {
    out: W,
    output: Output,
    colour: bool,
    findings: Vec<Finding>,
    prints_at_once: bool,
    printed: io::Result<()>,
}

#[derive(Serialize)]
pub struct Summary {
    ok: usize,
    warnings: usize,
    pub failed: usize,
    pub closings: usize,
    skipped: usize,
}

impl<W: Write> Report<W> {
    pub fn new(out: W, output: Output, colour: bool) -> Self {
        let prints_at_once = output == Output::Text;
        Self { out, output, colour, findings: Vec::new(), prints_at_once, printed: Ok(()) }
    }

    /// Prints nothing until the end.
    pub fn deferred(self) -> Self {
        Self { prints_at_once: false, ..self }
    }

    /// Returns whether it is anything but a failure.
    pub fn add(&mut self, finding: Finding) -> bool {
        if self.prints_at_once {
            self.print(&lines(&finding, self.colour));
        }
        !self.findings.push_mut(finding).failed()
    }

    /// Returns whether none is a failure.
    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) -> bool {
        findings.into_iter().map(|finding| self.add(finding)).filter(|passed| !passed).count() == 0
    }

    pub fn finish(mut self) -> io::Result<Summary> {
        self.findings.sort_by_key(|finding| finding.status != Status::Closes);
        let count = |status| self.findings.iter().filter(|found| found.status == status).count();
        let summary = Summary {
            ok: count(Status::Ok),
            warnings: count(Status::Warning),
            failed: count(Status::Failed),
            closings: count(Status::Closes),
            skipped: count(Status::Skipped),
        };
        let Summary { ok, warnings, failed, closings, skipped } = summary;
        let end = match self.output {
            Output::Text => {
                let deferred = self.findings.iter().filter(|_| !self.prints_at_once);
                let deferred: String = deferred.map(|it| lines(it, self.colour)).collect();
                let closings = if closings > 0 {
                    format!(", {closings} closing a Service")
                } else {
                    String::new()
                };
                format!(
                    "{deferred}\n{ok} ok, {warnings} with a warning, {failed} failed, {skipped} skipped{closings}\n"
                )
            }
            Output::Json => format!("{:#}\n", json!({"checks": self.findings, "summary": summary})),
        };
        self.print(&end);
        match self.printed {
            // A reader such as `head` has seen enough, and the exit code still counts.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(summary),
        }
    }

    fn print(&mut self, text: &str) {
        if self.printed.is_ok() {
            self.printed = self.out.write_all(text.as_bytes());
        }
    }
}

fn lines(finding: &Finding, colour: bool) -> String {
    let (word, style) = match finding.status {
        Status::Ok => ("ok", AnsiColor::Green.on_default()),
        Status::Warning => ("warn", AnsiColor::Yellow.on_default()),
        Status::Failed => ("FAIL", AnsiColor::Red.on_default().bold()),
        Status::Closes => ("STOP", AnsiColor::Red.on_default().bold()),
        Status::Skipped => ("skip", Style::new().dimmed()),
    };
    let style = if colour { style } else { Style::new() };
    // Names from the cloud must not be able to drive the terminal.
    let printable = |text: &str| text.replace(char::is_control, " ");
    let (name, detail) = (printable(&finding.name), printable(&finding.detail));
    let mut lines = format!("{style}{word:STATUS_WIDTH$}{style:#}  {name}: {detail}\n");
    if let Some(remedy) = &finding.remedy {
        lines += &format!("{:STATUS_WIDTH$}  -> {}\n", "", printable(remedy));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::finding::check;

    fn printed(colour: bool) -> String {
        let mut out = Vec::new();
        let mut report = Report::new(&mut out, Output::Text, colour);
        let passed = report.extend([
            check("router").fail("not found", "correct router-id"),
            check("network").ok("red\u{1b}[31m\nname"),
            check("Kubernetes").skip("no cluster"),
        ]);
        assert!(!passed);
        assert_eq!(report.finish().unwrap().failed, 1);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn each_check_is_one_line_and_each_failure_has_its_remedy() {
        insta::assert_snapshot!(printed(false), @r"
        FAIL  router: not found
              -> correct router-id
        ok    network: red [31m name
        skip  Kubernetes: no cluster

        1 ok, 0 with a warning, 1 failed, 1 skipped
        ");
    }

    #[test]
    fn colour_wraps_only_the_status() {
        assert!(printed(true).contains("\u{1b}[32mok  \u{1b}[0m  network"));
    }
}
