//! The lab's kubectl and helm.

use std::io::Write;
use std::process::{Command, Stdio};

use harness::{Cluster, Lab, Output, Value, json, merged};

use crate::{CHART, MANIFESTS};

/// Rendered objects.
pub struct Objects(pub Vec<Value>);

impl Objects {
    fn parse(yaml: &str) -> Self {
        Self(serde_saphyr::from_multiple(yaml).unwrap())
    }

    pub fn only(&self, kind: &str) -> &Value {
        let found: Vec<_> = self.0.iter().filter(|object| object["kind"] == kind).collect();
        assert_eq!(found.len(), 1, "objects of kind {kind}");
        found[0]
    }

    pub fn pod(&self) -> &Value {
        &self.only("DaemonSet")["spec"]["template"]["spec"]
    }

    pub fn container(&self) -> &Value {
        &self.pod()["containers"][0]
    }
}

fn run(program: &str, cluster: Option<&Cluster>, arguments: &[&str], input: &str) -> Output {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(Lab::get().program(program));
    command.args(arguments).env_clear().env("HOME", home.path());
    command.envs(cluster.map(|cluster| ("KUBECONFIG", cluster.admin_kubeconfig())));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert_eq!(output.code, 0, "{output}");
    output.stdout
}

pub fn kubectl(cluster: &Cluster, arguments: &[&str], input: &str) -> String {
    stdout(run("kubectl", Some(cluster), arguments, input))
}

pub fn kustomize() -> Objects {
    Objects::parse(&stdout(run("kubectl", None, &["kustomize", MANIFESTS], "")))
}

fn helm(cluster: Option<&Cluster>, action: &[&str], values: Value) -> Output {
    let required = json!({
        "image": {"repository": "image"},
        "cloudConfig": {"global": {"password": "password"}},
    });
    let values = merged(required, values).to_string();
    let arguments = [action, &["release", CHART, "--namespace=kube-system", "--values=-"]].concat();
    run("helm", cluster, &arguments, &values)
}

pub fn helm_install(cluster: &Cluster, values: Value) {
    stdout(helm(Some(cluster), &["upgrade", "--install"], values));
}

/// Why the chart refuses to upgrade the cluster's release to these values.
pub fn upgrade_refusal(cluster: &Cluster, values: Value) -> String {
    let output = helm(Some(cluster), &["upgrade"], values);
    assert_ne!(output.code, 0, "{output}");
    output.stderr
}

pub fn render(values: Value) -> Objects {
    Objects::parse(&stdout(helm(None, &["template"], values)))
}

/// Why the chart refuses these values.
pub fn refusal(values: Value) -> String {
    let output = helm(None, &["template"], values);
    assert_ne!(output.code, 0, "{output}");
    output.stderr
}
