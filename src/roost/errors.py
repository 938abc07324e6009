"""Errors, named by what the caller does next. The command line prints them without a traceback."""


class RoostError(Exception):
    """Something that the user can understand, from `message`, and with `fix`, mend."""

    exit_code = 1

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return self.message


class UsageError(RoostError):
    """Change the command line."""

    exit_code = 2


class PoolFileError(UsageError):
    """Change the pool file."""


class BatchUnavailable(RoostError):
    """HTCondor did not answer. Conclude nothing, and ask again later."""


class StateUnavailable(RoostError):
    """The state directory cannot be read or written. Start nothing that would need a record."""


class ProviderError(RoostError):
    """A provider did not do what was asked."""


class OutOfCapacity(ProviderError):
    """Rest this offering and try another one."""


class OutOfQuota(ProviderError):
    """Rest every offering that draws on the same quota."""


class ProviderUnavailable(ProviderError):
    """No usable answer came, so a write may or may not have happened. Look before trying again."""


class ProviderRefused(ProviderError):
    """Trying again will not help until a person changes something."""
