"""Times the Triton kernels of public packages under tilec and under Triton."""

import sys

from ..turns import prepare_to_fork
from ..workload import ROOT

sys.path.append(str(ROOT / "python"))
prepare_to_fork()
