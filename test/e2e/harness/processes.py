"""Looks into the processes of a test's own job from outside, and reaches into them."""

import ctypes
import os
import re
import signal
import socket
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .waiting import wait_until

# By how much each may rise. The heap of a process that frees all it allocates still settles slowly.
ALLOWED_GROWTH = {"descriptors": 0, "segments": 0, "kibibytes": 4096}

PTRACE_SEIZE, PTRACE_INTERRUPT, SYS_PIDFD_OPEN, SYS_PIDFD_GETFD = 0x4206, 0x4207, 434, 438
CHANNEL_DESCRIPTOR = 3  # From a worker to its agent.
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def why_no_tracing() -> str | None:
    """The faults that reach into a worker need the right to debug it."""
    with subprocess.Popen(["sleep", "60"]) as child:
        try:
            os.close(copy_descriptor(child.pid, 1))
        except OSError as failure:
            return f"a process may not debug its children here: {failure.strerror}"
        finally:
            child.kill()
    return None


def copy_descriptor(pid: int, descriptor: int) -> int:
    process = checked(libc.syscall(SYS_PIDFD_OPEN, pid, 0))
    try:
        return checked(libc.syscall(SYS_PIDFD_GETFD, process, descriptor, 0))
    finally:
        os.close(process)


def break_connections(pid: int) -> int:
    """Shuts down those of a worker to its peers, and counts them."""
    count = 0
    for path in list(Path(f"/proc/{pid}/fd").iterdir()):
        if int(path.name) != CHANNEL_DESCRIPTOR and path.is_socket():
            with suppress(OSError), socket.socket(fileno=copy_descriptor(pid, int(path.name))) as connection:
                connection.getpeername()  # A listener has none.
                connection.shutdown(socket.SHUT_RDWR)
                count += 1
    return count


def freeze_first_thread(pid: int) -> None:
    """The others run on. Once the process is killed, its parent cannot reap it until `has_thawed`."""
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        checked(libc.ptrace(request, pid, None, None))


def has_thawed(pid: int) -> bool:
    found, status = os.waitpid(pid, os.WNOHANG)
    return found == pid and not os.WIFSTOPPED(status)


def holdings(pid: int) -> dict[str, int]:
    folder = Path(f"/proc/{pid}")
    return {
        "descriptors": len(os.listdir(folder / "fd")),
        "segments": (folder / "maps").read_text().count("/SYSV"),
        "kibibytes": int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]),
    }


def assert_no_growth(samples: Sequence[dict[str, int]], who: str) -> None:
    """Compares the first third of the samples with the last, so that what is held only for a moment does not count."""
    if (third := len(samples) // 3) < 2:
        return
    for key, allowed in ALLOWED_GROWTH.items():
        values = [sample[key] for sample in samples]
        assert min(values[-third:]) <= max(values[:third]) + allowed, f"the {key} of {who} grew: {values}"


def segments_made_by(pids: Collection[int]) -> list[str]:
    """The ids of System V shared memory that is still there."""
    names, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
    return [row[names.index("shmid")] for row in rows if int(row[names.index("cpid")]) in pids]


def shared_files() -> set[str]:
    """Leaves out those of the OpenMP library of any PyTorch that runs meanwhile."""
    return {name for name in os.listdir("/dev/shm") if not name.startswith("__KMP_")}


def listening_addresses(pid: int) -> set[str]:
    """Where the process accepts TCP connections, in the hexadecimal of /proc/net/tcp."""
    sockets = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir() if path.is_socket()}
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def is_stopped(pid: int) -> bool:
    states = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(path.read_text().rpartition(")")[2].split()[0] == "T" for path in states)


class Memory:
    """The private memory of a worker."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    @contextmanager
    def opened(self) -> Iterator[int]:
        """The process stands still meanwhile."""
        descriptor = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        os.kill(self.pid, signal.SIGSTOP)
        try:
            wait_until(lambda: is_stopped(self.pid))
            yield descriptor
        finally:
            os.kill(self.pid, signal.SIGCONT)
            os.close(descriptor)

    def find(self, wanted: bytes) -> list[int]:
        addresses = []
        with self.opened() as descriptor:
            for place, mode, *_ in map(str.split, Path(f"/proc/{self.pid}/maps").read_text().splitlines()):
                if mode == "rw-p":
                    start, end = (int(number, 16) for number in place.split("-"))
                    content = os.pread(descriptor, end - start, start)
                    addresses += [start + match.start() for match in re.finditer(re.escape(wanted), content)]
        return addresses

    def read(self, addresses: Sequence[int], size: int) -> list[bytes]:
        with self.opened() as descriptor:
            return [os.pread(descriptor, size, address) for address in addresses]

    def flip(self, address: int, bit: int) -> None:
        """`bit` counts from the lowest of the byte at `address`, and may go beyond it."""
        with self.opened() as descriptor:
            (byte,) = os.pread(descriptor, 1, address + bit // 8)
            os.pwrite(descriptor, bytes([byte ^ 1 << bit % 8]), address + bit // 8)
