//! Leaks as people and programs read them.

use std::fmt;

use clap::builder::styling::AnsiColor;
use cli_support::output::{DANGER, HEADING, printable};
use load_balancer::leaks::{CleanupScope, Leak, Survey, Verdict};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Report {
    /// None if nothing could be looked at.
    cluster: Option<Cluster>,
    #[serde(flatten)]
    survey: Survey,
    summary: Summary,
}

#[derive(Debug, Serialize)]
struct Cluster {
    name: String,
    id: Option<String>,
}

#[derive(Debug, Serialize)]
struct Summary {
    proven: usize,
    unproven: usize,
    kept: usize,
    deleted: usize,
    errors: usize,
}

impl Report {
    pub fn new(scope: &CleanupScope, survey: Survey) -> Self {
        let cluster = Cluster { name: scope.name.clone(), id: scope.id.clone() };
        Self { cluster: Some(cluster), summary: Summary::of(&survey), survey }
    }

    pub fn failed(error: String) -> Self {
        let mut survey = Survey::default();
        survey.errors.push(error);
        Self { cluster: None, summary: Summary::of(&survey), survey }
    }

    /// An error outranks leaks, because the list is then incomplete.
    pub fn exit_code(&self) -> u8 {
        match self.summary {
            Summary { errors: 1.., .. } => 1,
            Summary { proven: 0, unproven: 0, .. } => 0,
            _ => 2,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Cluster { name, id }) = &self.cluster {
            let id = id.as_deref().unwrap_or("unknown");
            writeln!(f, "{HEADING}Cluster {}, ID {}{HEADING:#}\n", printable(name), printable(id))?;
        }
        for leak in &self.survey.resources {
            write_leak(f, leak)?;
        }
        for note in &self.survey.notes {
            writeln!(f, "note: {}", printable(note))?;
        }
        for error in &self.survey.errors {
            // The problems of a cloud.conf take several lines.
            let lines: Vec<_> = error.lines().map(printable).collect();
            writeln!(f, "{DANGER}error:{DANGER:#} {}", lines.join("\n"))?;
        }
        match self.cluster {
            Some(_) => writeln!(f, "{HEADING}{}{HEADING:#}", self.summary),
            None => Ok(()),
        }
    }
}

fn write_leak(f: &mut fmt::Formatter<'_>, leak: &Leak) -> fmt::Result {
    let (word, colour) = match leak.verdict {
        Verdict::Proven => ("proven", AnsiColor::Red),
        Verdict::Unproven => ("unproven", AnsiColor::Yellow),
        Verdict::Kept => ("kept", AnsiColor::Cyan),
        Verdict::Deleted => ("deleted", AnsiColor::Green),
    };
    let style = colour.on_default();
    let (name, id) = (printable(&leak.name), printable(&leak.id));
    writeln!(f, "{style}{word:<9}{style:#}{} {name} ({id})", leak.kind)?;
    for fact in &leak.evidence {
        writeln!(f, "         - {}", printable(fact))?;
    }
    if let Some(error) = &leak.error {
        writeln!(f, "         {DANGER}error:{DANGER:#} {}", printable(error))?;
    }
    writeln!(f)
}

impl Summary {
    fn of(Survey { resources, errors, .. }: &Survey) -> Self {
        let with = |verdict| resources.iter().filter(|leak| leak.verdict == verdict).count();
        Self {
            proven: with(Verdict::Proven),
            unproven: with(Verdict::Unproven),
            kept: with(Verdict::Kept),
            deleted: with(Verdict::Deleted),
            errors: errors.len() + resources.iter().filter(|leak| leak.error.is_some()).count(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.deleted, "deleted"),
            (self.proven, "proven"),
            (self.unproven, "unproven"),
            (self.kept, "kept"),
            (self.errors, if self.errors == 1 { "error" } else { "errors" }),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, word)| format!("{count} {word}")).collect();
        if counts.is_empty() {
            return write!(f, "No leaks.");
        }
        write!(f, "{}.", counts.join(", "))?;
        if self.proven > 0 && self.errors == 0 {
            write!(f, " Add --delete to delete what is proven.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cli_support::output::plain;

    #[test]
    fn an_incomplete_list_is_never_called_clean() {
        let scope = CleanupScope {
            name: "a\x1b[2J".into(),
            id: None,
            is_destroyed: false,
            cascade_delete: true,
            release_floating_ips: false,
        };
        let clean = Report::new(&scope, Survey::default());
        assert_eq!(plain(&clean), "Cluster a [2J, ID unknown\n\nNo leaks.\n");
        assert_eq!(clean.exit_code(), 0);

        let mut survey = Survey::default();
        survey.errors.push("cannot list secrets".into());
        let partial = Report::new(&scope, survey);
        assert!(plain(&partial).ends_with("error: cannot list secrets\n1 error.\n"));
        assert!(partial.to_string().contains("\x1b[31merror:"));
        assert_eq!(partial.exit_code(), 1);
    }
}
