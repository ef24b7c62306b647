//! Sorts the lines of cloud.conf into sections, and warns of what looks like a mistake.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use super::{
    client::SERVICES,
    gcfg::{self, Item, SyntaxError, Value},
    keys::{Declaration, FOREIGN_KEYS, FOREIGN_SECTIONS, Section},
    report::{Origin, Report},
    spelling::{lookalike, nearest},
    table::{Setting, Table},
    value::Kind,
};

/// A section and its subsection's name.
pub(super) type Header = (Section, Option<String>);

enum Place {
    BeforeAnyHeader,
    Within(Header),
    /// In a section that has already been reported, or is another program's.
    Ignored,
}

pub(super) struct Document<'a> {
    path: Arc<Path>,
    tables: BTreeMap<Header, Table<'a>>,
    report: &'a Report,
}

impl<'a> Document<'a> {
    pub fn parse(text: &str, path: &Path, report: &'a Report) -> Self {
        let mut document = Self { path: path.into(), tables: BTreeMap::new(), report };
        let mut place = Place::BeforeAnyHeader;
        for (line, item) in gcfg::parse(text) {
            let origin = document.line(line);
            match (item, &place) {
                (Ok(Item::Header { name, subsection }), _) => {
                    place = document.open(&name, subsection, origin);
                }
                (Ok(Item::Entry { name, value }), Place::Within(header)) => {
                    document.set(header, &name, value, origin);
                }
                (Ok(Item::Entry { .. }), Place::BeforeAnyHeader) => {
                    report.error(&origin, "expected a header such as [Global] before any key");
                    place = Place::Ignored;
                }
                (Ok(Item::Entry { .. }), Place::Ignored) => {}
                (Err(error), _) => {
                    report.error(&origin, error);
                    if error == SyntaxError::Header {
                        place = Place::Ignored;
                    }
                }
            }
        }
        document
    }

    pub fn has(&self, section: Section) -> bool {
        self.tables.keys().any(|(present, _)| *present == section)
    }

    pub fn has_header(&self, header: &Header) -> bool {
        self.tables.contains_key(header)
    }

    /// A key's value as it is written under `header`.
    pub fn text(&self, header: &Header, key: &Declaration) -> Option<&str> {
        self.tables.get(header)?.text(key)
    }

    pub fn line(&self, number: usize) -> Origin {
        Origin::Line(self.path.clone(), number)
    }

    /// The section without a subsection, which is empty if the file has none.
    pub fn table(&self, section: Section) -> Table<'a> {
        let empty = || Table::new(Origin::File(self.path.clone()), self.report);
        self.tables.get(&(section, None)).cloned().unwrap_or_else(empty)
    }

    pub fn subsections(&self, section: Section) -> impl Iterator<Item = (&str, &Table<'a>)> {
        let tables = self.tables.iter().filter(move |((present, _), _)| *present == section);
        tables.filter_map(|((_, name), table)| Some((name.as_deref()?, table)))
    }

    fn open(&mut self, name: &str, subsection: Option<String>, origin: Origin) -> Place {
        let services = SERVICES.map(|service| service.name);
        let warning = match (Section::named(name), subsection) {
            (None, _) if is_among(&FOREIGN_SECTIONS, name) => return Place::Ignored,
            (None, _) => match nearest(name, Section::ALL.map(Section::name)) {
                Some(meant) => format!("[{name}] is unknown and ignored; did you mean [{meant}]?"),
                None => "this section is unknown and ignored".to_owned(),
            },
            (Some(Section::LoadBalancerClass), None) => {
                "a class without a name is ignored; write [LoadBalancerClass \"name\"]".to_owned()
            }
            (Some(Section::RateLimit), Some(service)) if !services.contains(&service.as_str()) => {
                format!("this section is ignored; the services are {}", services.join(", "))
            }
            (Some(section @ (Section::LoadBalancerClass | Section::RateLimit)), subsection)
            | (Some(section), subsection @ None) => {
                let header = (section, subsection);
                self.tables.entry(header.clone()).or_insert(Table::new(origin, self.report));
                return Place::Within(header);
            }
            (Some(section), Some(_)) => {
                format!("this section is ignored, since [{}] takes no name", section.name())
            }
        };
        self.report.warn(&origin, warning);
        Place::Ignored
    }

    fn set(&mut self, header: &Header, name: &str, value: Option<Value>, origin: Origin) {
        let Some(table) = self.tables.get_mut(header) else { return };
        let Some(key) = header.0.key(name) else {
            if !is_among(&FOREIGN_KEYS, name) {
                self.report.warn(&origin, unknown_key(header.0, name));
            }
            return;
        };
        let text = match (value, key.kind) {
            (Some(value), _) => {
                if let Some(doubt) = doubt(&value) {
                    self.report.warn(&origin, format_args!("{}: {doubt}", key.name));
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

pub(super) fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Why a value may not be what its writer meant.
fn doubt(value: &Value) -> Option<&'static str> {
    let text = value.text.as_str();
    let wrapped = |quotes: &[char]| text.starts_with(quotes) && text.ends_with(quotes);
    if value.cut {
        Some("the value is cut at # or ;, which start a comment; to keep it all, put it in \"\"")
    } else if wrapped(&['\'', '‘', '’', '“', '”', '„']) {
        Some("the quotes around the value are part of it; only plain double quotes are removed")
    } else {
        lookalike(text)
    }
}

/// Repeats the name only if it resembles a key. Any other may be a password that lost its line.
fn unknown_key(section: Section, name: &str) -> String {
    let as_in_yaml = name.replace('-', "_");
    let renamed = section.keys().find(|key| is_among(key.yaml, &as_in_yaml));
    let names = section.keys().map(|key: &Declaration| key.name);
    if let Some(home) = Section::ALL.into_iter().find(|other| other.key(name).is_some()) {
        format!("{name} is ignored in [{}]; it belongs in [{}]", section.name(), home.name())
    } else if let Some(meant) = renamed.map(|key| key.name).or_else(|| nearest(name, names)) {
        format!("{name} is unknown and ignored; did you mean {meant}?")
    } else {
        format!("this key is unknown in [{}] and ignored", section.name())
    }
}
