//! Sorts the lines of cloud.conf into sections, and warns of what looks like a mistake.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use openstack_client::config::Service;

use crate::{
    gcfg::{self, Item, SyntaxError, Value},
    keys::FOREIGN_KEYS,
    report::{Diagnostics, Origin},
    schema::{Declaration, Section},
    spelling::{invisible_character_warning, nearest},
    table::{Setting, Table},
    value::Kind,
};

/// A section and its subsection's name.
pub type Header<S> = (S, Option<String>);

/// Where the next key goes.
enum Position<S> {
    BeforeAnyHeader,
    Within(Header<S>),
    /// In a section that has already been reported, or is another program's.
    Ignored,
}

pub struct Document<'a, S> {
    path: Arc<Path>,
    tables: BTreeMap<Header<S>, Table<'a>>,
    report: &'a Diagnostics,
}

impl<'a, S: Section> Document<'a, S> {
    pub fn parse(text: &str, path: &Path, report: &'a Diagnostics) -> Self {
        let mut document = Self { path: path.into(), tables: BTreeMap::new(), report };
        document.add(text, path);
        document
    }

    /// Reads a further file, whose keys win over those read so far.
    pub fn add(&mut self, text: &str, path: &Path) {
        self.path = path.into();
        let report = self.report;
        let mut position = Position::BeforeAnyHeader;
        for (line, item) in gcfg::parse(text) {
            let origin = self.line(line);
            match (item, &position) {
                (Ok(Item::Header { name, subsection }), _) => {
                    position = self.open(&name, subsection, origin);
                }
                (Ok(Item::Entry { name, value }), Position::Within(header)) => {
                    self.set(header, &name, value, origin);
                }
                (Ok(Item::Entry { .. }), Position::BeforeAnyHeader) => {
                    report.error(&origin, "expected a header such as [Global] before any key");
                    position = Position::Ignored;
                }
                (Ok(Item::Entry { .. }), Position::Ignored) => {}
                (Err(error), _) => {
                    report.error(&origin, error);
                    if error == SyntaxError::Header {
                        position = Position::Ignored;
                    }
                }
            }
        }
    }

    pub fn has(&self, section: S) -> bool {
        self.tables.keys().any(|(present, _)| *present == section)
    }

    pub fn has_header(&self, header: &Header<S>) -> bool {
        self.tables.contains_key(header)
    }

    /// A key's value as it is written under `header`.
    pub fn text(&self, header: &Header<S>, key: &Declaration) -> Option<&str> {
        self.tables.get(header)?.text(key)
    }

    pub fn line(&self, number: usize) -> Origin {
        Origin::Line(self.path.clone(), number)
    }

    /// The section without a subsection, which is empty if the file has none.
    pub fn table(&self, section: S) -> Table<'a> {
        let empty = || Table::new(Origin::File(self.path.clone()), self.report);
        self.tables.get(&(section, None)).cloned().unwrap_or_else(empty)
    }

    pub fn subsections(&self, section: S) -> impl Iterator<Item = (&str, &Table<'a>)> {
        let tables = self.tables.iter().filter(move |((present, _), _)| *present == section);
        tables.filter_map(|((_, name), table)| Some((name.as_deref()?, table)))
    }

    fn open(&mut self, name: &str, subsection: Option<String>, origin: Origin) -> Position<S> {
        let services = Service::ALL.map(Service::catalog_type);
        let warning = match (S::named(name), subsection) {
            (None, _) if is_among(S::FOREIGN, name) => return Position::Ignored,
            (None, _) => match nearest(name, S::ALL.iter().map(|it| it.name())) {
                Some(meant) => format!("[{name}] is unknown and ignored; did you mean [{meant}]?"),
                None => "this section is unknown and ignored".to_owned(),
            },
            (Some(section), None) if section.needs_name() => {
                format!("a class without a name is ignored; write [{} \"name\"]", section.name())
            }
            (Some(section), Some(service))
                if section == S::RATE_LIMIT && !services.contains(&service.as_str()) =>
            {
                format!("this section is ignored; the services are {}", services.join(", "))
            }
            (Some(section), Some(_)) if section != S::RATE_LIMIT && !section.allows_name() => {
                format!("this section is ignored, since [{}] takes no name", section.name())
            }
            (Some(section), subsection) => {
                let header = (section, subsection);
                self.tables.entry(header.clone()).or_insert(Table::new(origin, self.report));
                return Position::Within(header);
            }
        };
        self.report.warn(&origin, warning);
        Position::Ignored
    }

    fn set(&mut self, header: &Header<S>, name: &str, value: Option<Value>, origin: Origin) {
        let Some(table) = self.tables.get_mut(header) else { return };
        let Some(key) = header.0.key(name) else {
            if !is_among(&FOREIGN_KEYS, name) {
                self.report.warn(&origin, unknown_key(header.0, name));
            }
            return;
        };
        let text = match (value, key.kind) {
            (Some(value), _) => {
                if let Some(suspicion) = suspicion(&value) {
                    self.report.warn(&origin, format_args!("{}: {suspicion}", key.name));
                }
                value.text
            }
            (None, Kind::Boolean) => "true".to_owned(),
            (None, Kind::List) => return table.clear(key),
            (None, _) => {
                let message = format_args!("{}: expected '=' and a value", key.name);
                return self.report.error(&origin, message);
            }
        };
        table.push(key, Setting { name: key.name, text, origin });
    }
}

pub fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Why a value may not be what its writer meant.
fn suspicion(value: &Value) -> Option<&'static str> {
    let text = value.text.as_str();
    let wrapped = |quotes: &[char]| text.starts_with(quotes) && text.ends_with(quotes);
    if value.cut {
        Some("the value is cut at # or ;, which start a comment; to keep it all, put it in \"\"")
    } else if wrapped(&['\'', '‘', '’', '“', '”', '„']) {
        Some("the quotes around the value are part of it; only plain double quotes are removed")
    } else {
        invisible_character_warning(text)
    }
}

/// The warning for an unknown key. It quotes the name only if that resembles a known key, since any
/// other text may be part of a password.
fn unknown_key<S: Section>(section: S, name: &str) -> String {
    let as_in_yaml = name.replace('-', "_");
    let renamed = section.keys().find(|key| is_among(key.yaml, &as_in_yaml));
    let names = section.keys().map(|key: &Declaration| key.name);
    if let Some(home) = S::ALL.iter().find(|other| other.key(name).is_some()) {
        format!("{name} is ignored in [{}]; it belongs in [{}]", section.name(), home.name())
    } else if let Some(meant) = renamed.map(|key| key.name).or_else(|| nearest(name, names)) {
        format!("{name} is unknown and ignored; did you mean {meant}?")
    } else {
        format!("this key is unknown in [{}] and ignored", section.name())
    }
}
