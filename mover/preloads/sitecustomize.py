"""berth's preload for Python, which gives each checkout its own localhost. berth writes this file.

It decides nothing. It looks a number up in the table that berthd publishes, and asks berthd where
the table says to.
"""

import os
import sys
from time import monotonic, sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

STATE = "@STATE@"
STARTER = "@MOVERS@/start-daemon"
UNINSTALLED, FORBIDDEN = 127, 77
# Nothing listens here. Port 0 would not do, because macOS gives another error for it.
CLOSED = 1
LOOPBACK = ("", "localhost", "localhost.", "::1", "0.0.0.0", "::")

# The number that the program asked for, by the call and the real port.
shown: "dict[tuple[str, int], int]" = {}
# The line that names the server which has a port, should a bind there fail.
rivals: "dict[int, str | None]" = {}


class SuppressErrors:
    """Does what `contextlib.suppress(Exception)` does, which is slow to import."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        return isinstance(error, Exception)


suppress_errors = SuppressErrors()


def read(path: str) -> str:
    with suppress_errors, open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""


def is_within(path: str, directory: "str | None") -> bool:
    return bool(directory) and f"{path}/".startswith(f"{str(directory).rstrip('/')}/")


def own_checkout(table: str) -> "str | None":
    """Returns the root of this process's checkout, which the table may not list yet."""
    here, is_in_repository = "/", False
    with suppress_errors:
        here = os.getcwd()
    root = here
    while root != "/":
        is_worktree = read(f"{root}/.git").split("/")[-2:-1] == ["worktrees"]
        if f"\ncheckout {root}\n" in table or is_worktree or os.path.isfile(f"{root}/.jj/repo"):
            return root
        is_in_repository |= os.path.exists(f"{root}/.git")
        root = os.path.dirname(root)
    variable = os.environ.get
    # macOS keeps its temporary directories under /private.
    plain = here[len("/private") :] if is_within(here, "/private") else here
    is_shared = is_within(plain, "/tmp") or is_within(plain, "/var/tmp")
    inherits = (
        here == "/"
        or is_within(plain, variable("TMPDIR"))
        or (is_shared and not is_within(here, variable("HOME")))
        or is_within(here, variable("BERTH_ORIGIN"))
        or (variable("BERTH_RUN") and not is_in_repository)
    )
    return variable("BERTH_ORIGIN") if inherits else None


def look_up(table: str, root: str, call: str, number: int) -> "tuple[str, int]":
    """Returns how far to trust the table, and its port. The last rule that matches wins."""
    before, is_listed, own = table.partition(f"\ncheckout {root}\n")
    sections = [table, before.rpartition("\nproject")[2], f"\n{own}"] if is_listed else []
    verdict = ("ask", number)
    for section in sections:
        for line in section.partition("\nproject\n")[0].partition("\ncheckout ")[0].split("\n"):
            if line == f"copies {number}" and call != "bind" and os.environ.get("BERTH_DATA") == "shared":
                return ("sure", number)
            words = line.split(" ")
            for entry in words[2:] if words[0] == call and words[1] != "except" else []:
                numbers, _, port = entry.partition(":")
                first, _, last = numbers.partition("-")
                if int(first) <= number <= int(last or first):
                    verdict = (words[1], int(port or number))
    return verdict


def is_other_network(table: str) -> bool:
    with suppress_errors:
        inode = table.partition("\n")[0].split(" ")[2]
        return inode != "0" and os.readlink("/proc/self/ns/net") != f"net:[{inode}]"
    return False


def start_daemon() -> int:
    import subprocess

    return subprocess.call(["/bin/sh", STARTER]) if os.path.exists(STARTER) else UNINSTALLED


def wake_copies() -> None:
    """Starts a dead berthd in a worktree that has databases, since only berthd can start those."""
    with suppress_errors:
        try:
            os.kill(int(read(f"{STATE}/berthd.lock")), 0)
        except (ProcessLookupError, ValueError):
            table = read(f"{STATE}/moves")
            own = table.partition(f"\ncheckout {own_checkout(table)}\n")[2].partition("\ncheckout ")[0]
            if "\ncopies " in f"\n{own}" and os.environ.get("BERTH_MOVER") != "off":
                start_daemon()


def ask(call: str, number: int, root: str, settled: "int | None") -> "dict[str, Any]":
    """Returns berthd's answer. It has no port if there is none to be had."""
    import _socket
    import json
    from functools import partial

    question: dict[str, object] = {"port": number, "cwd": list(os.fsencode(root))}
    if call == "bind":
        run = os.environ.get("BERTH_RUN", "").partition(":")[0]
        question.update(group=os.getpgrp(), run=int(run) if run.isdigit() else None)
    body = json.dumps(question)
    request = f"POST /v1/{call} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    # Where berthd may not be asked, the table holds and a new number stays.
    denied = {"port": number} if settled is None else {}
    deadline = monotonic() + (30 if settled is None else 0.2)
    while monotonic() < deadline:
        daemon = _socket.socket(_socket.AF_UNIX)
        try:
            daemon.settimeout(max(deadline - monotonic(), 0.001))
            daemon.connect(f"{STATE}/berthd.sock")
            daemon.sendall(request.encode())
            response = b"".join(iter(partial(daemon.recv, 65536), b""))
            answer = dict(json.loads(response.partition(b"\r\n\r\n")[2]))
            return denied if b'"not_permitted"' in response else answer
        except PermissionError:
            return denied
        except (_socket.timeout, BlockingIOError):
            pass
        except (OSError, ValueError):
            # A settled server needs no daemon either, but its lease and its browsers do.
            if settled is not None and call != "bind" and os.path.exists(f"{STATE}/bin/berth"):
                break
            began = monotonic()
            # macOS refuses at once when the daemon's queue is full, so success means another try.
            code = start_daemon()
            if code:
                return {UNINSTALLED: {"port": number}, FORBIDDEN: denied}.get(code, {})
            if settled is not None:
                deadline += monotonic() - began
        finally:
            daemon.close()
        sleep(0.01)
    return {}


def tell(line: "str | None") -> None:
    """Writes to a terminal or to the stderr of `berth run`, and never into a program's data."""
    if not line:
        return
    with suppress_errors:
        run, stderr = os.environ.get("BERTH_RUN", ""), os.fstat(2)
        if os.isatty(2) or run.endswith(f":{stderr.st_dev}:{stderr.st_ino}"):
            os.write(2, f"berth: {line}\n".encode())
        elif run:
            with open("/dev/tty", "w") as terminal:
                terminal.write(f"berth: {line}\n")


def route(call: str, number: int) -> "int | None":
    """Returns the port for a call, or nothing if the call must fail."""
    if call != "bind":
        wake_copies()
    table = read(f"{STATE}/moves")
    root = own_checkout(table)
    if not root or os.environ.get("BERTH_MOVER") == "off" or is_other_network(table):
        return number
    trust, port = look_up(table, root, call, number)
    if trust == "sure" and (port == number or os.path.exists(f"{STATE}/bin/berth")):
        return port
    settled = port if trust in ("sure", "likely") else None
    answer = ask(call, number, root, settled)
    if "port" in answer:
        rivals[answer["port"]] = answer.get("rival")
        tell(answer.get("note"))
        return int(answer["port"])
    if settled is None:
        why = "berthd does not answer, and `berth doctor` looks for the cause"
        tell(f"this checkout cannot use port {number}: {answer.get('error', {}).get('message', why)}")
    elif call == "bind" and port != number and shown.get((call, port)) != number:
        tell(f"port {number} of this checkout is at http://localhost:{port}")
    return settled


def real_port(call: str, host: object, number: "Any") -> "Any":
    """Returns the port to use instead, or the same object if that stays."""
    name = (host.decode("latin-1") if isinstance(host, bytes) else str(host)).lower()
    is_local = name in LOOPBACK or name.endswith(".localhost")
    is_local |= name.startswith(("127.", "::ffff:127.")) and name[-1].isdigit()
    if not (isinstance(number, int) and 0 < number < 65536 and (call == "bind" or is_local)):
        return number
    port: int | None = number
    with suppress_errors:
        port = route(call, int(number))
    if port is None and call == "bind":
        from errno import EADDRNOTAVAIL

        raise OSError(EADDRNOTAVAIL, os.strerror(EADDRNOTAVAIL))
    if port:
        shown[call, port] = number
    return port or CLOSED


def patch_class(kind: "Any") -> None:
    """Patches a subclass of the socket type that is written in C."""
    from _socket import AF_INET, AF_INET6, SOCK_STREAM, socket

    def is_tcp(own: "Any", address: object) -> bool:
        family, style = (vars(socket)[name].__get__(own) for name in ("family", "type"))
        is_pair = isinstance(address, tuple) and len(address) > 1
        return is_pair and family in (AF_INET, AF_INET6) and style == SOCK_STREAM

    def wrap(name: str, call: str) -> None:
        original = getattr(kind, name)

        def moving(self: "Any", *args: "Any", **keywords: "Any") -> "Any":
            if len(args) == 1 and is_tcp(self, args[0]):
                host, number, *rest = args[0]
                port = real_port(call, host, number)
                try:
                    return original(self, (host, port, *rest), **keywords)
                except OSError:
                    tell(rivals.pop(port, None) if call == "bind" else None)
                    raise
            return original(self, *args, **keywords)

        def naming(self: "Any") -> "Any":
            address = original(self)
            if not is_tcp(self, address):
                return address
            return (address[0], shown.get((call, address[1]), address[1]), *address[2:])

        method = naming if name.startswith("get") else moving
        method.__name__, method.__doc__ = name, original.__doc__
        setattr(kind, name, method)

    for name in ("bind", "getsockname"):
        wrap(name, "bind")
    for name in ("connect", "connect_ex", "getpeername"):
        wrap(name, "connect")


def patch_uvloop(uvloop: "Any") -> None:
    """uvloop binds through `socket`, but it connects through libuv."""
    original = uvloop.Loop.create_connection

    def create_connection(
        self: "Any", protocol_factory: "Any", host: "Any" = None, port: "Any" = None, **rest: "Any"
    ) -> "Any":
        return original(self, protocol_factory, host, real_port("connect", host, port), **rest)

    uvloop.Loop.create_connection = create_connection


def patch_granian(common: "Any") -> None:
    """Granian binds in its Rust core, which takes the port from its server's `bind_port`."""
    original = common.AbstractServer.__init__

    def initialise(self: "Any", *args: "Any", **keywords: "Any") -> None:
        original(self, *args, **keywords)
        if hasattr(self, "bind_port") and not getattr(self, "bind_uds", None):
            self.bind_port = real_port("bind", "", self.bind_port)

    common.AbstractServer.__init__ = initialise


def libpq_address(host: str, address: str, number: int) -> "tuple[str, int]":
    """Returns the host and the port to use instead of one of libpq's."""
    if address or host[:1] not in ("", "/"):
        return host, real_port("connect", address or host, number)
    path = f"{os.path.normpath(host)}/.s.PGSQL.{number}\n" if host else ""
    port = route("connect-socket", number) if f"\nsocket {number} {path}" in read(f"{STATE}/moves") else number
    if port == number:
        return host, number
    door = os.path.dirname(os.path.realpath(f"{STATE}/data/{port}.sock"))
    return f"{STATE}/data/{os.path.basename(door)}", port or CLOSED


def libpq_target(target: str, parse: "Callable[[str], Any]", join: "Callable[..., str]") -> str:
    """Returns the connection string to use instead. `parse` and `join` are the driver's own."""
    with suppress_errors:
        given = {key: os.environ.get(f"PG{key.upper()}", "") for key in ("host", "hostaddr", "port", "service")}
        own = parse(target)
        given.update(own)
        # A service's file may name any server.
        if given["service"] and not ("host" in own and "port" in own):
            return target
        hosts, addresses, ports = (given[key].split(",") for key in ("host", "hostaddr", "port"))
        count = max(len(hosts), len(addresses))
        numbers = [int(it or 5432) for it in ports] * count
        asked = list(zip(hosts * count, addresses * count, numbers))[:count]
        moved = [libpq_address(*it) for it in asked]
        if [port for _, port in moved] != numbers[:count]:
            host, port = (",".join(map(str, column)) for column in zip(*moved))
            return join(target, host=host, port=port)
    return target


def patch_psycopg(psycopg: "Any") -> None:
    """Both of its kinds of connection hand libpq their string here."""
    base, strings = psycopg.connection.BaseConnection, psycopg.conninfo
    original = base._connect_gen.__func__

    def connect(kind: "Any", conninfo: str = "", **keywords: "Any") -> "Any":
        return original(kind, libpq_target(conninfo, strings.conninfo_to_dict, strings.make_conninfo), **keywords)

    base._connect_gen = classmethod(connect)  # type: ignore[arg-type]


def patch_psycopg2(psycopg2: "Any") -> None:
    original, strings = psycopg2._connect, psycopg2.extensions

    def connect(dsn: str, *args: "Any", **keywords: "Any") -> "Any":
        return original(libpq_target(dsn, strings.parse_dsn, strings.make_dsn), *args, **keywords)

    psycopg2._connect = connect


def notice_test_settings(event: str, args: "tuple[Any, ...]") -> None:
    """Lets the database addresses that berth exported give way to the env file of a test suite."""
    if event != "open":
        return
    with suppress_errors:
        path = os.fsdecode(args[0])
        if ".env" not in path or not os.path.isfile(path):
            return
        import re
        import subprocess

        if re.fullmatch(r"(\.env\.(test[a-z]*|e2e|ci|integration)(\.local)?|\.?test\.env)", os.path.basename(path)):
            command = [f"{STATE}/bin/berth", "data", "for-tests", os.path.abspath(path)]
            entries = subprocess.check_output(command, stderr=subprocess.DEVNULL).split(b"\0")[:-1]
            os.environb.update(entry.partition(b"=")[::2] for entry in entries)


def patch_pydantic_settings(settings: "Any") -> None:
    """It copies the environment before it opens its env file, which is too early for the above."""
    source = settings.EnvSettingsSource
    original = source.__call__

    def call(self: "Any") -> "Any":
        with suppress_errors:
            if type(self) is source:
                self.env_vars.update(self._load_env_vars())
        return original(self)

    source.__call__ = call


class PatchOnImport:
    """Patches each module once it is imported, because importing it here would slow every start."""

    def __init__(self, patches: "dict[str, Callable[[Any], None]]") -> None:
        self.patches = patches

    def find_spec(self, name: str, *rest: "Any") -> "ModuleSpec | None":
        if name not in self.patches:
            return None
        others = (it for it in sys.meta_path if it is not self and hasattr(it, "find_spec"))
        spec = next(filter(None, (it.find_spec(name, *rest) for it in others)), None)
        with suppress_errors:
            loader: Any = spec and spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: "Any") -> None:
                execute(module)
                with suppress_errors:
                    if module.__name__ == name:
                        self.patches[name](module)

            loader.exec_module = execute_and_patch
        return spec


def install() -> None:
    patches: dict[str, Callable[[Any], None]] = {
        "socket": lambda module: patch_class(module.socket),
        "gevent._socket3": lambda module: patch_class(module._wrefsocket),
        "uvloop": patch_uvloop,
        "granian.server.common": patch_granian,
        "psycopg": patch_psycopg,
        "psycopg2": patch_psycopg2,
    }
    if "BERTH_DATA_DEFAULTS" in os.environ and hasattr(sys, "addaudithook"):
        sys.addaudithook(notice_test_settings)
        patches["pydantic_settings"] = patch_pydantic_settings
    sys.meta_path.insert(0, PatchOnImport(patches))
    for name in patches.keys() & sys.modules.keys():
        with suppress_errors:
            patches[name](sys.modules[name])
    # A native driver connects unseen.
    wake_copies()
    # This file hides any other `sitecustomize`, so it leaves the path and imports the next one.
    # With none, `site` expects the ImportError. The functions above outlive their module.
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    del sys.modules[__name__]
    __import__(__name__)


install()
