//! A plan as people and programs read it.

use std::fmt;

use clap::builder::styling::{AnsiColor, Style};
use controllers::{Kind, Preview};
use serde::Serialize;

use crate::CLOSES_SERVICES;

#[derive(Debug, Serialize)]
pub struct Report {
    objects: Vec<Preview>,
    summary: Summary,
    /// Why no plan could be made at all.
    error: Option<String>,
}

#[derive(Debug, Default, Serialize)]
struct Summary {
    objects: usize,
    changes: usize,
    interrupting: usize,
    /// Services that are closed, or made internal.
    closed: usize,
    errors: usize,
}

impl Report {
    pub fn new(mut objects: Vec<Preview>) -> Self {
        objects.sort_by_key(|object| object.closings.is_empty());
        let changes = || objects.iter().flat_map(|object| &object.changes);
        let summary = Summary {
            objects: objects.len(),
            changes: changes().count(),
            interrupting: changes().filter(|change| change.interrupts_traffic).count(),
            closed: objects.iter().filter(|object| !object.closings.is_empty()).count(),
            errors: objects.iter().filter(|object| object.error.is_some()).count(),
        };
        Self { objects, summary, error: None }
    }

    pub fn failed(error: String) -> Self {
        let summary = Summary { errors: 1, ..Summary::default() };
        Self { objects: Vec::new(), summary, error: Some(error) }
    }

    /// An error outranks changes, because the list of changes is then incomplete. Nothing
    /// outranks a closing.
    pub fn exit_code(&self) -> u8 {
        match self.summary {
            Summary { closed: 1.., .. } => CLOSES_SERVICES,
            Summary { errors: 1.., .. } => 1,
            Summary { changes: 1.., .. } => 2,
            _ => 0,
        }
    }

    pub fn text(&self, colour: bool) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, &Palette::new(colour)))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, palette: &Palette) -> fmt::Result {
        let Palette { heading, danger, .. } = palette;
        if let Some(error) = &self.error {
            return writeln!(f, "{danger}No plan could be made:{danger:#} {error}");
        }
        for object in &self.objects {
            write_object(f, object, palette)?;
        }
        writeln!(f, "{heading}{}{heading:#}", self.summary)
    }
}

/// An object with nothing to say is only counted.
fn write_object(f: &mut fmt::Formatter<'_>, object: &Preview, palette: &Palette) -> fmt::Result {
    let Palette { heading, change: mild, danger } = palette;
    let has_no_text =
        object.closings.is_empty() && object.notes.is_empty() && object.error.is_none();
    if has_no_text && object.changes.is_empty() {
        return Ok(());
    }
    let kind = match object.kind {
        Kind::Service => "Service",
        Kind::Node => "Node",
        Kind::Route => "Route",
    };
    writeln!(f, "{heading}{kind} {}{heading:#}", printable(&object.name))?;
    for closing in &object.closings {
        writeln!(f, "  {danger}closes:{danger:#} {}", printable(closing))?;
    }
    for change in &object.changes {
        let description = printable(&change.description);
        if change.interrupts_traffic {
            writeln!(f, "  {danger}! {description} (interrupts traffic){danger:#}")?;
        } else {
            writeln!(f, "  {mild}~{mild:#} {description}")?;
        }
    }
    for note in &object.notes {
        writeln!(f, "  note: {}", printable(note))?;
    }
    if let Some(error) = &object.error {
        writeln!(f, "  {danger}error:{danger:#} {}", printable(error))?;
    }
    writeln!(f)
}

/// Annotations are quoted in these texts, and must not be able to drive the operator's terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |number: usize, noun: &str| match number {
            0 => format!("no {noun}s"),
            1 => format!("1 {noun}"),
            _ => format!("{number} {noun}s"),
        };
        write!(f, "Checked {}: {}", count(self.objects, "object"), count(self.changes, "change"))?;
        match self.interrupting {
            0 if self.changes == 0 => {}
            0 => write!(f, ", none interrupting traffic")?,
            some => write!(f, ", {some} interrupting traffic")?,
        }
        if self.closed > 0 {
            write!(f, "; {} closed or made internal", count(self.closed, "Service"))?;
        }
        if self.errors > 0 {
            write!(f, "; {}", count(self.errors, "error"))?;
        }
        write!(f, ".")
    }
}

#[derive(Default)]
struct Palette {
    heading: Style,
    change: Style,
    danger: Style,
}

impl Palette {
    fn new(colour: bool) -> Self {
        if !colour {
            return Self::default();
        }
        Self {
            heading: Style::new().bold(),
            change: AnsiColor::Yellow.on_default(),
            danger: AnsiColor::Red.on_default().bold(),
        }
    }
}

#[cfg(test)]
mod tests {
    use controllers::Change;

    use super::*;

    fn object(kind: Kind, name: &str, changes: &[(&str, bool)]) -> Preview {
        let changes = changes.iter().map(|&(description, interrupts_traffic)| Change {
            description: description.to_owned(),
            interrupts_traffic,
        });
        let changes = changes.collect();
        Preview {
            kind,
            name: name.to_owned(),
            closings: Vec::new(),
            changes,
            notes: Vec::new(),
            error: None,
        }
    }

    #[test]
    fn the_text_marks_interruptions_and_skips_quiet_objects() {
        let front = [("tag the load balancer", false), ("replace listener TCP/443", true)];
        let report = Report::new(vec![
            object(Kind::Node, "quiet", &[]),
            Preview { notes: vec!["it is shared".into()], ..object(Kind::Service, "a/b", &front) },
            Preview { error: Some("bad \x1b[2Jvalue".into()), ..object(Kind::Route, "n1", &[]) },
        ]);
        let expected = "\
Service a/b
  ~ tag the load balancer
  ! replace listener TCP/443 (interrupts traffic)
  note: it is shared

Route n1
  error: bad  [2Jvalue

Checked 3 objects: 2 changes, 1 interrupting traffic; 1 error.
";
        assert_eq!(report.text(false).to_string(), expected);
        assert!(report.text(true).to_string().contains("\x1b[31m! replace"));
        assert_eq!(report.exit_code(), 1);
    }

    #[test]
    fn a_closing_comes_first_and_has_a_status_of_its_own() {
        let report = Report::new(vec![
            Preview { error: Some("no server".into()), ..object(Kind::Node, "n", &[]) },
            Preview { closings: vec!["ranges".into()], ..object(Kind::Service, "a/b", &[]) },
        ]);
        assert!(report.text(false).to_string().starts_with("Service a/b\n  closes: ranges\n"));
        assert_eq!(report.exit_code(), 3);
    }

    #[test]
    fn a_note_alone_is_no_change() {
        let noted = Preview { notes: vec!["paused".into()], ..object(Kind::Service, "a/b", &[]) };
        assert_eq!(Report::new(vec![noted]).exit_code(), 0);
        assert_eq!(Report::new(vec![object(Kind::Node, "n", &[("label", false)])]).exit_code(), 2);
    }
}
