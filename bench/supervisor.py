"""Keeps the GPU work in a child process, which a candidate may crash or hang.

A fault ruins the CUDA context. The code to blame is then banned, and a new
process measures the case again without it.
"""

import importlib
import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Protocol

from .messages import Crashed, Ready, Result, Running

START_PATIENCE = 180  # Seconds, enough to import PyTorch from a cold disk.


class GpuError(Exception):
    """The GPU process failed, and no candidate is to blame."""


class Work(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def candidates(self) -> tuple[str, ...]: ...
    @property
    def banned(self) -> dict[str, str]: ...


def serve(pipe: Connection, module: str = "bench.measure", on_gpu: bool = True) -> None:
    """Answers each piece of work with the module's `measure`."""
    try:
        from .measure import start  # Only this process pays for PyTorch.

        pipe.send(Ready(start() if on_gpu else {}))
        measure = importlib.import_module(module).measure
        while True:
            pipe.send(measure(pipe.recv(), pipe.send))
    except EOFError:
        pass
    except Exception as error:
        traceback.print_exc()
        pipe.send(Crashed(f"{type(error).__name__}: {error}"))


class Supervisor:
    def __init__(self, server: Callable[[Connection], None] = serve, forks: bool = False) -> None:
        """A process that `forks` need not import PyTorch again, but CUDA must not have started."""
        self.machine: dict[str, str] = {}
        self._server, self._forks = server, forks
        self._process: multiprocessing.process.BaseProcess | None = None

    def start(self) -> None:
        """Returns at once, so that the caller can work while PyTorch loads."""
        if self._process is None:
            context = get_context("fork") if self._forks else get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=self._server, args=(theirs,))
            self._process.start()
            self._is_ready = False
            theirs.close()

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def run(self, job: Work) -> list[Result]:
        """Measures the job, adding to `job.banned` as candidates crash."""
        while True:
            self._wait_until_ready()
            self._pipe.send(job)
            running = Running("", START_PATIENCE)
            while isinstance(message := self._receive(running.patience), Running):
                running = message
            if isinstance(message, list):
                return message
            assert isinstance(message, Crashed)
            self.stop()
            cause = f"{message.cause} (in {job.name})"
            if not running.code or running.code in job.banned:
                return [Result(name, error=cause) for name in job.candidates]
            job.banned[running.code] = cause

    def _wait_until_ready(self) -> None:
        self.start()
        if not self._is_ready:
            message = self._receive(START_PATIENCE)
            if isinstance(message, Crashed):
                raise GpuError(message.cause)
            assert isinstance(message, Ready)
            self.machine, self._is_ready = message.machine, True

    def _receive(self, patience: float) -> object:
        try:
            if self._pipe.poll(patience):
                return self._pipe.recv()
        except (EOFError, OSError):
            return Crashed("the GPU process died")
        return Crashed(f"hung for {patience:g} s")
