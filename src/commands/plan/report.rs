//! A plan as people and programs read it.

use std::fmt;

use cli_support::output::{CAUTION, DANGER, HEADING, printable};
use controllers::{Kind, Preview};
use load_balancer::impact::Impact;
use serde::Serialize;

use crate::commands::CLOSES_SERVICES;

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
    /// The gravest among the changes.
    impact: Option<Impact>,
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
            impact: changes().map(|change| change.summary.impact).max(),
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
    pub fn exit_code(&self, fail_on: Option<Impact>) -> u8 {
        match self.summary {
            Summary { closed: 1.., .. } => CLOSES_SERVICES,
            Summary { errors: 1.., .. } => 1,
            Summary { impact: Some(gravest), .. } if Some(gravest) >= fail_on => 2,
            _ => 0,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(error) = &self.error {
            return writeln!(f, "{DANGER}No plan could be made:{DANGER:#} {error}");
        }
        for object in &self.objects {
            write_object(f, object)?;
        }
        writeln!(f, "{HEADING}{}{HEADING:#}", self.summary)
    }
}

/// An object with nothing to say is only counted.
fn write_object(f: &mut fmt::Formatter<'_>, object: &Preview) -> fmt::Result {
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
    writeln!(f, "{HEADING}{kind} {}{HEADING:#}", printable(&object.name))?;
    for closing in &object.closings {
        writeln!(f, "  {DANGER}closes:{DANGER:#} {}", printable(closing))?;
    }
    for change in &object.changes {
        let description = printable(&change.description);
        if change.interrupts_traffic {
            writeln!(f, "  {DANGER}! {description} (interrupts traffic){DANGER:#}")?;
        } else if change.summary.impact == Impact::Exposes {
            writeln!(f, "  {CAUTION}~{CAUTION:#} {description} (lets clients in)")?;
        } else {
            writeln!(f, "  {CAUTION}~{CAUTION:#} {description}")?;
        }
    }
    if let Some(evidence) = &object.ownership {
        writeln!(f, "  owner: {}", printable(evidence))?;
    }
    for note in &object.notes {
        writeln!(f, "  note: {}", printable(note))?;
    }
    if let Some(error) = &object.error {
        writeln!(f, "  {DANGER}error:{DANGER:#} {}", printable(error))?;
    }
    writeln!(f)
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

#[cfg(test)]
mod tests {
    use controllers::Change;
    use load_balancer::impact;

    use super::*;
    use cli_support::output::plain;

    fn object(kind: Kind, name: &str, changes: &[(&str, Impact)]) -> Preview {
        let change = |&(text, impact)| {
            Change::new(text, impact::ChangeSummary::create("x", ()).with(impact))
        };
        Preview { changes: changes.iter().map(change).collect(), ..Preview::new(kind, name) }
    }

    #[test]
    fn fail_on_lets_milder_changes_pass() {
        let report = Report::new(vec![object(Kind::Node, "n", &[("a", Impact::Interrupts)])]);
        assert_eq!(Impact::ALL.map(|it| report.exit_code(Some(it))), [2, 2, 2, 0, 0, 0]);
        assert_eq!(Report::new(Vec::new()).exit_code(Some(Impact::None)), 0);
    }

    #[test]
    fn the_text_marks_interruptions_and_skips_quiet_objects() {
        let front = [
            ("tag the load balancer", Impact::None),
            ("replace listener TCP/443", Impact::Interrupts),
        ];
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
        assert_eq!(plain(&report), expected);
        assert!(report.to_string().contains("\x1b[31m! replace"));
        assert_eq!(report.exit_code(None), 1);
    }

    #[test]
    fn a_closing_comes_first_and_has_a_status_of_its_own() {
        let report = Report::new(vec![
            Preview { error: Some("no server".into()), ..object(Kind::Node, "n", &[]) },
            Preview { closings: vec!["ranges".into()], ..object(Kind::Service, "a/b", &[]) },
        ]);
        assert!(plain(&report).starts_with("Service a/b\n  closes: ranges\n"));
        assert_eq!(report.exit_code(None), 3);
    }

    #[test]
    fn a_note_alone_is_no_change() {
        let noted = Preview { notes: vec!["paused".into()], ..object(Kind::Service, "a/b", &[]) };
        assert_eq!(Report::new(vec![noted]).exit_code(None), 0);
        assert_eq!(
            Report::new(vec![object(Kind::Node, "n", &[("label", Impact::None)])]).exit_code(None),
            2
        );
    }
}
