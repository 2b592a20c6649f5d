"""Lets kjit build FlashInfer's modules, and FlashInfer load the result."""

# The exporter calls FlashInfer's internals and names its source files, so it serves one release.
FLASHINFER_VERSION = "0.6.18"


class Error(Exception):
    """A failure that the user can act on; `status` follows kjit's exit statuses."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status
