"""The first process in a sandbox. It finishes confining itself, and then starts commands for loop.

It is given to a bare interpreter as text, so it imports nothing of loop's. Its argument is its line to loop, and it
ends when that closes. Each command gets a forked keeper, which adopts all that the command starts and stops it all.
"""

import ctypes
import marshal
import os
import select
import signal
import socket
import struct
import sys
import time

GRACE_SECONDS = 0.05  # between SIGTERM and SIGKILL
STRAGGLER_SECONDS = 0.1
PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 15, 36, 38
NEW_LISTENER, WAIT_KILLABLE = 8, 32
CLONE_NEWNS, MS_BIND = 0x20000, 0x1000
KEPT_CAPABILITIES = 0b1011  # root works in folders that others own: CHOWN, DAC_OVERRIDE and FOWNER
SENT_TO_ALL = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ)

Seccomp = tuple[int, bytes, bool]  # the number of the call, the filter, and whether it has a supervisor

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(libc, function)(*words)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def cover(files: list[tuple[bytes, bytes]]) -> None:
    """Mount stand-ins over secret files. bubblewrap's time for this grows with the square of their number."""
    if files:
        call("unshare", CLONE_NEWNS)
    for stand_in, path in files:
        call("mount", stand_in, path, None, MS_BIND, None)


def apply_landlock(ruleset: bytes, rules: list[tuple[bytes, int]]) -> None:
    handle = call("syscall", 444, ruleset, len(ruleset), 0)
    for path, rights in rules:
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        call("syscall", 445, handle, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    call("syscall", 446, handle, 0)
    os.close(handle)


def drop_capabilities() -> None:
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = struct.unpack("6I", sets.raw)[1] & KEPT_CAPABILITIES if os.getuid() == 0 else 0
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def apply_filter(seccomp_call: int, program: bytes, is_supervised: bool) -> list[int]:
    """Return the descriptor on which the supervisor hears of calls, if there is to be one."""
    steps = ctypes.create_string_buffer(program)
    description = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    if not is_supervised:
        call("syscall", seccomp_call, 1, 0, description)
        return []
    try:
        return [call("syscall", seccomp_call, 1, NEW_LISTENER | WAIT_KILLABLE, description)]
    except OSError:  # the second flag is from Linux 5.19
        return [call("syscall", seccomp_call, 1, NEW_LISTENER, description)]


def can_apply(seccomp: Seccomp) -> bool:
    """A process has at most one supervisor, and under WSL or in another sandbox it may have one already."""
    if (child := os.fork()) == 0:
        try:
            apply_filter(*seccomp)
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def descendants(spared: set[int]) -> list[int]:
    """Return them parents first, so that no shell goes on to its next command."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = [os.getpid()]
    for process in found:
        found += (child for child in children.get(process, ()) if child not in spared)
    return found[1:]


def send_signal(processes: list[int], number: int) -> None:
    for process in processes:
        try:  # noqa: SIM105  # importing contextlib would slow every start
            os.kill(process, number)
        except OSError:
            pass


def reap(ended: dict[int, int]) -> bool:
    """Note the exit code of each child that has ended. Return whether any child is left."""
    try:
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    except ChildProcessError:
        return False
    return True


def wake_on_child_exit() -> int:
    """Return a descriptor that becomes readable whenever a child ends."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader


def wait_for_children(alarm: int, ended: dict[int, int], seconds: float) -> bool:
    """Return whether all of them have ended within that time."""
    deadline = time.monotonic() + seconds
    while reap(ended):
        if not select.select([alarm], [], [], max(deadline - time.monotonic(), 0))[0]:
            return False
        os.read(alarm, 4096)
    return True


def keep_command(line: socket.socket, seccomp: Seccomp) -> None:
    """Get ready, and run the command that loop then sends to its end, or until loop says anything more or goes.

    It reports the exit code, and whether there were leftovers.
    """
    os.setsid()
    call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    alarm = wake_on_child_exit()
    listener = apply_filter(*seccomp)
    socket.send_fds(line, [b"ready"], listener)
    for descriptor in listener:
        os.close(descriptor)
    send_socket(line, socket.AF_INET)  # for the proxy
    if not (descriptors := receive_descriptors(line)[1]):
        return
    request, output = descriptors
    with open(request, "rb") as file:
        argv, folder, environment = marshal.load(file)
    streams = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    try:
        os.chdir(folder)
        shell = os.posix_spawn(argv[0], argv, environment, file_actions=streams, setsid=True, setsigdef=SENT_TO_ALL)
    except OSError as error:
        os.write(output, f"The command could not be started: {error}\n".encode(errors="replace"))
        line.send(b"126 0")
        return
    ended: dict[int, int] = {}
    while reap(ended) and shell not in ended and line.fileno() not in select.select([alarm, line.fileno()], [], [])[0]:
        os.read(alarm, 4096)
    has_leftovers = shell in ended and not wait_for_children(alarm, ended, STRAGGLER_SECONDS)
    if reap(ended):
        send_signal(descendants(set()), signal.SIGTERM)
        while not wait_for_children(alarm, ended, GRACE_SECONDS):
            send_signal(descendants(set()), signal.SIGKILL)
    line.send(b"%d %d" % (ended[shell], has_leftovers))


def serve(line: socket.socket, seccomp: Seccomp) -> None:
    alarm = wake_on_child_exit()
    keepers: set[int] = set()
    while True:
        if alarm in select.select([alarm, line.fileno()], [], [])[0]:
            os.read(alarm, 4096)
            ended: dict[int, int] = {}
            reap(ended)
            keepers -= ended.keys()
            if any(ended.values()):  # a command has killed its keeper
                send_signal(descendants(keepers), signal.SIGKILL)
            continue
        message, descriptors = receive_descriptors(line)
        if not message:
            return
        if not descriptors:
            send_socket(line, int(message))
        elif keeper := os.fork():
            keepers.add(keeper)
            os.close(descriptors[0])
        else:
            line.close()
            try:
                keep_command(socket.socket(fileno=descriptors[0]), seccomp)
            finally:
                os._exit(0)


def receive_descriptors(line: socket.socket) -> tuple[bytes, list[int]]:
    message, descriptors, _, _ = socket.recv_fds(line, 16, 2)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message, descriptors


def send_socket(line: socket.socket, family: int) -> None:
    """A socket stays in the network where it was made, so with this one loop can listen or connect in the sandbox's."""
    try:
        with socket.socket(family) as made:
            socket.send_fds(line, [b"socket"], [made.fileno()])
    except OSError:
        line.send(b"none")


def main() -> None:
    line = socket.socket(fileno=int(sys.argv[1]))
    line.set_inheritable(False)
    with open(receive_descriptors(line)[1][0], "rb") as file:
        covered, ruleset, rules, canary, seccomp = marshal.load(file)
    network = os.open("/proc/self/ns/net", os.O_RDONLY)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    cover(covered)
    drop_capabilities()
    if ruleset:
        apply_landlock(ruleset, rules)
    try:
        os.close(os.open(canary, os.O_RDONLY))
    except OSError:
        pass
    else:
        sys.exit("a command could read a file that is hidden from it")
    call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)  # or a command could take over this process, which has no filter
    call("prctl", PR_SET_NAME, b"loop-sandbox", 0, 0, 0)
    call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in SENT_TO_ALL:
        signal.signal(number, signal.SIG_IGN)
    is_usable = can_apply(seccomp)
    socket.send_fds(line, [b"ready %d" % is_usable], [network])
    os.close(network)
    if is_usable:
        serve(line, seccomp)


if __name__ == "__main__":
    main()
