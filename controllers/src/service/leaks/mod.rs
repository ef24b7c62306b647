//! What Services have left behind in the cloud: `cleanup`, and the gauge of leaks.
//!
//! ```text
//!  survey   the cloud, then the Services ─▶ Stock + Users
//!  find     Stock + Users                ─▶ Leaks, each with its evidence and next step (pure)
//!  sweep    takes those steps, and surveys again until none is left
//!  audit    surveys now and then, and only counts
//! ```

mod audit;
mod find;
mod labels;
mod leak;
mod stock;
mod survey;
mod sweep;
mod users;

pub(crate) use self::audit::audit;
pub use self::{
    leak::{Kind, Leak, Verdict},
    stock::Scope,
    survey::{Findings, SurveyError, Surveyor},
    sweep::sweep,
};
