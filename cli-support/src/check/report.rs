//! Prints check results. Text is printed as results arrive, unless a Service may be closed: those
//! results must come first. JSON is printed at the end.

use std::fmt;

use clap::{Args, builder::styling::Style};
use serde::Serialize;
use serde_json::json;

use super::result::{CheckResult, Status};
use crate::output::{CAUTION, DANGER, GOOD, Output, print, printable};

const STATUS_WIDTH: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Args)]
pub struct CheckFlags {
    /// Exit with 1 after a warning too
    #[arg(long, default_value = "false")]
    pub strict: bool,
}

pub struct Report {
    output: Output,
    results: Vec<CheckResult>,
    prints_at_once: bool,
    printed: anyhow::Result<()>,
}

#[derive(Serialize)]
pub struct Summary {
    ok: usize,
    warnings: usize,
    failed: usize,
    pub closings: usize,
    skipped: usize,
}

impl Report {
    pub fn new(output: Output, may_find_closings: bool) -> Self {
        let prints_at_once = output == Output::Text && !may_find_closings;
        Self { output, results: Vec::new(), prints_at_once, printed: Ok(()) }
    }

    /// Returns whether it is anything but a failure.
    pub fn add(&mut self, result: CheckResult) -> bool {
        if self.prints_at_once && self.printed.is_ok() {
            self.printed = print(&result);
        }
        !self.results.push_mut(result).failed()
    }

    /// Returns whether none is a failure.
    pub fn extend(&mut self, results: impl IntoIterator<Item = CheckResult>) -> bool {
        results.into_iter().map(|result| self.add(result)).filter(|passed| !passed).count() == 0
    }

    pub fn finish(mut self) -> anyhow::Result<Summary> {
        self.results.sort_by_key(|result| result.status != Status::Closes);
        let count = |status| self.results.iter().filter(|found| found.status == status).count();
        let summary = Summary {
            ok: count(Status::Ok),
            warnings: count(Status::Warning),
            failed: count(Status::Failed),
            closings: count(Status::Closes),
            skipped: count(Status::Skipped),
        };
        self.printed?;
        match self.output {
            Output::Text if self.prints_at_once => print(&summary)?,
            Output::Text => {
                self.results.iter().try_for_each(print)?;
                print(&summary)?;
            }
            Output::Json => {
                print(format_args!("{:#}\n", json!({"checks": self.results, "summary": summary})))?
            }
        }
        Ok(summary)
    }
}

impl Summary {
    pub fn has_failed(&self, flags: CheckFlags) -> bool {
        self.failed > 0 || (flags.strict && self.warnings > 0)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ok, warnings, failed, closings, skipped } = self;
        write!(f, "\n{ok} ok, {warnings} with a warning, {failed} failed, {skipped} skipped")?;
        if *closings > 0 {
            write!(f, ", {closings} closing a Service")?;
        }
        writeln!(f)
    }
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, style) = match self.status {
            Status::Ok => ("ok", GOOD),
            Status::Warning => ("warn", CAUTION),
            Status::Failed => ("FAIL", DANGER),
            Status::Closes => ("STOP", DANGER),
            Status::Skipped => ("skip", Style::new().dimmed()),
        };
        let (name, detail) = (printable(&self.name), printable(&self.detail));
        writeln!(f, "{style}{word:STATUS_WIDTH$}{style:#}  {name}: {detail}")?;
        match &self.remedy {
            Some(remedy) => writeln!(f, "{:STATUS_WIDTH$}  -> {}", "", printable(remedy)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{check::check, output::plain};

    #[test]
    fn each_check_is_one_line_and_each_failure_has_its_remedy() {
        let results = [
            check("router").fail("not found", "correct router-id"),
            check("network").ok("red\u{1b}[31m\nname"),
            check("Kubernetes").skip("no cluster"),
        ];
        insta::assert_snapshot!(results.map(plain).concat(), @r"
        FAIL  router: not found
              -> correct router-id
        ok    network: red [31m name
        skip  Kubernetes: no cluster
        ");
    }

    #[test]
    fn colour_wraps_only_the_status() {
        let line = check("network").ok("fine").to_string();
        assert_eq!(line, "\u{1b}[32mok  \u{1b}[0m  network: fine\n");
    }
}
