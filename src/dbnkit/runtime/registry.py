"""Parts that users choose by name, each imported only when it is chosen."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from dbnkit.runtime.errors import DbnkitError, unknown_name

_KINDS: Mapping[object, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    Sequence: (list | tuple, "a list"),
    Mapping: (Mapping, "a table of names and values"),
    NoneType: (NoneType, "left out"),
}


def registered(kind: str, name: str, places: Mapping[str, str]) -> Any:
    """What `places[name]`, written as `module:attribute`, stands for."""
    if name not in places:
        raise unknown_name(kind, name, places)
    return _imported(places[name])


@cache
def setting_names(part: Callable[..., Any]) -> tuple[str, ...]:
    """A part's settings are its keyword-only arguments."""
    parameters = inspect.signature(part).parameters.values()
    return tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)


def check_settings(title: str, part: Callable[..., Any], settings: Mapping[str, object]) -> None:
    known = setting_names(part)
    for name, value in settings.items():
        if not known:
            raise DbnkitError(f"'{name}' is no setting of {title}, which has none. Leave it out.")
        if name not in known:
            raise unknown_name("setting", name, known, title)
        annotation = inspect.signature(part).parameters[name].annotation
        kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
        plain = [_KINDS.get(get_origin(kind) or kind) for kind in kinds]
        # A setting of any other type is the part's own to check.
        if all(plain) and not any(isinstance(value, kind[0]) for kind in plain if kind):
            wanted = " or ".join(kind[1] for kind in plain if kind)
            raise DbnkitError(f"The setting '{name}' of {title} must be {wanted}, not {value!r}.")


_imported = cache(pkgutil.resolve_name)
