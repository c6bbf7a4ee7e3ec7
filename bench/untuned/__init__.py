"""Times kernels as a user would first write them, and shapes that nobody tuned for."""

import sys

from ..turns import prepare_to_fork
from ..workload import ROOT

sys.path.append(str(ROOT / "python"))
prepare_to_fork()
