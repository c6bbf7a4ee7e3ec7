"""The workloads that memory bounds."""

from .workload import View, Workload, output

ROW_PEERS = ("copy", "torch", "triton", "torch.compile")
ROW_SIZES = (
    "262144x128",
    "65536x1024",
    "16384x4096",
    "16384x5120",
    "4096x32768",
    "2048x50257",
    "1024x131072",
)


def row_workload(name: str, *views: View) -> Workload:
    return Workload(name, "MN", views, "rows", ROW_PEERS, ROW_SIZES, block_dimension="N")


WORKLOADS = (
    row_workload("softmax", View("MN"), output("MN")),
    row_workload("rmsnorm", View("MN"), View("N"), output("MN")),
)
