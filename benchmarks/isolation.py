"""Runs a command in a network namespace that has only loopback, so that nothing it starts can call out."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP = 0x8914, 0x1


def isolating_prefix() -> list[str] | None:
    """The words to put before a command, or None where this system gives no such namespace."""
    for flags in ("-n", "-rn") if shutil.which("unshare") else ():
        prefix = ["unshare", flags, sys.executable, __file__]
        if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode == 0:
            return prefix
    return None


def is_isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


if __name__ == "__main__":
    if not is_isolated():
        sys.exit("this network namespace has more than loopback")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.execvp(sys.argv[1], sys.argv[1:])
