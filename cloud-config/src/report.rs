//! Problems and warnings, each with the place where it arose.

use std::{cell::RefCell, fmt, path::Path, sync::Arc};

use derive_more::Display;

/// More than this means that the file is no configuration at all.
const MAX_LISTED: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Origin {
    #[display("{}", _0.display())]
    File(Arc<Path>),
    #[display("{}:{_1}", _0.display())]
    Line(Arc<Path>, usize),
    #[display("${_0}")]
    Variable(&'static str),
}

impl Origin {
    fn position(&self) -> (Option<Arc<Path>>, usize) {
        match self {
            Self::File(path) => (Some(path.clone()), usize::MAX),
            Self::Line(path, line) => (Some(path.clone()), *line),
            Self::Variable(_) => (None, 0),
        }
    }
}

/// One line for the operator: the file, the line and the cause.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{origin}: {message}")]
pub struct Diagnostic {
    origin: Origin,
    message: String,
    is_near_miss: bool,
}

impl Diagnostic {
    /// Whether this is about a line that was meant to limit exposure or deletion, and doesn't.
    pub fn is_near_miss(&self) -> bool {
        self.is_near_miss
    }

    /// The cause alone, which stays the same when its line moves.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Something that is probably a mistake, but doesn't stop the controller.
pub type Warning = Diagnostic;

/// Everything that is wrong with a configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problems {
    pub errors: Vec<Diagnostic>,
    /// Kept, because a misspelt key often explains a missing one.
    pub warnings: Vec<Warning>,
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the cloud configuration can't be used:")?;
        self.errors.iter().try_for_each(|error| write!(f, "\n  error: {error}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\n  warning: {warning}"))
    }
}

impl std::error::Error for Problems {}

#[derive(Default)]
pub struct Diagnostics {
    errors: RefCell<Vec<Diagnostic>>,
    warnings: RefCell<Vec<Diagnostic>>,
    /// Apart from the warnings, so that a long list of those can't crowd one out.
    near_misses: RefCell<Vec<Diagnostic>>,
}

impl Diagnostics {
    pub fn error(&self, origin: &Origin, message: impl fmt::Display) {
        record(&mut self.errors.borrow_mut(), origin, message);
    }

    pub fn warn(&self, origin: &Origin, message: impl fmt::Display) {
        record(&mut self.warnings.borrow_mut(), origin, message);
    }

    /// A warning that takes the place of any other about the same line.
    pub fn near_miss(&self, origin: &Origin, message: impl fmt::Display) {
        self.warnings.borrow_mut().retain(|warning| warning.origin != *origin);
        record(&mut self.near_misses.borrow_mut(), origin, message);
    }

    pub fn error_count(&self) -> usize {
        self.errors.borrow().len()
    }

    /// Gives `value` back only if nothing was wrong.
    pub fn finish<T>(&self, value: Option<T>) -> Result<(T, Vec<Warning>), Problems> {
        let near_misses = self.near_misses.take().into_iter();
        let near_misses = near_misses.map(|it| Diagnostic { is_near_miss: true, ..it });
        self.warnings.borrow_mut().extend(near_misses);
        let [errors, warnings] = [&self.errors, &self.warnings].map(|list| {
            let mut list = list.take();
            list.sort_by_cached_key(|diagnostic| diagnostic.origin.position());
            list
        });
        match value {
            Some(value) if errors.is_empty() => Ok((value, warnings)),
            _ => Err(Problems { errors, warnings }),
        }
    }
}

fn record(list: &mut Vec<Diagnostic>, origin: &Origin, message: impl fmt::Display) {
    let message = match list.len() {
        ..MAX_LISTED => message.to_string(),
        MAX_LISTED => format!("there are more than {MAX_LISTED} of these; the rest are left out"),
        _ => return,
    };
    let diagnostic = Diagnostic { origin: origin.clone(), message, is_near_miss: false };
    if !list.contains(&diagnostic) {
        list.push(diagnostic);
    }
}
