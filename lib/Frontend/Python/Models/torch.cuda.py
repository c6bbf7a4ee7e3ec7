import _tilec


def is_available():
    return True


def current_device():
    return 0


def device_count():
    return 1


def get_device_capability(device=None):
    return _tilec.arch() // 10, 0


def get_device_name(device=None):
    return "NVIDIA H100" if _tilec.arch() == 90 else "NVIDIA A100"


def get_device_properties(device=None):
    return _tilec.record(
        name=get_device_name(),
        major=_tilec.arch() // 10,
        minor=0,
        multi_processor_count=132 if _tilec.arch() == 90 else 108,
        warp_size=32,
    )
