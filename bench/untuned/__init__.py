"""Times kernels as a user would first write them, and shapes that nobody tuned for."""

import os
import sys

from ..workload import ROOT

sys.path.append(str(ROOT / "python"))
# Each family has a process of its own, which is forked, so CUDA must not start in this one.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
