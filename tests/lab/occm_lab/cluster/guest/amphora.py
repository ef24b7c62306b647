"""An amphora: Octavia's own agent, and the HAProxy that it configures."""

import os
from pathlib import Path
from typing import NoReturn

from ...commands import output, write_script
from .. import links
from ..machines import Machine
from . import system

# Octavia allows 50,000 connections to a listener. HAProxy must make do with the descriptors it has.
HAPROXY_GLOBALS = "global\n    group nogroup\n    no strict-limits\n"
# The memory of Octavia's usual flavor, in MiB. Octavia gives HAProxy's TLS cache a share of what is
# free, and with the real machine's figures each change of a listener would fill gigabytes.
MEMORY = {"MemTotal": 1024, "MemFree": 512, "Cached": 128}
UNUSED_MEMORY = ("Buffers", "SwapCached", "Shmem", "Slab")


def run(machine: Machine) -> NoReturn:
    for directory in ("/usr/lib/systemd", "/usr/local/bin", "/sys/bus"):
        output("mount", "-t", "tmpfs", "tmpfs", directory)
    for directory in ("/usr/lib/systemd/system", "/run/rsyslog/octavia", "/var/lib/octavia"):
        Path(directory).mkdir(parents=True, exist_ok=True)
    Path("/run/rsyslog/octavia/log").symlink_to("/dev/log")
    Path("/var/lib/octavia/haproxy-default-user-group.conf").write_text(HAPROXY_GLOBALS)
    _replace_programs(machine)
    _replace_meminfo()
    links.add_namespace("amphora-haproxy")
    # As Octavia's image has it. HAProxy starts before a new IPv6 address is usable.
    links.sysctl("amphora-haproxy", "ipv4.ip_nonlocal_bind=1", "ipv6.ip_nonlocal_bind=1")

    init = system.Init(machine)
    init.start("busybox", "syslogd", "-n", "-O", "-")
    init.start("amphora-agent", "--config-file=/etc/octavia/amphora-agent.conf")
    init.supervise()


def _replace_meminfo() -> None:
    sizes = MEMORY | dict.fromkeys(UNUSED_MEMORY, 0)
    meminfo = Path("/run/meminfo")
    meminfo.write_text("".join(f"{name}: {size * 1024} kB\n" for name, size in sizes.items()))
    output("mount", "--bind", meminfo, "/proc/meminfo")


def _replace_programs(machine: Machine) -> None:
    programs = Path("/usr/local/bin")
    python = machine.lab.home.conda / "bin/python"
    write_script(programs / "systemctl", python, "-I", Path(__file__).with_name("systemctl.py"))
    version = output("haproxy", "-v").split()[2]
    write_script(programs / "dpkg-query", "sh", "-c", f"printf {version}")
    # It prepares IPVS, for the UDP listeners that the lab's amphorae don't have.
    write_script(programs / "lvs-masquerade.sh", "true")
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    os.environ["HOME"] = "/run"  # Or the agent would find the control plane's octavia.conf.
    os.environ["TMPDIR"] = "/run"
