"""A launch already waits for the stream's previous kernel where it must."""


def gdc_wait():
    pass


def gdc_launch_dependents():
    pass
