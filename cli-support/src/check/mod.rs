//! The parts of a `check` command that are the same in every program.

mod apis;
mod credential;
mod file;
mod login;
mod quota;
mod report;
mod result;

pub use self::{
    apis::{endpoint, version},
    credential::credential,
    file::{unusable_file, usable_file},
    login::{login, unusable_tls},
    quota::quota,
    report::{CheckFlags, Report},
    result::{Check, CheckResult, Status, check, some_of},
};
