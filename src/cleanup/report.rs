//! Leaks as people and programs read them.

use std::fmt;

use clap::builder::styling::{AnsiColor, Style};
use controllers::{
    cluster::Uid,
    service::leaks::{Findings, Leak, Scope, Verdict},
};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Report {
    /// None if nothing could be looked at.
    cluster: Option<Cluster>,
    #[serde(flatten)]
    findings: Findings,
    summary: Summary,
}

#[derive(Debug, Serialize)]
struct Cluster {
    name: String,
    id: Option<Uid>,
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
    pub fn new(scope: &Scope, findings: Findings) -> Self {
        let cluster = Cluster { name: scope.name.clone(), id: scope.id.clone() };
        Self { cluster: Some(cluster), summary: Summary::of(&findings), findings }
    }

    pub fn failed(error: String) -> Self {
        let mut findings = Findings::default();
        findings.errors.push(error);
        Self { cluster: None, summary: Summary::of(&findings), findings }
    }

    /// An error outranks leaks, because the list is then incomplete.
    pub fn exit_code(&self) -> u8 {
        match self.summary {
            Summary { errors: 1.., .. } => 1,
            Summary { proven: 0, unproven: 0, .. } => 0,
            _ => 2,
        }
    }

    pub fn text(&self, colour: bool) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, Palette { colour }))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, palette: Palette) -> fmt::Result {
        let (heading, danger) = (palette.heading(), palette.danger());
        if let Some(Cluster { name, id }) = &self.cluster {
            let id = id.as_ref().map_or("unknown", Uid::as_str);
            writeln!(f, "{heading}Cluster {}, ID {}{heading:#}\n", printable(name), printable(id))?;
        }
        for leak in &self.findings.resources {
            write_leak(f, leak, palette)?;
        }
        for note in &self.findings.notes {
            writeln!(f, "note: {}", printable(note))?;
        }
        for error in &self.findings.errors {
            // The problems of a cloud.conf take several lines.
            let lines: Vec<_> = error.lines().map(printable).collect();
            writeln!(f, "{danger}error:{danger:#} {}", lines.join("\n"))?;
        }
        match self.cluster {
            Some(_) => writeln!(f, "{heading}{}{heading:#}", self.summary),
            None => Ok(()),
        }
    }
}

fn write_leak(f: &mut fmt::Formatter<'_>, leak: &Leak, palette: Palette) -> fmt::Result {
    let (word, colour) = match leak.verdict {
        Verdict::Proven => ("proven", AnsiColor::Red),
        Verdict::Unproven => ("unproven", AnsiColor::Yellow),
        Verdict::Kept => ("kept", AnsiColor::Cyan),
        Verdict::Deleted => ("deleted", AnsiColor::Green),
    };
    let (style, danger) = (palette.of(colour.on_default()), palette.danger());
    let (name, id) = (printable(&leak.name), printable(&leak.id));
    writeln!(f, "{style}{word:<9}{style:#}{} {name} ({id})", leak.kind)?;
    for fact in &leak.evidence {
        writeln!(f, "         - {}", printable(fact))?;
    }
    if let Some(error) = &leak.error {
        writeln!(f, "         {danger}error:{danger:#} {}", printable(error))?;
    }
    writeln!(f)
}

/// Anyone in the project can name a resource, and must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl Summary {
    fn of(Findings { resources, errors, .. }: &Findings) -> Self {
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

#[derive(Clone, Copy)]
struct Palette {
    colour: bool,
}

impl Palette {
    fn of(self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    fn heading(self) -> Style {
        self.of(Style::new().bold())
    }

    fn danger(self) -> Style {
        self.of(AnsiColor::Red.on_default().bold())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incomplete_list_is_never_called_clean() {
        let scope = Scope {
            name: "a\x1b[2J".into(),
            id: None,
            is_destroyed: false,
            cascade_delete: true,
            release_floating_ips: false,
        };
        let clean = Report::new(&scope, Findings::default());
        assert_eq!(clean.text(false).to_string(), "Cluster a [2J, ID unknown\n\nNo leaks.\n");
        assert_eq!(clean.exit_code(), 0);

        let mut findings = Findings::default();
        findings.errors.push("cannot list secrets".into());
        let partial = Report::new(&scope, findings);
        assert!(
            partial.text(false).to_string().ends_with("error: cannot list secrets\n1 error.\n")
        );
        assert!(partial.text(true).to_string().contains("\x1b[31merror:"));
        assert_eq!(partial.exit_code(), 1);
    }
}
