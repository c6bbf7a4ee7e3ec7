"""Signals and forks, while kernels run on the host."""

import subprocess
import sys
from pathlib import Path

import pytest

import tilec

PRELUDE = """
import atexit, os, signal, sys, threading, time, numpy, tilec
source = '''
@kernel(grid=(3,))
def spin(flag: i32[1], turns: i32[1]):
    print("begun")
    while atomic_add(flag[0], 0) > 0:
        atomic_add(turns[0], 1)
    atomic_add(turns[0], 1)
'''
spin = tilec.load_source(source, device=sys.argv[1]).spin

def run(flag):
    spin(numpy.int32([flag]), turns := numpy.int32([0]))
    assert turns[0] == 3

def spin_in_a_thread():
    threading.Thread(target=run, args=[1], daemon=True).start()
    time.sleep(0.1)

run(0)
"""


def output_of(program, host):
    command, folder = (
        [sys.executable, "-c", PRELUDE + program, host],
        Path(tilec.__file__).parents[1],
    )
    return subprocess.check_output(command, cwd=folder, text=True, timeout=120)


@pytest.mark.parametrize("host", ["cpu", "interpreter", "sim"])
def test_a_signal_ends_a_run_or_the_wait_for_one(host):
    program = """
def interrupt():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        run(1)
    except KeyboardInterrupt:
        print("interrupted")

interrupt()
run(0)
spin_in_a_thread()
interrupt()
"""
    assert output_of(program, host).count("interrupted") == 2


@pytest.mark.parametrize("host", ["interpreter", "sim"])
def test_a_child_can_work_whatever_other_threads_were_doing(host):
    program = """
def compile_for_ever():
    while True:
        tilec.load_source(f"{source}# {time.time()}")

spin_in_a_thread()
threading.Thread(target=compile_for_ever, daemon=True).start()
for _ in range(3):
    if not (child := os.fork()):
        signal.alarm(60)
        run(0)
        tilec.load_source(f"{source}# {os.getpid()}")
        os._exit(0)
    print("status", os.waitpid(child, 0)[1], flush=True)
os._exit(0)
"""
    assert output_of(program, host).count("status 0\n") == 3


def test_a_kernel_runs_at_exit():
    assert "ran" in output_of("atexit.register(lambda: print(run(0) or 'ran'))", "interpreter")
