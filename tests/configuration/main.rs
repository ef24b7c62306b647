//! cloud.conf, logging in and `check`, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod catalog;
mod check;
mod files;
mod logins;
mod proxy;
mod start_up;
mod support;
mod tls;
mod tokens;
