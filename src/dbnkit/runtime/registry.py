"""Parts that users choose by name, each imported only when it is chosen."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from dbnkit.runtime.errors import DbnkitError, unknown_name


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
    for name in settings:
        if not known:
            raise DbnkitError(f"'{name}' is no setting of {title}, which has none. Leave it out.")
        if name not in known:
            raise unknown_name("setting", name, known, title)


_imported = cache(pkgutil.resolve_name)
