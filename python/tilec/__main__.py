"""The `tilec` command of the wheel, which finds ptxas where the package does."""

import ctypes
import os
import shutil
import signal
import sys

from ._compiler import toolkit_folders
from ._native import compiler, library_folder


def main() -> int:
    has_toolkit = (
        os.environ.get("CUDA_HOME") or shutil.which("ptxas") or os.path.isdir("/usr/local/cuda")
    )
    own = [folder for folder in toolkit_folders() if os.path.isfile(f"{folder}/bin/ptxas")]
    if own and not has_toolkit:
        os.environ["CUDA_HOME"] = own[0]
    if not (command := getattr(compiler(), "tilecCommandMain", None)):  # As in a checkout.
        os.execv(library_folder().parent / "bin/tilec", ["tilec", *sys.argv[1:]])
    for number in (signal.SIGINT, signal.SIGPIPE):  # Python took these over.
        signal.signal(number, signal.SIG_DFL)
    words = [b"tilec", *map(os.fsencode, sys.argv[1:])]
    return int(command(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))


if __name__ == "__main__":
    sys.exit(main())
