class Error(RuntimeError):
    """A lookup, compile, load or launch failed. A compile error includes the compiler's log."""

    __module__ = "kjit"


class UsageError(Error, TypeError, ValueError):
    """The arguments of a call or launch are wrong, or the manifest is."""

    __module__ = "kjit"


class ToolchainError(Error):
    """A compiler or the GPU driver is missing."""

    __module__ = "kjit"
