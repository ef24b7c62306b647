"""Further Kubernetes clusters, so that tests of a cluster-wide controller can run side by side.

Each is one more kube-apiserver with its own prefix in the lab's etcd. It shares the main
cluster's certificates and administrator, and has no kube-controller-manager.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from . import LabError, config, kubernetes, processes
from .layout import LISTENERS, Instance


@dataclass(frozen=True)
class Cluster:
    lab: Instance
    index: int

    @property
    def process(self) -> str:
        return f"cluster-{self.index}"

    @property
    def directory(self) -> Path:
        return self.lab.state / "clusters" / str(self.index)

    @property
    def port(self) -> int:
        return self.lab.base_port + len(LISTENERS) + self.index

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"


def start(lab: Instance, index: int) -> Path:
    """Starts the cluster unless it runs, and returns its kubeconfig. Its objects outlive `stop`."""
    cluster = Cluster(_as_started(lab), index)
    if not any(each.alive for each in processes.named(lab, cluster.process)):
        _launch(cluster)
    api = kubernetes.client(lab, cluster.url)
    processes.wait_until(lab, cluster.process, lambda: api.answers("/readyz"))
    return cluster.directory / "kubeconfig"


def stop(lab: Instance, index: int) -> None:
    """Kills the API server, as a crash would."""
    processes.stop(lab, processes.named(lab, Cluster(lab, index).process))


def _as_started(lab: Instance) -> Instance:
    """LAB_STATE alone may name the lab, so its ports come from its manifest."""
    url = lab.manifest()["urls"]["kubernetes"]
    port = urlsplit(url).port
    if port is None:
        raise LabError(f"{lab.manifest_path} has no port in {url}")
    return replace(lab, base_port=port)


def _launch(cluster: Cluster) -> None:
    lab, directory = cluster.lab, cluster.directory
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "kubeconfig").write_text(kubernetes.kubeconfig(lab, cluster.url))
    (directory / "audit-policy.yaml").write_text(config.render(lab, "audit-policy.yaml"))
    facts = {
        "url": cluster.url,
        "token": kubernetes.admin_token(lab),
        "ca_file": str(lab.etc / "pki/ca.crt"),
        "kubeconfig": str(directory / "kubeconfig"),
        "audit_log": str(directory / "audit.jsonl"),
    }
    (directory / "cluster.json").write_text(json.dumps(facts, indent=2) + "\n")
    command = [
        *("env", "GOGC=250"),  # The tests are short of CPU time, not of memory.
        *kubernetes.apiserver(lab, cluster.port),
        f"--etcd-prefix=/{cluster.process}",
        f"--audit-policy-file={directory}/audit-policy.yaml",
        f"--audit-log-path={facts['audit_log']}",
        "--audit-log-maxsize=1000000",  # Never rotate under a reader.
        # The rest is background work that an idle cluster can do without.
        "--etcd-compaction-interval=0",  # The main cluster compacts for all.
        "--etcd-count-metric-poll-period=0",
        "--etcd-db-metric-poll-interval=0",
        "--enable-priority-and-fairness=false",
        "--feature-gates=APIServerIdentity=false",
        "--profiling=false",
    ]
    processes.start(lab, cluster.process, command)
