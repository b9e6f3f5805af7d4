"""The devices that a user can ask for. Parsers import this, so it must load nothing heavy."""

from hicsr_plugin.core.errors import InputError

DEVICES = ("auto", "gpu", "cpu")


def check_device(device: str) -> None:
    """Refuse a device that is not one of `DEVICES`."""
    if device not in DEVICES:
        raise InputError(f"the device must be auto, gpu or cpu, not {device!r}")
