//! What Services have left behind in the cloud, for `cleanup` and the gauge of leaks.
//!
//! ```text
//!  survey   the cloud, then the Services ─▶ Project + ResourcesInUse
//!  find     Project + ResourcesInUse     ─▶ leaks, each with its evidence and next step (pure)
//!  sweep    takes those steps, and surveys again until none is left
//! ```

mod find;
mod in_use;
mod leak;
mod project;
mod survey;
mod sweep;

pub use self::{
    find::{Finder, find},
    in_use::ResourcesInUse,
    leak::{Leak, LeakKind, Next, SweepStep, Verdict},
    project::{CleanupScope, Project},
    survey::{Cluster, Survey, SurveyError, Surveyor},
    sweep::sweep,
};
