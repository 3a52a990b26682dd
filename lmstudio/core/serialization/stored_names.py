"""The names of dataclasses and their fields in saved files and JSON, independent of the Python names.

Field names are declared by position, so a field can be renamed in Python without changing any output.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import lmstudio.core

_TYPES: dict[str, type] = {}
_FIELD_NAMES: dict[type, dict[str, str]] = {}


def serialized[Class: type](field_names: str) -> Callable[[Class], Class]:
    """Declare the serialized names of a dataclass's fields, separated by spaces and in field order.

    Inherited fields take their names from the declaration on the base class.
    """

    def register(cls: Class) -> Class:
        inherited = _FIELD_NAMES.get(cls.__mro__[1], {})
        names, attributes = [*inherited, *field_names.split()], [field.name for field in fields(cls)]
        if not len(set(names)) == len(names) == len(attributes):
            raise TypeError(f"{cls.__name__} needs {len(attributes)} distinct serialized names, got {names}")
        _FIELD_NAMES[cls] = dict(zip(names, attributes, strict=True))
        return cls

    return register


def stored[Class: type](type_name: str, field_names: str) -> Callable[[Class], Class]:
    """Allow a dataclass of the core in saved files as `type_name`, with `field_names` as in `serialized`.

    If the class has a `validate()` method, it is called on saving and on loading.
    """

    def register(cls: Class) -> Class:
        if _TYPES.setdefault(type_name, cls) is not cls:
            raise TypeError(f"two stored types are named {type_name}")
        return serialized(field_names)(cls)

    return register


def get_field_names(cls: type) -> Mapping[str, str]:
    """Return a mapping from each serialized field name of `cls` to its Python attribute name."""
    for base in cls.__mro__:
        if base in _FIELD_NAMES:
            return _FIELD_NAMES[base]
    raise TypeError(f"{cls.__name__} has no serialized field names")


def get_field_values(instance: object) -> dict[str, Any]:
    """Return the field values of `instance` by serialized name."""
    return {name: getattr(instance, attribute) for name, attribute in get_field_names(type(instance)).items()}


def create_instance[Instance](cls: type[Instance], values: Mapping[str, Any]) -> Instance:
    """Return an instance of `cls` from field `values` by serialized name."""
    attributes = get_field_names(cls)
    return cls(**{attributes[name]: value for name, value in values.items()})


def to_serialized(value: Any) -> Any:
    """Convert the dataclasses in `value` recursively to dictionaries keyed by serialized name."""
    if is_dataclass(value):
        return {name: to_serialized(item) for name, item in get_field_values(value).items()}
    return tuple(map(to_serialized, value)) if isinstance(value, tuple) else value


def get_stored_name(cls: type) -> str:
    """Return the type name of `cls` in saved files."""
    for type_name, registered_class in _TYPES.items():
        if registered_class is cls:
            return type_name
    raise ValueError(f"{cls.__name__} is not a stored type")


def get_stored_type(name: str) -> type | None:
    """Return the class stored as `name`, importing core modules only until it is registered."""
    modules = pkgutil.walk_packages(lmstudio.core.__path__, "lmstudio.core.")
    while name not in _TYPES and (module := next(modules, None)):
        import_module(module.name)
    return _TYPES.get(name)
