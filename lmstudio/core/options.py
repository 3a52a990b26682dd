"""Settings as frozen dataclasses, whose fields generate the window's forms and the commands' flags."""

import inspect
import math
import os
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from types import NoneType
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

from lmstudio.core.errors import OptionError


def option[Value](
    default: Value,
    help: str,
    *,
    label: str = "",
    placeholder: str = "automatic",
    least: float | None = None,
    most: float | None = None,
) -> Value:
    """Declare a user-settable field with a `default`, and optional inclusive bounds `least` and `most`.

    `help` is one sentence for the tooltip and --help. `label` defaults to the capitalized field name.
    A form shows `placeholder` for the value None.
    """
    return field(
        default=default,
        metadata={"help": help, "label": label, "placeholder": placeholder, "least": least, "most": most},
    )


@dataclass(frozen=True)
class OptionSpec:
    """The description of one field. `value_type` is bool, int, float, str, or a tuple of `item_type`."""

    name: str
    label: str
    placeholder: str
    help: str
    default: Any
    value_type: type
    item_type: type
    choices: tuple[str, ...]
    is_optional: bool
    minimum: float | None
    maximum: float | None
    annotation: Any

    @property
    def flag(self) -> str:
        return "--" + self.name.rstrip("_").replace("_", "-")

    def parse(self, text: str) -> Any:
        """Parse user-typed `text`. Blank text gives the default, and tuple items are separated by commas."""
        if not text.strip():
            return self.default
        try:
            if self.value_type is tuple:
                return tuple(self.item_type(part.strip()) for part in text.split(","))
            return self.value_type(text.strip())
        except ValueError:
            raise self._create_type_error(text) from None

    def validate_value(self, value: Any) -> Any:
        """Return `value` converted to the field's type, or raise OptionError.

        Saved files accept only the exact type, so 1 becomes True in a boolean field.
        """
        if value is None and self.is_optional:
            return None
        if self.value_type is not tuple:
            return self._validate_item(value)
        if isinstance(value, str):
            value = self.parse(value)
        elif not hasattr(value, "__iter__"):
            value = (value,)
        return value if value is None else tuple(map(self._validate_item, value))

    def _validate_item(self, value: Any) -> Any:
        if self.item_type is bool:
            if not (hasattr(value, "__float__") and value in (0, 1)):
                raise OptionError(f"{self.label} is True or False, not {value!r}")
            return bool(value)
        if self.item_type is str:
            if self.choices and value not in self.choices:
                raise OptionError(f"{self.label} is one of {', '.join(self.choices)}, not {value!r}")
            if not (isinstance(value, str | os.PathLike) or hasattr(value, "__index__")):
                raise OptionError(f"{self.label} takes text, not {value!r:.60}")
            return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
        if not (
            hasattr(value, "__index__" if self.item_type is int else "__float__") and math.isfinite(value)
        ):
            raise self._create_type_error(value)
        number = self.item_type(value)
        if self.minimum is not None and number < self.minimum:
            raise OptionError(f"{self.label} must be at least {self.minimum:g}, not {number:g}")
        if self.maximum is not None and number > self.maximum:
            raise OptionError(f"{self.label} must be at most {self.maximum:g}, not {number:g}")
        return number

    def _create_type_error(self, value: object) -> OptionError:
        type_name = {int: "whole number", float: "number"}.get(self.item_type, "name")
        expected = f"{type_name}s separated by commas" if self.value_type is tuple else f"a {type_name}"
        return OptionError(f"{self.label} takes {expected}, not {value!r}")


def get_option_specs(settings_class: type) -> list[OptionSpec]:
    """Return a spec for each field of `settings_class` that was declared with `option`."""
    return list(_build_option_specs(settings_class))


@cache
def _build_option_specs(settings_class: type) -> tuple[OptionSpec, ...]:
    hints = get_type_hints(settings_class)
    specs = []
    for dataclass_field in fields(settings_class):
        if "help" not in dataclass_field.metadata:
            continue
        hint = hints[dataclass_field.name]
        is_optional = get_origin(hint) is Union and NoneType in get_args(hint)
        hint = get_args(hint)[0] if is_optional else hint
        choices = get_args(hint) if get_origin(hint) is Literal else ()
        value_type = str if choices else get_origin(hint) or hint
        metadata = dataclass_field.metadata
        specs.append(
            OptionSpec(
                name=dataclass_field.name,
                label=metadata["label"] or dataclass_field.name.rstrip("_").replace("_", " ").capitalize(),
                placeholder=metadata["placeholder"],
                help=metadata["help"],
                default=dataclass_field.default,
                value_type=value_type,
                item_type=get_args(hint)[0] if value_type is tuple else value_type,
                choices=choices,
                is_optional=is_optional,
                minimum=metadata["least"],
                maximum=metadata["most"],
                annotation=hints[dataclass_field.name],
            )
        )
    return tuple(specs)


class Settings:
    """Base class of settings dataclasses. It validates and converts the values on construction."""

    def __post_init__(self) -> None:
        for spec in get_option_specs(type(self)):
            object.__setattr__(self, spec.name, spec.validate_value(getattr(self, spec.name)))


def pop_options[Made: "Settings"](settings_class: type[Made], kwargs: dict[str, Any]) -> Made:
    """Create a `settings_class` from the matching keys of `kwargs`, and remove those keys."""
    names = [dataclass_field.name for dataclass_field in fields(cast(Any, settings_class))]
    return settings_class(**{name: kwargs.pop(name) for name in names if name in kwargs})


def expand_signature[Function: Callable[..., Any]](*settings_classes: type) -> Callable[[Function], Function]:
    """Return a decorator that documents `**options` as the fields of `settings_classes`.

    The fields appear in the function's signature, its docstring and the generated stub.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        *parameters, _ = signature.parameters.values()
        keywords: dict[str, OptionSpec] = {}
        for spec in (spec for cls in settings_classes for spec in get_option_specs(cls)):
            if spec.name not in signature.parameters:
                keywords.setdefault(spec.name, spec)
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=spec.default, annotation=spec.annotation
            )
            for name, spec in keywords.items()
        ]
        cast(Any, function).__signature__ = signature.replace(parameters=parameters)
        lines = [f"{name}: {spec.help}" for name, spec in keywords.items()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return decorate


def reject_unknown_options(kwargs: Mapping[str, Any], owner: str) -> None:
    """Raise OptionError, naming `owner`, if any `kwargs` remain unconsumed."""
    if kwargs:
        names = ", ".join(name.rstrip("_").replace("_", "-") for name in kwargs)
        raise OptionError(f"{owner} has no option {names}")
