mod clouds;
mod grammar;
mod logins;
mod near_misses;
mod properties;
mod reference;
mod settings;

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Path, PathBuf},
};

use cloud_config::{files::Host, report::Problems};
use controllers::service::settings::LoadBalancerSettings;
use openstack_client::config::{Domain, Login, Named};
use proptest::test_runner::{Config, RngSeed};
use secrecy::ExposeSecret;

use super::{CloudConfig, LoadBalancers, Loaded, load_from};

/// The same cases on every run.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A working file of four lines, so that whatever is appended starts on line 5.
const VALID: &str = "[Global]\nauth-url=https://keystone.test\nuser-id=u\npassword=p\n";

#[derive(Default)]
struct Machine {
    files: BTreeMap<PathBuf, Vec<u8>>,
    variables: BTreeMap<String, String>,
}

impl Host for Machine {
    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.files.get(path).ok_or(io::ErrorKind::NotFound)?.as_slice()))
    }
}

fn cloud_conf(contents: impl Into<Vec<u8>>) -> Machine {
    Machine::default().file("cloud.conf", contents)
}

fn valid_and(more: &str) -> Machine {
    cloud_conf(format!("{VALID}{more}"))
}

impl Machine {
    fn file(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), contents.into());
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    fn load(&self) -> Result<Loaded, Problems> {
        load_from(self, Path::new("cloud.conf"))
    }

    #[track_caller]
    fn config(&self) -> CloudConfig {
        self.load().unwrap().config
    }

    #[track_caller]
    fn load_balancer(&self) -> LoadBalancerSettings {
        match self.config().load_balancers {
            LoadBalancers::Enabled(settings) => settings,
            other => panic!("load balancers are {other:?}"),
        }
    }

    #[track_caller]
    fn errors(&self) -> Vec<String> {
        self.load().unwrap_err().errors.iter().map(ToString::to_string).collect()
    }

    #[track_caller]
    fn warnings(&self) -> Vec<String> {
        self.load().unwrap().warnings.iter().map(ToString::to_string).collect()
    }

    #[track_caller]
    fn secret(&self) -> String {
        let (Login::Password { password: secret, .. }
        | Login::Token { token: secret, .. }
        | Login::ApplicationCredential { secret, .. }) = self.config().client.login;
        secret.expose_secret().to_owned()
    }
}

fn named(name: &str, domain: &str) -> Named {
    Named::Name { name: name.to_owned(), domain: Domain::Name(domain.to_owned()) }
}
