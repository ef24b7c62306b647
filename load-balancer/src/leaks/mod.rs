//! What Services have left behind in the cloud, for `cleanup` and the gauge of leaks.
//!
//! ```text
//!  survey   the cloud, then the Services ─▶ Project + Users
//!  find     Project + Users              ─▶ leaks, each with its evidence and next step (pure)
//!  sweep    takes those steps, and surveys again until none is left
//! ```

mod find;
mod leak;
mod project;
mod survey;
mod sweep;
mod users;

pub use self::{
    find::{Finder, find},
    leak::{Kind, Leak, Next, Step, Verdict},
    project::{Project, Scope},
    survey::{Cluster, Survey, SurveyError, Surveyor},
    sweep::sweep,
    users::Users,
};
