import _tilec


def is_available():
    return True


def current_device():
    return 0


def device_count():
    return 1


def get_device_capability(device=None):
    return _tilec.arch() // 10, _tilec.arch() % 10


def get_device_name(device=None):
    return "NVIDIA " + _tilec.card()[0].replace(" SXM", "")


def get_device_properties(device=None):
    return _tilec.record(
        name=get_device_name(),
        major=_tilec.arch() // 10,
        minor=_tilec.arch() % 10,
        multi_processor_count=_tilec.card()[1],
        warp_size=32,
    )
