//! What was found in cloud.conf.

use std::path::PathBuf;

use cloud_config::report::{Problems, Warning};

use super::result::{CheckResult, check, some_of};

const NAME: &str = "cloud.conf";

pub fn unusable_file(problems: &Problems) -> Vec<CheckResult> {
    let remedy = "correct the file; docs/cloud-conf.md has the syntax and every key";
    let errors = problems.errors.iter().map(|error| check(NAME).fail(error, remedy));
    errors.chain(problems.warnings.iter().map(|warning| check(NAME).note(warning))).collect()
}

pub fn usable_file(sources: &[PathBuf], warnings: &[Warning]) -> Vec<CheckResult> {
    let sources = some_of(sources.iter().map(|path| path.display()));
    let warnings = warnings.iter().map(|warning| {
        if warning.is_near_miss() {
            check(NAME)
                .fail(warning, "correct or remove the line; it was meant to prevent something")
        } else {
            check(NAME).note(warning)
        }
    });
    [check(NAME).ok(format_args!("read {sources}"))].into_iter().chain(warnings).collect()
}
