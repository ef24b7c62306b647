"""Builds images with buildah, and hands them to the nodes as archives. There is no registry."""

import hashlib
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..commands import output
from ..layout import PROJECT, Instance
from .machines import Machine

REGISTRY = "lab.invalid"
CONTROLLER = "openstack-cloud-controller-manager"
CONTAINERD = Path("/run/containerd/containerd.sock")
IMPORT = ("ctr", "--namespace=k8s.io", "images", "import")

SHELL_IMAGE = """FROM scratch
COPY root /
ENV PATH=/bin
CMD ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]
"""


def archives(lab: Instance) -> list[Path]:
    return sorted((lab.state / "images").glob("*.tar"))


def build_basics(lab: Instance) -> None:
    """busybox, which is also the pods' sandbox, and the same with socat and dnsmasq, for tests."""
    with tempfile.TemporaryDirectory() as name:
        context = Path(name)
        (context / "Dockerfile").write_text(SHELL_IMAGE)
        root = context / "root"
        for directory in ("bin", "tmp"):
            (root / directory).mkdir(parents=True)
        shutil.copy("/usr/bin/busybox", root / "bin")
        for applet in set(output("busybox", "--list").split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        _build(lab, "busybox", "1", context)

        for program in ("/usr/bin/socat", "/usr/sbin/dnsmasq"):
            shutil.copy(program, root / "bin")
            libraries = re.findall(r"/\S+", output("ldd", program))
            output("cp", "--parents", "--dereference", *libraries, root)
        _build(lab, "servers", "1", context)


def build_controller(lab: Instance, binary: Path) -> str:
    """Builds the Dockerfile around a binary, gives the image to the nodes, and returns its tag."""
    script, dockerfile = PROJECT / "manifests/image-root.sh", PROJECT / "Dockerfile"
    inputs = b"".join(path.read_bytes() for path in (binary, script, dockerfile))
    tag = hashlib.sha256(inputs).hexdigest()[:12]
    if _archive(lab, CONTROLLER, tag).exists():
        return tag
    with tempfile.TemporaryDirectory() as name:
        # The first stage starts from an image that would have to be pulled. This stands in for it.
        stage = Path(name)
        output(script, binary, stage / "image")
        # As if a public authority had signed Keystone's certificate.
        with (stage / "image/etc/ssl/certs/ca-certificates.crt").open("a") as roots:
            roots.write((lab.etc / "pki/public-ca.crt").read_text())
        archive = _build(lab, CONTROLLER, tag, PROJECT, f"--build-context=build={stage}")

    def load(machine: Machine) -> None:
        if (machine.disk / "etc/kubernetes").exists():
            output(*machine.entering(), *IMPORT, archive)

    with ThreadPoolExecutor() as pool:
        list(pool.map(load, Machine.running(lab)))
    return tag


def _archive(lab: Instance, name: str, tag: str) -> Path:
    return lab.state / "images" / f"{name}-{tag}.tar"


def _build(lab: Instance, name: str, tag: str, context: Path, *options: str) -> Path:
    image, archive = f"{REGISTRY}/{name}:{tag}", _archive(lab, name, tag)
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        policy = Path(scratch, "policy.json")
        policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')

        def buildah(command: str, *arguments: str | Path) -> None:
            # buildah keeps a cache in /var/lib, whatever it is told.
            hide = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /var/lib && exec "$@"')
            storage = (f"--root={scratch}/root", f"--runroot={scratch}/run", "--storage-driver=vfs")
            output(
                *hide, "sh", "buildah", *storage, command, "--signature-policy", policy, *arguments
            )

        buildah("build", "--isolation=chroot", "--pull-never", f"--tag={image}", *options, context)
        buildah("push", image, f"docker-archive:{scratch}/image.tar:{image}")
        shutil.move(f"{scratch}/image.tar", archive)
    return archive
