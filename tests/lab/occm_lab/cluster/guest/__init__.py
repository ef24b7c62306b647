"""A machine's process 1. It mounts the machine's own files, and runs its daemons."""

import socket

from ..machines import Machine, Role
from . import amphora, node, system


def run(machine: Machine, role: Role) -> None:
    socket.sethostname(machine.hostname)
    system.mount_file_systems(machine)
    match role:
        case Role.SERVER:
            system.Init(machine).supervise()
        case Role.NODE:
            node.run(machine)
        case Role.AMPHORA:
            amphora.run(machine)
