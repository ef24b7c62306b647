//! Finds the lines of cloud.conf that were meant as a safeguard, and are not read as one.
//!
//! A near miss is a misspelt name, a key in the wrong section, or a header that is commented out.
//! It counts only while the right name is absent, and only if it would have prevented something.

use std::{collections::BTreeMap, fmt::Display};

use cloud_config::{
    document::{Document, is_among},
    gcfg::{self, Item},
    report::Diagnostics,
    schema::{Declaration, Section as _},
    spelling::nearest_within_two_edits,
    value::FromText,
};
use controllers::service::settings::{BlockedServices, Misspelling};

use super::{
    keys::{self, Section},
    safeguards::Safeguard,
};

type Header = cloud_config::document::Header<Section>;

const LOAD_BALANCER: Header = (Section::LoadBalancer, None);

#[derive(Default)]
pub(super) struct NearMisses {
    /// The header `[LoadBalancer]` is misspelt or commented out.
    pub of_load_balancer_header: bool,
    /// The first near miss of each name that blocks Services.
    misspellings: BTreeMap<&'static str, Misspelling>,
    /// The value that each safeguard was meant to have.
    values: BTreeMap<&'static str, String>,
}

impl NearMisses {
    pub fn find(text: &str, document: &Document<Section>, report: &Diagnostics) -> Self {
        let enabled = document.text(&LOAD_BALANCER, &keys::ENABLED.0);
        let mut search = NearMissScan {
            document,
            report,
            serves_load_balancers: enabled.map(bool::from_text) != Some(Ok(false)),
            section: MeantSection::Unknown,
            found: Self::default(),
        };
        let mut comments = gcfg::commented_out(text).peekable();
        for (line, item) in gcfg::parse(text) {
            let comment = std::iter::from_fn(|| comments.next_if(|(at, _)| *at < line)).last();
            match item {
                Ok(Item::Header { name, subsection }) => search.header(&name, subsection, line),
                Ok(Item::Entry { name, value }) => {
                    if let Some((at, Item::Header { name: header, subsection })) = comment {
                        search.commented_header(&header, subsection, at, &name);
                    }
                    search.entry(&name, value.map(|value| value.text), line);
                }
                Err(_) => {}
            }
        }
        search.found
    }

    /// The value on the line that was meant as `key`.
    pub fn value(&self, key: &Declaration) -> Option<&str> {
        self.values.get(key.name).map(String::as_str)
    }

    pub fn misspellings(&self) -> Vec<Misspelling> {
        self.misspellings.values().cloned().collect()
    }
}

/// What the keys that follow a header were meant to be part of.
enum MeantSection {
    Within(Header),
    LostLoadBalancer,
    /// A class whose keys are ignored. A Service that names it is refused.
    IgnoredClass,
    /// A class whose keys are read as part of the section before it.
    CommentedClass,
    Foreign,
    Unknown,
}

struct NearMissScan<'a> {
    document: &'a Document<'a, Section>,
    report: &'a Diagnostics,
    serves_load_balancers: bool,
    section: MeantSection,
    found: NearMisses,
}

impl NearMissScan<'_> {
    fn header(&mut self, name: &str, subsection: Option<String>, line: usize) {
        let names = [Section::LoadBalancer, Section::LoadBalancerClass].map(Section::name);
        let meant = nearest_within_two_edits(name, names);
        let is_class = subsection.is_some() || meant == Some(Section::LoadBalancerClass.name());
        let header = Section::named(name).map(|section| (section, subsection.clone()));
        self.section = if let Some(header) = header.filter(|it| self.document.has_header(it)) {
            MeantSection::Within(header)
        } else if meant == Some(Section::LoadBalancer.name())
            && !self.document.has_header(&LOAD_BALANCER)
        {
            let cause = match subsection {
                Some(_) => "this section is ignored, since [LoadBalancer] takes no name".to_owned(),
                None => format!("[{name}] is unknown and ignored; did you mean [LoadBalancer]?"),
            };
            self.lose_load_balancer_header(line, cause);
            MeantSection::LostLoadBalancer
        } else if meant.is_some() && is_class {
            if self.serves_load_balancers
                && !self.document.has_header(&(Section::LoadBalancerClass, subsection))
            {
                let cause = "this section is ignored; did you mean [LoadBalancerClass \"name\"]?";
                self.report.near_miss(&self.document.line(line), cause);
            }
            MeantSection::IgnoredClass
        } else if is_among(Section::FOREIGN, name) {
            MeantSection::Foreign
        } else {
            MeantSection::Unknown
        };
    }

    /// A header counts only if the key right after it is one of its own. A section that is
    /// commented out with all its keys is meant to be off.
    fn commented_header(&mut self, name: &str, subsection: Option<String>, line: usize, key: &str) {
        let section = Section::named(name).filter(|section| section.key(key).is_some());
        match section.map(|section| (section, subsection)) {
            Some(header) if self.document.has_header(&header) => {}
            Some((Section::LoadBalancer, None)) => {
                let cause = "[LoadBalancer] is commented out, but the keys under it are not";
                self.lose_load_balancer_header(line, cause);
                self.section = MeantSection::LostLoadBalancer;
            }
            Some((Section::LoadBalancerClass, Some(_))) => {
                self.section = MeantSection::CommentedClass
            }
            _ => {}
        }
    }

    fn lose_load_balancer_header(&mut self, line: usize, cause: impl Display) {
        self.found.of_load_balancer_header = true;
        self.record(Section::LoadBalancer.name(), Some(BlockedServices::AllServices), line, cause);
    }

    fn entry(&mut self, name: &str, value: Option<String>, line: usize) {
        let Some(safeguard) = Safeguard::resembling(name) else { return };
        let Safeguard { key, section, blocks, .. } = safeguard;
        if !safeguard.restricts(value.as_deref())
            || (*section == Section::LoadBalancer && !self.serves_load_balancers)
            || (key.name == keys::ENABLED.0.name && !self.may_mean_load_balancers())
        {
            return;
        }
        let fits_a_class = Section::LoadBalancerClass.key(key.name).is_some();
        let home = match &self.section {
            MeantSection::IgnoredClass if fits_a_class => return,
            MeantSection::CommentedClass if fits_a_class => {
                let cause = format_args!("{name} is under a class whose header is commented out");
                return self.record(key.name, *blocks, line, cause);
            }
            MeantSection::Within(class @ (Section::LoadBalancerClass, _)) if fits_a_class => {
                class.clone()
            }
            _ => (*section, None),
        };
        if self.document.text(&home, key).is_some() {
            return;
        }
        self.found.values.insert(key.name, value.unwrap_or_default());
        let (meant, section) = (key.name, home.0.name());
        let cause = match &self.section {
            // The header's own near miss covers its keys.
            MeantSection::LostLoadBalancer if home == LOAD_BALANCER => return,
            MeantSection::Within(header) if *header == home => {
                format!("{name} is unknown and ignored; did you mean {meant}?")
            }
            _ if name.eq_ignore_ascii_case(meant) => {
                format!("{name} is ignored here; it belongs in [{section}]")
            }
            _ => format!("{name} is unknown and ignored; did you mean {meant} in [{section}]?"),
        };
        self.record(meant, *blocks, line, cause);
    }

    /// `enabled` is so common a word that in most places it speaks of its own section.
    fn may_mean_load_balancers(&self) -> bool {
        match self.section {
            MeantSection::Within((Section::LoadBalancer | Section::Global, _))
            | MeantSection::LostLoadBalancer => true,
            MeantSection::Within(_) | MeantSection::Foreign => {
                !self.document.has_header(&LOAD_BALANCER)
            }
            MeantSection::IgnoredClass | MeantSection::CommentedClass | MeantSection::Unknown => {
                false
            }
        }
    }

    fn record(
        &mut self,
        meant: &'static str,
        blocks: Option<BlockedServices>,
        line: usize,
        cause: impl Display,
    ) {
        let origin = self.document.line(line);
        self.report.near_miss(&origin, &cause);
        if let Some(blocks) = blocks {
            let message = format!("{origin}: {cause}");
            self.found.misspellings.entry(meant).or_insert(Misspelling { message, blocks });
        }
    }
}
