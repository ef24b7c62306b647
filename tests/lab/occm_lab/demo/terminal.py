"""Prints what an operator would type, and runs it."""

import shlex
import subprocess
import sys

from .. import LabError, processes
from ..layout import Instance
from ..seed import TENANT

NODE_COLUMNS = {
    "NAME": ".metadata.name",
    "PROVIDER-ID": ".spec.providerID",
    "ZONE": r".metadata.labels.topology\.kubernetes\.io/zone",
    "ADDRESSES": '.status.addresses[?(@.type=="InternalIP")].address',
    "TAINTS": ".spec.taints[*].key",
}


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n== {text}", flush=True)


def prompt(*command: str) -> None:
    print(f"\n$ {shlex.join(command)}", flush=True)


def show(lab: Instance, *command: str) -> None:
    prompt(*command)
    files = lab.manifest()["files"]
    environment = processes.environment(lab) | {
        "KUBECONFIG": files["kubeconfig"],
        "OS_CLIENT_CONFIG_FILE": files["clouds.yaml"],
        "OS_CLOUD": TENANT,
    }
    if status := subprocess.run(command, env=environment, check=False).returncode:
        raise LabError(f"{command[0]} failed with status {status}")


def show_nodes(lab: Instance, *names: str) -> None:
    columns = ",".join(f"{name}:{NODE_COLUMNS[name]}" for name in names)
    show(lab, "kubectl", "get", "nodes", "-o", f"custom-columns={columns}")
