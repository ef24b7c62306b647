"""The network, mount and PID namespaces that hold a whole cluster.

Processes, mounts and interfaces end with the namespaces' process 1, but cgroups don't. So two
processes watch each other: the keeper outside, and that init inside. Whichever outlives the other
removes the cgroups.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from .. import LabError, processes
from ..commands import output
from ..layout import Instance
from ..processes import Process
from ..rest import poll
from . import cgroups

UNSHARE = ("unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--mount-proc")


def program(lab: Instance, *arguments: str) -> list[str]:
    """The command that runs `occm_lab.cluster`."""
    return [str(lab.home.conda / "bin/python"), "-m", "occm_lab.cluster", *arguments]


def nsenter(unshare: Process, directory: Path) -> list[str]:
    """The prefix that runs a command in the namespaces that an `unshare --fork` has made."""
    return [
        *("nsenter", f"--target={unshare.pid}", "--net", "--mount", "--uts", "--ipc"),
        *(f"--pid=/proc/{unshare.pid}/ns/pid_for_children", f"--wdns={directory}"),
    ]


def is_inside(lab: Instance) -> bool:
    identity = lab.namespaces / "identity"
    return identity.exists() and identity.read_text() == _identity()


def _identity() -> str:
    """A PID namespace's number is used again once it has gone, but not its init's start time."""
    return f"{Path('/proc/self/ns/pid').readlink()} {Process.of('init', 1).started}"


def exist(lab: Instance) -> bool:
    return is_inside(lab) or any(process.alive for process in _recorded(lab).values())


def _recorded(lab: Instance) -> dict[str, Process]:
    return {process.name: process for process in processes.recorded_in(lab.namespaces)}


def entering(lab: Instance) -> list[str]:
    """The prefix that runs a command inside."""
    if is_inside(lab):
        return []
    unshare = _recorded(lab).get("unshare")
    if unshare is None or not unshare.alive:
        raise LabError(f"no cluster is up in {lab.state}; run `lab up --cluster`")
    return nsenter(unshare, Path.cwd())


def create(lab: Instance, *, ends_with_caller: bool) -> None:
    owner = [str(os.getpid())] if ends_with_caller else []
    keeper = Process.of("keeper", processes.spawn(lab, "keeper", program(lab, "keep", *owner)).pid)
    keeper.record(lab.namespaces)

    def ready() -> bool:
        if not keeper.alive:
            raise processes.failure(lab, "keeper", "could not make the namespaces")
        return (lab.namespaces / "identity").exists() and "unshare" in _recorded(lab)

    poll("the cluster's namespaces", ready, interval=0.05)


def destroy(lab: Instance) -> None:
    if is_inside(lab):
        raise LabError("a cluster can't be stopped from inside; run `lab down` outside it")
    recorded = _recorded(lab)
    if keeper := recorded.get("keeper"):
        keeper.send(signal.SIGKILL)  # The init takes that as the signal to end.
    poll("the cluster to end", lambda: not exist(lab), seconds=90, interval=0.05)
    cgroups.remove(lab)


def keep(lab: Instance, owner: int | None) -> None:
    """Runs the init until it or the owner ends. The init ends when its standard input does."""
    watched = [] if owner is None else [Process.of("owner", owner)]
    try:
        command = [*UNSHARE, "--net", *program(lab, "init")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as unshare:
            Process.of("unshare", unshare.pid).record(lab.namespaces)
            while unshare.poll() is None and all(process.alive for process in watched):
                time.sleep(0.2)
    finally:
        lab.manifest_path.unlink(missing_ok=True)
        cgroups.remove(lab)


def init(lab: Instance) -> None:
    if os.getpid() != 1:  # Anywhere else, the signal below would reach the whole machine.
        raise LabError("the init must be process 1 of a new PID namespace")
    try:
        cgroups.create(lab)
        output("mount", "-t", "tmpfs", "tmpfs", "/run")
        layers = f"lowerdir={lab.home.cluster}/usr:/usr"
        output("mount", "-t", "overlay", "-o", layers, "overlay", "/usr")
        output("ip", "link", "set", "lo", "up")
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps every orphan.
        draft = lab.namespaces / "identity.new"
        draft.write_text(_identity())
        draft.replace(lab.namespaces / "identity")
        sys.stdin.read()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        lab.manifest_path.unlink(missing_ok=True)
        cgroups.remove(lab)
