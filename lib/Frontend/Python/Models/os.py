import _tilec

environ = _tilec.environ()


def getenv(key, default=None):
    return environ.get(key, default)
