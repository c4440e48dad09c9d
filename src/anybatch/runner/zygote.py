"""A process that imports an engine once, and forks for each job.

The module that it is given has `preload()`, which imports and does nothing else, and `main()`.
"""

import atexit
import ctypes
import gc
import importlib
import json
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from types import ModuleType


def serve(module_name: str, descriptor: int) -> Callable[[], None]:
    """Returns only in a job's process, with what that process is to call."""
    libraries: dict[str, ModuleType] = {}
    # Registered first, so that it runs last.
    atexit.register(_spare_from_teardown, libraries)
    gc.disable()
    module = importlib.import_module(module_name)
    module.preload()
    own = {"__main__", "builtins", "sys", *module_name.split(".")}
    libraries |= {name: library for name, library in sys.modules.items() if name.partition(".")[0] not in own}
    # The collector would otherwise touch, and so copy, every shared page in each job.
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as requests:
        channel.sendall(b"0\n")
        while logs := socket.recv_fds(channel, 1, 1)[1]:
            request = requests.readline()
            # Through a parent that exits at once, the job becomes the runner's child, as a cold one is.
            if between := os.fork():
                os.close(logs[0])
                os.waitpid(between, 0)
            elif job := os.fork():
                channel.sendall(b"%d\n" % job)
                os._exit(0)
            else:
                _become_job(str(module.__file__), log=logs[0], **json.loads(request))
                main: Callable[[], None] = module.main
                return main
    os._exit(0)


def _spare_from_teardown(libraries: dict[str, ModuleType]) -> None:
    """Taking the preloaded libraries apart is half of a short job's time. The engine and the job's own still go."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(libraries))
    for name in libraries:
        sys.modules.pop(name, None)


def _become_job(program: str, argv: list[str], environment: dict[str, str | None], log: int) -> None:
    os.setpgid(0, 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    sys.argv = [program, *argv]
    tempfile.tempdir = None
    importlib.invalidate_caches()
    # Python reseeds its own generator in a fork; NumPy does not.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


if __name__ == "__main__":
    # The job ends through the interpreter's usual exit: threads are joined, handlers run and files are flushed.
    serve(sys.argv[1], int(sys.argv[2]))()
