"""Has several processes compile at once, and then take turns on the GPU."""

import contextlib
import functools
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from .messages import Result
from .supervisor import Supervisor, Work, serve


def prepare_to_fork() -> None:
    """Call it before PyTorch is imported. A forked process cannot use CUDA if this one has."""
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # The processes fill the cores.


class Turns(contextlib.ExitStack):
    """A process for each name, which answers with the `measure` of the module."""

    def __init__(self, names: Sequence[str], module: str, on_gpu: bool = True) -> None:
        super().__init__()
        server = functools.partial(serve, module=module, on_gpu=on_gpu)
        self.machine: dict[str, str] = {}
        self._supervisors = {name: Supervisor(server, forks=True) for name in names}
        for supervisor in self._supervisors.values():
            self.callback(supervisor.stop)

    def compile(self, work: Mapping[str, Work]) -> dict[str, list[Result]]:
        began = time.monotonic()
        for supervisor in self._supervisors.values():
            supervisor.start()  # Before there are threads, which a fork would endanger.
        pool = ThreadPoolExecutor(len(work))
        try:
            answers = dict(zip(work, pool.map(self.run, work, work.values()), strict=True))
        except BaseException:
            self.close()  # Ends the threads' waits.
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        print(f"compiled in {time.monotonic() - began:.0f} s", flush=True)
        return answers

    def run(self, name: str, work: Work) -> list[Result]:
        results = self._supervisors[name].run(work)
        self.machine |= self._supervisors[name].machine
        return results
