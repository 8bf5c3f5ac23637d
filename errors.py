"""Errors whose message is meant for the user: each names the cause and the remedy."""


class TussockError(Exception):
    """Base of every failure that Tussock can explain."""


class InputError(TussockError, ValueError):
    """A raster, layer, table or setting cannot be used as given."""


class ModelError(TussockError, ValueError):
    """A model is missing, damaged, of an unknown kind, or gives unusable numbers."""


class DeviceError(TussockError, RuntimeError):
    """The processor that was asked for cannot be used."""


class OutputError(TussockError, OSError):
    """A result cannot be written. Earlier files are untouched."""


class SetupError(TussockError, RuntimeError):
    """The packages that a job needs are not installed, or could not be."""
