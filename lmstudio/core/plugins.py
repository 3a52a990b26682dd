"""List and load entry points. Built-in and third-party plugins use the same mechanism."""

__lazy_modules__ = ["importlib.metadata"]

from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal, get_args

from lmstudio.core.errors import LmstudioError

Group = Literal["readers", "smoothing", "exporters", "encoders", "models", "panels"]
GROUPS: tuple[Group, ...] = get_args(Group)


class PluginError(LmstudioError):
    """An installed plugin cannot be loaded."""


@dataclass(frozen=True)
class PluginStatus:
    """An installed plugin. `error_message` is empty if it loads."""

    group: Group
    name: str
    package: str
    error_message: str


@cache
def _get_entry_points(group: Group) -> dict[str, EntryPoint]:
    """Return the entry points of `group` by name. Built-ins come first, and other packages override them."""
    entries = entry_points(group=f"lmstudio.{group}")
    builtin_first = sorted(entries, key=lambda entry: (not entry.module.startswith("lmstudio."), entry.name))
    return {entry.name: entry for entry in builtin_first}


def _get_package_name(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def list_plugins(group: Group) -> list[str]:
    """Return the names of the installed plugins of `group`, without importing them."""
    return list(_get_entry_points(group))


def load_plugin(group: Group, name: str) -> Any:
    """Import and return the plugin `name` of `group`, or raise PluginError."""
    entry = _get_entry_points(group)[name]
    try:
        return entry.load()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise PluginError(f"the plugin {name} from {_get_package_name(entry)} is broken ({cause})") from error


def load_plugins(group: Group) -> tuple[dict[str, Any], list[PluginStatus]]:
    """Return the plugins of `group` that load, by name, and the status of every installed plugin."""
    loaded, statuses = {}, []
    for name, entry in _get_entry_points(group).items():
        error_message = ""
        try:
            loaded[name] = load_plugin(group, name)
        except PluginError as error:
            error_message = str(error)
        statuses.append(PluginStatus(group, name, _get_package_name(entry), error_message))
    return loaded, statuses
