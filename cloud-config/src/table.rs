//! One section's settings as text, read into their types on demand.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, time::Duration};

use crate::{
    report::{Diagnostics, Origin},
    schema::{Declaration, Key},
    value::{FromText, Kind, List, Parsed},
};

/// Has no `Debug`, since the text may be a secret.
#[derive(Clone)]
pub struct Setting {
    /// What the key is called at its origin.
    pub name: &'static str,
    pub text: String,
    pub origin: Origin,
}

impl Setting {
    pub fn parse<T: FromText>(&self, report: &Diagnostics) -> Option<T> {
        let complain = |cause| report.error(&self.origin, format_args!("{}: {cause}", self.name));
        T::from_text(&self.text).map_err(complain).ok()
    }
}

#[derive(Clone)]
pub struct Table<'a> {
    /// The section's header, or the file if there is none.
    origin: Origin,
    settings: BTreeMap<&'static str, Vec<Setting>>,
    report: &'a Diagnostics,
}

impl<'a> Table<'a> {
    pub fn new(origin: Origin, report: &'a Diagnostics) -> Self {
        Self { origin, settings: BTreeMap::new(), report }
    }

    pub fn push(&mut self, key: &Declaration, setting: Setting) {
        self.settings.entry(key.name).or_default().push(setting);
    }

    pub fn clear(&mut self, key: &Declaration) {
        self.settings.remove(key.name);
    }

    /// Sets a key that is absent or empty.
    pub fn fill(&mut self, key: &Declaration, setting: Setting) {
        if !self.has(key) {
            self.push(key, setting);
        }
    }

    fn last(&self, key: &Declaration) -> Option<&Setting> {
        self.settings.get(key.name)?.last()
    }

    /// The key's value as it is written.
    pub fn text(&self, key: &Declaration) -> Option<&str> {
        self.last(key).map(|setting| setting.text.as_str())
    }

    /// Whether the key has a value other than the empty one, valid or not.
    pub fn has(&self, key: &Declaration) -> bool {
        self.last(key).is_some_and(|setting| !setting.text.is_empty())
    }

    /// Whether the key is written with the empty value.
    pub fn is_emptied<T>(&self, key: &Key<T>) -> bool {
        self.last(&key.0).is_some_and(|setting| setting.text.is_empty())
    }

    /// The key's value, else its default. An invalid value is reported.
    pub fn get<T: FromText>(&self, key: &Key<T>) -> Option<T> {
        match self.last(&key.0) {
            // An empty `internal-lb` is a template gone wrong, and must not pass for false.
            Some(setting) if !setting.text.is_empty() || key.0.kind == Kind::Boolean => {
                setting.parse(self.report)
            }
            _ => key.default(),
        }
    }

    pub fn parsed<T: FromStr<Err: ToString>>(&self, key: &Key<Parsed<T>>) -> Option<T> {
        self.get(key).map(|Parsed(value)| value)
    }

    /// Like [`Self::get`], but `None` where that would give the default.
    pub fn explicit<T: FromText>(&self, key: &Key<T>) -> Option<T> {
        self.has(&key.0).then(|| self.get(key)).flatten()
    }

    /// For keys that have a default. After an error the result is a placeholder.
    pub fn value<T: FromText + Default>(&self, key: &Key<T>) -> T {
        self.get(key).unwrap_or_default()
    }

    /// A duration for which zero means never.
    pub fn period(&self, key: &Key<Duration>) -> Option<Duration> {
        self.get(key).filter(|period| !period.is_zero())
    }

    pub fn list(&self, key: &Key<List>) -> Vec<String> {
        let settings = self.settings.get(key.0.name).into_iter().flatten();
        settings.map(|setting| setting.text.clone()).filter(|text| !text.is_empty()).collect()
    }

    pub fn origin<T>(&self, key: &Key<T>) -> &Origin {
        self.last(&key.0).map_or(&self.origin, |setting| &setting.origin)
    }

    fn name<T>(&self, key: &Key<T>) -> &'static str {
        self.last(&key.0).map_or(key.0.name, |setting| setting.name)
    }

    pub fn error<T>(&self, key: &Key<T>, cause: impl Display) {
        self.report.error(self.origin(key), format_args!("{}: {cause}", self.name(key)));
    }

    pub fn warn<T>(&self, key: &Key<T>, cause: impl Display) {
        self.report.warn(self.origin(key), format_args!("{}: {cause}", self.name(key)));
    }

    /// Reports a problem of the section as a whole.
    pub fn refuse(&self, cause: impl Display) {
        self.report.error(&self.origin, cause);
    }
}

impl<T: FromText> Key<T> {
    pub fn default(&self) -> Option<T> {
        T::from_text(self.0.default?).ok()
    }
}
