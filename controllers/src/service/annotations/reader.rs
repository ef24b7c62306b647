//! Looks annotations up, for the Service or for one of its ports, and collects what is wrong.

use std::collections::{BTreeMap, BTreeSet};

use kube_support::Meta;
use load_balancer::{
    finding::{Finding, Reason},
    spec::{Setting, Unreadable},
};

use super::{
    near_miss::{NearMiss, guards_only_one_port},
    table::{
        ANNOTATIONS, Annotation, AnnotationInfo, KEEP_FLOATING_IP, PREFIX, TLS_CERTIFICATE,
        TLS_SECRET, split,
    },
    values::Value,
};
use crate::cluster::{Service, ServicePort};

/// Enough to recognize a value by, in a message.
const MAX_QUOTED_BYTES: usize = 80;
/// The most findings of one reason that are reported, since each becomes an event.
const MAX_REPORTED: usize = 50;
const MAX_UNKNOWN_REPORTED: usize = 5;

pub struct Reader<'a> {
    meta: &'a Meta,
    /// The annotations for one port, by the key without its suffix and the port that it names.
    suffixed: BTreeMap<(&'static str, Suffix<'a>), PortAnnotation<'a>>,
    /// What the near misses were meant to be. None stands for the whole Service.
    near_misses: BTreeSet<(&'static str, Option<Suffix<'a>>)>,
    findings: Vec<Finding>,
}

/// A port's name has a letter, so it can't be taken for a number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suffix<'a> {
    Number(u16),
    Name(&'a str),
}

impl<'a> Suffix<'a> {
    fn new(text: &'a str) -> Self {
        text.parse().map_or(Self::Name(text), Self::Number)
    }

    /// Those that name the port, the closest first.
    fn of(port: &'a ServicePort) -> [Self; 2] {
        [Self::Name(&port.name), Self::Number(port.port)]
    }

    fn specificity(self) -> Specificity {
        match self {
            Self::Number(_) => Specificity::PortNumber,
            Self::Name(_) => Specificity::PortName,
        }
    }
}

/// How closely an annotation names a port. The closest one counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Specificity {
    Service,
    PortNumber,
    PortName,
}

/// The annotation that counts for a port.
#[derive(Clone, Copy)]
pub struct PortAnnotation<'a> {
    pub specificity: Specificity,
    pub key: &'a str,
    pub text: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(service: &'a Service) -> Self {
        let (suffixed, near_misses, findings) = Default::default();
        let mut reader = Self { meta: &service.meta, suffixed, near_misses, findings };
        let ports: BTreeSet<_> = service.spec.ports.iter().flat_map(Suffix::of).collect();
        let mut warnings = Vec::new();
        for (key, text) in &service.meta.annotations {
            if let Some(near_miss) = NearMiss::of(service, key, text) {
                if reader.near_misses.len() < MAX_UNKNOWN_REPORTED {
                    reader.report(misspelt_annotation(&near_miss));
                }
                reader.near_misses.insert((near_miss.meant, near_miss.port.map(Suffix::new)));
                continue;
            }
            match split(key) {
                Some((_, None)) => {}
                Some((known, Some(port))) if known.is_per_port() => {
                    let suffix = Suffix::new(port);
                    if ports.contains(&suffix) {
                        let found = PortAnnotation { specificity: suffix.specificity(), key, text };
                        reader.suffixed.entry((known.key, suffix)).or_insert(found);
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
                Some((known, Some(_))) => {
                    // Whoever wrote it may believe that a port is private.
                    if guards_only_one_port(service, known, text) {
                        reader.near_misses.insert((known.key, None));
                    }
                    if reader.findings.len() < MAX_UNKNOWN_REPORTED {
                        reader.refuse(format!(
                            "annotation {key} can't be set for one port; use {} for the whole Service",
                            known.key
                        ));
                    }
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
            _ if self.near_misses.contains(&(annotation.key, None)) => Err(Unreadable),
            Some(text) => self.parse(&format!("annotation {}", annotation.key), text),
            None if self.is_misspelt(annotation) => Err(Unreadable),
            None => Ok(fallback),
        }
    }

    /// The same, for an annotation that can differ by port.
    pub fn read_on<T: Value>(
        &mut self,
        port: &'a ServicePort,
        annotation: &Annotation<T>,
        fallback: T,
    ) -> Setting<T> {
        match self.find(port, annotation) {
            _ if self.is_misspelt_on(port, annotation) => Err(Unreadable),
            Some(PortAnnotation { key, text, .. }) => {
                self.parse(&format!("annotation {key}"), text)
            }
            None => Ok(fallback),
        }
    }

    pub fn is_misspelt<T>(&self, annotation: &Annotation<T>) -> bool {
        self.near_misses.iter().any(|(meant, _)| *meant == annotation.key)
    }

    /// Whether a near miss names the port more closely than any annotation that is spelt right.
    pub fn is_misspelt_on<T>(&self, port: &'a ServicePort, annotation: &Annotation<T>) -> bool {
        let suffixes = Suffix::of(port).map(Some).into_iter().chain([None]);
        let mut misspelt = suffixes.filter(|it| self.near_misses.contains(&(annotation.key, *it)));
        let closest =
            misspelt.next().map(|it| it.map_or(Specificity::Service, Suffix::specificity));
        closest > self.find(port, annotation).map(|found| found.specificity)
    }

    pub fn find<T>(
        &self,
        port: &'a ServicePort,
        annotation: &Annotation<T>,
    ) -> Option<PortAnnotation<'a>> {
        let general =
            |text| PortAnnotation { specificity: Specificity::Service, key: annotation.key, text };
        self.find_suffixed(port, annotation.key).or_else(|| self.text(annotation).map(general))
    }

    pub fn find_suffixed(
        &self,
        port: &'a ServicePort,
        key: &'static str,
    ) -> Option<PortAnnotation<'a>> {
        Suffix::of(port).into_iter().find_map(|it| self.suffixed.get(&(key, it))).copied()
    }

    /// The annotations that are one of `keys` with a port's suffix, in the order of their keys.
    pub fn suffixed(&self, keys: &[&str]) -> Vec<PortAnnotation<'a>> {
        let found = self.suffixed.iter().filter(|((key, _), _)| keys.contains(key));
        let mut found: Vec<_> = found.map(|(_, it)| *it).collect();
        found.sort_by_key(|it| it.key);
        found
    }

    /// Reads text from anywhere in the Service. `subject` says where.
    pub fn parse<T: Value>(&mut self, subject: &str, text: &str) -> Setting<T> {
        T::parse(text.trim()).ok_or_else(|| {
            let reason = T::IF_INVALID;
            let (text, takes) = (quoted(text), T::takes());
            self.report(reason.because(format!("{subject} is {text}; it takes {takes}")));
            Unreadable
        })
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
        let alike = || self.findings.iter().filter(|it| it.reason == finding.reason);
        if alike().count() < MAX_REPORTED && alike().all(|it| *it != finding) {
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
    let similarity = |known: &AnnotationInfo| {
        strsim::sorensen_dice(&name(key), &name(known.key))
            + strsim::normalized_damerau_levenshtein(&name(key), &name(known.key))
    };
    let nearest = ANNOTATIONS.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let nearest = nearest.map(|known| known.key).unwrap_or_default();
    Reason::UnknownAnnotation
        .because(format!("annotation {key} is unknown and has no effect; the nearest is {nearest}"))
}
