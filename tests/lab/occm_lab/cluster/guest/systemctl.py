"""As much of `systemctl ACTION UNIT` as the amphora agent needs to run HAProxy."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from string import Template


def control(action: str, unit: Path) -> None:
    settings = dict(line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line)
    variables = dict(word.split("=", 1) for word in shlex.split(settings["Environment"]))
    if action == "start":
        # Without systemd to notify, HAProxy has to detach by itself.
        command = Template(settings["ExecStart"]).substitute(variables).replace(" -Ws ", " -W -D ")
        with Path("/var/log/haproxy.log").open("a") as log:
            subprocess.run(shlex.split(command), stdout=log, stderr=log, check=True)
    elif signum := {"reload": signal.SIGUSR2, "stop": signal.SIGTERM}.get(action):
        os.kill(int(Path(variables["PIDFILE"]).read_text()), signum)


if __name__ == "__main__":
    action, name = sys.argv[1], sys.argv[-1].removesuffix(".service")
    if name.startswith("haproxy-") and action in ("start", "reload", "stop"):
        control(action, Path(f"/usr/lib/systemd/system/{name}.service"))
