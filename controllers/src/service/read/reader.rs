//! Looks annotations up, for the Service or for one of its ports, and collects what is wrong.

use super::near_miss::NearMiss;
use crate::{
    cluster::{Meta, Service, ServicePort},
    service::{
        annotations::{
            Annotation, KEEP_FLOATING_IP, METHOD, PREFIX, REFERENCE, Reference, Setting,
            TLS_CERTIFICATE, TLS_SECRET, Unreadable, split,
        },
        finding::{Finding, Reason},
        values::Value,
    },
};

/// Enough to recognize a value by, in a message.
const MAX_QUOTED_BYTES: usize = 80;
const MAX_UNKNOWN_REPORTED: usize = 5;

pub struct Reader<'a> {
    meta: &'a Meta,
    /// In the order of their keys.
    suffixed: Vec<Suffixed<'a>>,
    near_misses: Vec<NearMiss<'a>>,
    findings: Vec<Finding>,
}

/// An annotation for one port.
pub struct Suffixed<'a> {
    pub key: &'a str,
    pub base: &'static str,
    port: &'a str,
    pub text: &'a str,
}

impl Suffixed<'_> {
    fn is_for(&self, port: &ServicePort) -> bool {
        self.port == port.name || self.has_number_of(port)
    }

    fn has_number_of(&self, port: &ServicePort) -> bool {
        self.port.parse() == Ok(port.port)
    }
}

/// How closely an annotation names a port. The closest one counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Service,
    PortNumber,
    PortName,
}

/// The annotation that counts for a port.
pub struct Found<'a> {
    pub scope: Scope,
    pub key: &'a str,
    pub text: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(service: &'a Service) -> Self {
        let mut reader = Self {
            meta: &service.meta,
            suffixed: Vec::new(),
            near_misses: Vec::new(),
            findings: Vec::new(),
        };
        let mut warnings = Vec::new();
        for (key, text) in &service.meta.annotations {
            if let Some(near_miss) = NearMiss::of(service, key, text) {
                if reader.near_misses.len() < MAX_UNKNOWN_REPORTED {
                    reader.report(misspelt_annotation(&near_miss));
                }
                reader.near_misses.push(near_miss);
                continue;
            }
            match split(key) {
                Some((_, None)) => {}
                Some((known, Some(port))) if known.is_per_port() => {
                    let it = Suffixed { key, base: known.key, port, text };
                    if service.spec.ports.iter().any(|each| it.is_for(each)) {
                        reader.suffixed.push(it);
                        continue;
                    }
                    let message = format!(
                        "annotation {key} has no effect: the Service has no port with the number or name {port}"
                    );
                    let is_tls = [TLS_SECRET.key, TLS_CERTIFICATE.key].contains(&known.key);
                    // After a typo or a port's renaming, that port would be served in the clear.
                    if is_tls
                        && !text.trim().is_empty()
                        && reader.findings.len() < MAX_UNKNOWN_REPORTED
                    {
                        reader.refuse(message);
                    } else if warnings.len() < MAX_UNKNOWN_REPORTED {
                        warnings.push(Reason::UnknownAnnotation.because(message));
                    }
                }
                // Whoever wrote it may believe that a port is private.
                Some((known, Some(_))) if reader.findings.len() < MAX_UNKNOWN_REPORTED => {
                    reader.refuse(format!(
                        "annotation {key} can't be set for one port; use {} for the whole Service",
                        known.key
                    ));
                }
                None if key.starts_with(PREFIX) && warnings.len() < MAX_UNKNOWN_REPORTED => {
                    warnings.push(unknown_annotation(key));
                }
                _ => {}
            }
        }
        reader.findings.append(&mut warnings);
        reader
    }

    /// `fallback` if the annotation isn't there.
    pub fn read<T: Value>(&mut self, annotation: &Annotation<T>, fallback: T) -> Setting<T> {
        match self.text(annotation) {
            Some(text) => self.parse(&format!("annotation {}", annotation.key), text),
            None if self.is_misspelt(annotation) => Err(Unreadable),
            None => Ok(fallback),
        }
    }

    /// The same, for an annotation that can differ by port.
    pub fn read_on<T: Value>(
        &mut self,
        port: &ServicePort,
        annotation: &Annotation<T>,
        fallback: T,
    ) -> Setting<T> {
        match self.find(port, annotation) {
            _ if self.is_misspelt_on(port, annotation) => Err(Unreadable),
            Some(Found { key, text, .. }) => self.parse(&format!("annotation {key}"), text),
            None => Ok(fallback),
        }
    }

    pub fn is_misspelt<T>(&self, annotation: &Annotation<T>) -> bool {
        self.near_misses.iter().any(|it| it.meant == annotation.key)
    }

    /// Whether a near miss names the port more closely than any annotation that is spelt right.
    pub fn is_misspelt_on<T>(&self, port: &ServicePort, annotation: &Annotation<T>) -> bool {
        let scope = |near_miss: &NearMiss| match near_miss.port {
            None => Some(Scope::Service),
            Some(suffix) if suffix == port.name => Some(Scope::PortName),
            Some(suffix) => (suffix.parse() == Ok(port.port)).then_some(Scope::PortNumber),
        };
        let near_misses = self.near_misses.iter().filter(|it| it.meant == annotation.key);
        let closest = near_misses.filter_map(scope).max();
        closest.is_some() && closest > self.find(port, annotation).map(|found| found.scope)
    }

    pub fn find<T>(&self, port: &ServicePort, annotation: &Annotation<T>) -> Option<Found<'a>> {
        let suffixed = |scope, fits: &dyn Fn(&Suffixed) -> bool| {
            let it = self.suffixed.iter().find(|it| it.base == annotation.key && fits(it))?;
            Some(Found { scope, key: it.key, text: it.text })
        };
        let general = |text| Found { scope: Scope::Service, key: annotation.key, text };
        suffixed(Scope::PortName, &|it| it.port == port.name)
            .or_else(|| suffixed(Scope::PortNumber, &|it| it.has_number_of(port)))
            .or_else(|| self.text(annotation).map(general))
    }

    pub fn suffixed_on(&self, port: &ServicePort) -> impl Iterator<Item = &Suffixed<'a>> {
        self.suffixed.iter().filter(|it| it.is_for(port))
    }

    pub fn suffixed(&self) -> &[Suffixed<'a>] {
        &self.suffixed
    }

    /// Reads text from anywhere in the Service. `subject` says where.
    pub fn parse<T: Value>(&mut self, subject: &str, text: &str) -> Setting<T> {
        T::parse(text.trim()).ok_or_else(|| {
            let reason = if subject.contains(METHOD.key) {
                Reason::InvalidMethod
            } else {
                Reason::InvalidConfiguration
            };
            let (text, takes) = (quoted(text), T::takes());
            self.report(reason.because(format!("{subject} is {text}; it takes {takes}")));
            Unreadable
        })
    }

    /// The value, if it is there and valid. Reports nothing.
    pub fn peek<T: Value>(&self, annotation: &Annotation<T>) -> Option<T> {
        T::parse(self.text(annotation)?.trim())
    }

    pub fn text<T>(&self, annotation: &Annotation<T>) -> Option<&'a str> {
        self.meta.annotation(annotation.key)
    }

    /// Reports values that can be read but not used.
    pub fn refuse(&mut self, message: impl Into<String>) -> Unreadable {
        self.report(Reason::InvalidConfiguration.because(message));
        Unreadable
    }

    pub fn report(&mut self, finding: Finding) {
        // What is wrong for one port is often wrong for all.
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }
}

pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

fn misspelt_annotation(near_miss: &NearMiss) -> Finding {
    let (reason, effect) = if near_miss.meant == KEEP_FLOATING_IP.key {
        (Reason::MisspeltAnnotation, "the floating IP is kept")
    } else {
        (Reason::InvalidConfiguration, "nothing new is opened")
    };
    reason.because(format!(
        "annotation {} looks like a misspelling of {}, so {effect}; correct or remove it",
        near_miss.key,
        near_miss.right_key()
    ))
}

fn unknown_annotation(key: &str) -> Finding {
    let name = |key: &'_ str| key.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let similarity = |known: &Reference| {
        strsim::sorensen_dice(&name(key), &name(known.key))
            + strsim::normalized_damerau_levenshtein(&name(key), &name(known.key))
    };
    let nearest = REFERENCE.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let nearest = nearest.map(|known| known.key).unwrap_or_default();
    Reason::UnknownAnnotation
        .because(format!("annotation {key} is unknown and has no effect; the nearest is {nearest}"))
}
