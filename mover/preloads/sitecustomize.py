"""berth's preload for Python.

In a checkout of an isolated project, it asks berthd which port a `bind` or a loopback `connect`
really gets. Without an answer, the program is left alone. berth writes this file.
"""

import os
import sys
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

SOCKET = "@STATE@/berthd.sock"
PATIENCE = 0.5
REMEMBERED = 1.0
LOOPBACK = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1")

remembered: "dict[int, tuple[int, float]]" = {}
mentioned: "set[int]" = set()
hung_until = 0.0


def ask(verb: str, port: int) -> "dict[str, Any]":
    """Returns the daemon's answer, which is empty if no daemon is there."""
    global hung_until
    import _socket
    import json

    body = f'{{"port":{port}}}'
    request = f"POST /v1/{verb} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    daemon = _socket.socket(_socket.AF_UNIX)
    try:
        daemon.settimeout(PATIENCE)
        daemon.connect(SOCKET)
        daemon.sendall(request.encode())
        response = b"".join(iter(lambda: daemon.recv(65536), b""))
        return dict(json.loads(response.partition(b"\r\n\r\n")[2] or b"{}"))
    except (_socket.timeout, BlockingIOError):
        hung_until = monotonic() + 5 * REMEMBERED
        return {"error": {"message": "berthd does not answer"}}
    except OSError:
        return {}
    finally:
        daemon.close()


def real_port(verb: str, host: object, port: object) -> "Any":
    """Returns the port to use instead, or the same object if that stays."""
    is_local = verb == "bind" or host in LOOPBACK or str(host).endswith(".localhost")
    if not (isinstance(port, int) and 0 < port < 65536 and is_local):
        return port
    real, until = remembered.get(port, (port, 0.0))
    if verb == "connect" and monotonic() < max(until, hung_until):
        return real
    answer = ask(verb, int(port))
    remembered[port] = (answer.get("port", port), monotonic() + REMEMBERED)
    trouble = answer.get("error", {}).get("message")
    note = f"the server on {port} is not isolated: {trouble}" if trouble else answer.get("note")
    if verb == "bind" and note and port not in mentioned:
        mentioned.add(port)
        with suppress_errors:
            os.write(2, f"berth: {note}\n".encode())
    return answer.get("port", port)


class SuppressErrors:
    """Does what `contextlib.suppress(Exception)` does, which is slow to import."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        return isinstance(error, Exception)


suppress_errors = SuppressErrors()


def patch_socket(socket: "Any") -> None:
    def wrap(name: str, verb: str) -> None:
        original = getattr(socket.socket, name)

        def method(self: "Any", *args: "Any", **keywords: "Any") -> "Any":
            with suppress_errors:
                (address,) = args
                is_tcp = self.family in (socket.AF_INET, socket.AF_INET6)
                if is_tcp and self.type == socket.SOCK_STREAM and isinstance(address, tuple):
                    args = ((address[0], real_port(verb, *address[:2]), *address[2:]),)
            return original(self, *args, **keywords)

        method.__name__, method.__doc__ = name, original.__doc__
        setattr(socket.socket, name, method)

    for name, verb in [("bind", "bind"), ("connect", "connect"), ("connect_ex", "connect")]:
        wrap(name, verb)


def patch_uvloop(uvloop: "Any") -> None:
    """uvloop binds through `socket`, but it connects through libuv."""
    original = uvloop.Loop.create_connection

    def create_connection(
        self: "Any", protocol_factory: "Any", host: "Any" = None, port: "Any" = None, **rest: "Any"
    ) -> "Any":
        with suppress_errors:
            port = real_port("connect", host, port)
        return original(self, protocol_factory, host, port, **rest)

    uvloop.Loop.create_connection = create_connection


def patch_granian(common: "Any") -> None:
    """Granian binds in its Rust core, which takes the port from its server's `bind_port`."""
    original = common.AbstractServer.__init__

    def initialise(self: "Any", *args: "Any", **keywords: "Any") -> None:
        original(self, *args, **keywords)
        with suppress_errors:
            if not getattr(self, "bind_uds", None):
                self.bind_port = real_port("bind", self.bind_addr, self.bind_port)

    common.AbstractServer.__init__ = initialise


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
    patches = {
        "socket": patch_socket,
        "uvloop": patch_uvloop,
        "granian.server.common": patch_granian,
    }
    sys.meta_path.insert(0, PatchOnImport(patches))
    for name in patches.keys() & sys.modules.keys():
        with suppress_errors:
            patches[name](sys.modules[name])
    # This file hides any other `sitecustomize`, so it leaves the path and imports the next one.
    # With none, `site` expects the ImportError. The functions above outlive their module.
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    del sys.modules[__name__]
    __import__(__name__)


install()
