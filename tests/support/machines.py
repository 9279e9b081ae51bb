"""Stand-ins for other machines: network namespaces on a bridge of their own, with no way out."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support import databases


class Network:
    """`host` is this machine's address on the bridge, where servers for the others must listen."""

    def __init__(self, undo):
        self._undo, self._name, self._count = undo, f"cw{secrets.token_hex(3)}", 0
        self._subnet = f"198.18.{secrets.randbelow(256)}"  # set aside for benchmarks by RFC 2544
        self.host = f"{self._subnet}.1"
        _ip(f"link add {self._name} up type bridge")
        undo.callback(_ip, f"link delete {self._name}")
        _ip(f"address add {self.host}/24 dev {self._name}")

    def machine(self, hidden=None):
        """Make a machine to which the folder `hidden` is empty. Gives the way to launch on it."""
        self._count += 1
        name = f"{self._name}-{self._count}"
        _ip(f"netns add {name}")
        self._undo.callback(_ip, f"netns delete {name}")  # which takes its veth pair along
        _ip(f"link add {name} master {self._name} up type veth peer name eth0 netns {name}")
        _ip(f"-n {name} address add {self._subnet}.{self._count + 1}/24 dev eth0")
        _ip(f"-n {name} link set eth0 up")
        _ip(f"-n {name} link set lo up")
        launcher = ["ip", "netns", "exec", name]
        # `ip netns exec` also gives the command mounts of its own.
        hide = 'mount -t tmpfs none "$0" && exec "$@"'
        return [*launcher, "sh", "-c", hide, str(hidden)] if hidden else launcher

    @contextmanager
    def postgres(self):
        """A new PostgreSQL server's database, at an address that every machine reaches."""
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o755)
            rules = Path(folder, "hba.conf")
            rules.write_text(
                f"host all all 127.0.0.1/32 password\nhost all all {self.host}/24 password\n"
            )
            settings = f"listen_addresses=127.0.0.1,{self.host}", f"hba_file={rules}"
            with databases.run_postgres(*settings) as port:
                database = databases.postgres_database(port, "postgres")
                yield databases.Db(
                    "postgres", database.url.replace("127.0.0.1", self.host), database.connect
                )


@contextmanager
def private_network():
    """A network that is removed, with its machines, when the block ends. It needs root on Linux."""
    with ExitStack() as undo:
        if not shutil.which("ip") or os.geteuid():
            pytest.skip("network namespaces need root and iproute2")
        try:
            network = Network(undo)
        except subprocess.CalledProcessError:
            pytest.skip("this root may not make network devices")
        yield network


def _ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)
