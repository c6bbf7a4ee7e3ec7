"""The package's exceptions."""


class Error(Exception):
    """The base of tilec's exceptions."""


class CompileError(Error):
    """The compiler refuses the source. The message has its diagnostics."""


class ArgumentError(Error, TypeError, ValueError):
    """A call or an option breaks a rule. Nothing was launched."""


class ModuleError(Error):
    """A compiled module is damaged, or newer than this package."""


class DeviceError(Error):
    """There is no GPU, no code for it or no memory, or its driver failed."""


class NoCodeError(DeviceError):
    """No image suits the GPU, or no variant that it has room for takes the call."""


class KernelError(Error):
    """A kernel faulted on the interpreter or the simulator."""


class CompileWarning(UserWarning):
    """The compiler accepts the source, but has something to say."""


# Tracebacks then show the names that users write.
for _kind in (Error, *Error.__subclasses__(), CompileWarning):
    _kind.__module__ = "tilec"
