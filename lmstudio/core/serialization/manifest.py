"""Convert objects to and from the JSON manifest, which refers to arrays and tables by member name."""

from functools import cache
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.runtime.memory_mapping import get_memory_map, iter_arrays
from lmstudio.core.serialization.members import Member
from lmstudio.core.serialization.migrations import REMOVED_TYPES, migrate_fields
from lmstudio.core.serialization.stored_names import (
    create_instance,
    get_field_names,
    get_field_values,
    get_stored_name,
    get_stored_type,
)

_MEMBER_TYPES = (
    ("array", np.ndarray, "npy"),
    ("table", pl.DataFrame, "arrow"),
    ("column", pl.Series, "arrow"),
)
_get_type_hints = cache(get_type_hints)


class NewerFormatError(Exception):
    """The file is valid, but has a version, type or field that this release does not support."""


class ManifestWriter:
    """Encodes objects. It applies the reader's validation, so that every saved file can be loaded."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.members: dict[str, Member] = {}
        self._references: dict[int, dict[str, Any]] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON form of `value`, adding its objects to `objects` and its arrays to `members`."""
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"map": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if id(value) not in self._references:
            self._references[id(value)] = self._store_object(value)
        return self._references[id(value)]

    def _store_object(self, value: Any) -> dict[str, Any]:
        for tag, member_type, suffix in _MEMBER_TYPES:
            if isinstance(value, member_type):
                name = f"{len(self.members)}.{suffix}"
                self.members[name] = value
                return {tag: name}
        try:
            name = get_stored_name(type(value))
            values = get_field_values(value)
            _require_types(type(value), values)
            # Mapped arrays were created or validated by this library, and validating would page them all in.
            if all(get_memory_map(array) is None for array in iter_arrays(value)):
                _validate_instance(value)
        except ValueError as error:
            raise InputError(f"the {type(value).__name__} cannot be saved: {error}") from None
        encoded = {field: self.encode(field_value) for field, field_value in values.items()}
        self.objects.append({"type": name, "fields": encoded})
        return {"object": len(self.objects) - 1}


class ManifestReader:
    """Reconstructs objects from a manifest and the loaded `members` of its zip."""

    def __init__(self, members: dict[str, Any]) -> None:
        self._members = members
        self._objects: list[Any] = []

    def build_root(self, manifest: dict[str, Any], validate: bool) -> Any:
        """Return the root object of `manifest`. Without `validate`, no array data is accessed."""
        for record in manifest["objects"]:
            if record["type"] in REMOVED_TYPES:
                self._objects.append(None)
                continue
            cls = get_stored_type(record["type"])
            if cls is None:
                raise NewerFormatError(f"unknown type {record['type']!s:.40}")
            values = {name: self._decode(value) for name, value in record["fields"].items()}
            values = migrate_fields(record["type"], values, manifest["version"])
            if unknown_fields := values.keys() - get_field_names(cls).keys():
                raise NewerFormatError(f"{record['type']} has the unknown field {min(unknown_fields):.40}")
            _require_types(cls, values)
            self._objects.append(create_instance(cls, values))
            if validate:
                _validate_instance(self._objects[-1])
        return self._decode(manifest["root"])

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self._decode(item) for item in value)
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "map":
            return {self._decode(key): self._decode(item) for key, item in content}
        if tag == "object":
            return self._objects[content]
        member = self._members[content]
        return member.to_series() if tag == "column" else member


def _require_types(cls: type, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if not _matches_type(value, _get_type_hints(cls)[get_field_names(cls)[name]]):
            raise ValueError(f"{cls.__name__}.{name} has the wrong type")


def _validate_instance(instance: Any) -> None:
    if hasattr(instance, "validate"):
        instance.validate()


def _matches_type(value: Any, hint: Any) -> bool:
    """Return whether `value` matches the annotation `hint`, or will after it is saved and loaded."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(value, np.generic | list):
        value = tuple(value) if isinstance(value, list) else value.item()
    if hint is Any:
        return True
    if isinstance(alias := origin or hint, TypeAliasType):
        return _matches_type(value, alias.__value__[arguments] if arguments else alias.__value__)
    if origin is Union:
        return any(_matches_type(value, argument) for argument in arguments)
    if origin is Literal:
        return value in arguments
    expected_type: Any = int | float if hint is float else origin or hint
    if not isinstance(value, expected_type):
        return False
    if origin is tuple:
        item_types = [arguments[0]] * len(value) if arguments[-1] is Ellipsis else arguments
        return len(item_types) == len(value) and all(map(_matches_type, value, item_types, strict=True))
    if origin is dict:
        return all(
            _matches_type(key, arguments[0]) and _matches_type(item, arguments[1])
            for key, item in value.items()
        )
    if origin is np.ndarray:
        (scalar,) = get_args(arguments[1])
        return scalar is Any or np.issubdtype(value.dtype, get_origin(scalar) or scalar)
    return True
