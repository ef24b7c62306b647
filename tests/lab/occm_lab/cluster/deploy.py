"""`lab deploy`: installs the controller as an operator would, from the files that we ship."""

import configparser
import enum
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import LabError, processes
from ..commands import output
from ..layout import POD_CIDRS, PROJECT, Instance
from . import images
from .images import CONTROLLER

MANIFESTS = PROJECT / "manifests"
NAMESPACE = "--namespace=kube-system"
CLUSTER_CIDR = f"--cluster-cidr={','.join(POD_CIDRS)}"


class Method(enum.StrEnum):
    CHART = enum.auto()
    KUSTOMIZATION = enum.auto()


def deploy(lab: Instance, binary: Path, method: Method, settings: Sequence[str]) -> None:
    """Installs or upgrades the controller, and waits until its pods are ready."""
    cloud_conf = _cloud_conf(lab, settings)
    # buildah and ctr are found through the lab's PATH, and keep their files with the lab's.
    os.environ.update(processes.environment(lab), KUBECONFIG=str(lab.state / "kubeconfig"))
    print("building the image ...", file=sys.stderr)
    tag = images.build_controller(lab, binary)
    print(f"installing the {method} ...", file=sys.stderr)
    if _installed(lab) not in (None, method):
        undeploy(lab)
    _record(lab).write_text(method)
    match method:
        case Method.CHART:
            _install_chart(tag, cloud_conf)
        case Method.KUSTOMIZATION:
            _apply_kustomization(lab, tag, cloud_conf)
    output("kubectl", NAMESPACE, "rollout", "status", f"daemonset/{CONTROLLER}", "--timeout=5m")


def undeploy(lab: Instance) -> None:
    os.environ.update(processes.environment(lab), KUBECONFIG=str(lab.state / "kubeconfig"))
    if (method := _installed(lab)) is None:
        return
    # The pods go first, while their role still lets the leader hand back its Lease.
    gone = ("--cascade=foreground", "--ignore-not-found")
    output("kubectl", NAMESPACE, "delete", "daemonset", CONTROLLER, *gone)
    match method:
        case Method.CHART:
            output("helm", NAMESPACE, "uninstall", CONTROLLER, "--ignore-not-found")
        case Method.KUSTOMIZATION:
            output("kubectl", "delete", "--kustomize", MANIFESTS, *gone)
            output("kubectl", NAMESPACE, "delete", "secret", "cloud-config", *gone)
    _record(lab).unlink()


def _record(lab: Instance) -> Path:
    return lab.state / "deployed"


def _installed(lab: Instance) -> Method | None:
    return Method(_record(lab).read_text()) if _record(lab).exists() else None


def _cloud_conf(lab: Instance, settings: Sequence[str]) -> str:
    manifest = lab.manifest()
    sections = configparser.ConfigParser(interpolation=None)
    sections.read(manifest["files"]["cloud.conf"])
    sections["Global"]["auth-url"] = manifest["urls"]["keystone_https"]
    sections["Route"] = {"router-id": manifest["router_id"]}
    for setting in settings:
        name, is_assignment, value = setting.partition("=")
        section, has_section, key = name.rpartition(".")
        if not (is_assignment and has_section):
            raise LabError(f"{setting!r} is not of the form SECTION.KEY=VALUE")
        sections.read_dict({section: {key: value}})
    text = io.StringIO()
    sections.write(text)
    return text.getvalue()


def _install_chart(tag: str, cloud_conf: str) -> None:
    values = {
        "image": {"repository": f"{images.REGISTRY}/{CONTROLLER}", "tag": tag},
        "cloudConfigContents": cloud_conf,
        "controllerExtraArgs": [CLUSTER_CIDR],
    }
    command = ("helm", NAMESPACE, "upgrade", "--install", CONTROLLER, MANIFESTS / "chart")
    output(*command, "--values=-", stdin=json.dumps(values))


def _apply_kustomization(lab: Instance, tag: str, cloud_conf: str) -> None:
    overlay = lab.etc / "kustomization"
    overlay.mkdir(exist_ok=True)
    flag = {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": CLUSTER_CIDR}
    secret = {"name": "cloud-config", "namespace": "kube-system", "files": ["cloud.conf"]}
    kustomization = {
        "resources": [os.path.relpath(MANIFESTS, overlay)],
        "images": [
            {"name": CONTROLLER, "newName": f"{images.REGISTRY}/{CONTROLLER}", "newTag": tag}
        ],
        "patches": [{"target": {"kind": "DaemonSet"}, "patch": json.dumps([flag])}],
        "secretGenerator": [secret],
        "generatorOptions": {"disableNameSuffixHash": True},
    }
    (overlay / "cloud.conf").write_text(cloud_conf)
    (overlay / "kustomization.yaml").write_text(json.dumps(kustomization))
    output("kubectl", "apply", "--kustomize", overlay)
