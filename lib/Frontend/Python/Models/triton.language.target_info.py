import _tilec


def current_target():
    return _tilec.record(backend="cuda", arch=_tilec.arch(), warp_size=32)


def cuda_capability_geq(major, minor=0):
    return _tilec.arch() >= 10 * major + minor


def is_cuda():
    return True


def is_hip():
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip
