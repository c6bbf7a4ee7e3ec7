"""For tests that write tuning files themselves."""


def fingerprint_of(source):
    """As a tuning file names a source that has no comments."""
    fingerprint = 0xCBF29CE484222325
    for byte in "".join(f"{line}\n" for line in source.splitlines() if line.strip()).encode():
        fingerprint = (fingerprint ^ byte) * 0x100000001B3 % 2**64
    return f"{fingerprint:016x}"
