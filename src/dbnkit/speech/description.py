"""A speech network as its user writes it: a short TOML text that names each variable's parents."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import attrs
from attrs.validators import and_, ge, in_, instance_of, le, optional

from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.speech.front_end import MOST_BANDS
from dbnkit.speech.phones import FEATURES
from dbnkit.structure.node import Node, as_nodes
from dbnkit.structure.structure import topological_order

PHONE_STATE = ("phone", "state")
SPELLED = (*PHONE_STATE, "left", "right", "word")
"""The variables that a pronunciation and a position in it fix."""
TRANSITION = "phone_transition"
RESERVED = (
    *SPELLED,
    TRANSITION,
    *("automaton", "origin", "token", "pronunciation", "position", "word_transition"),
    *("sound", "component"),
)
STARTS = ("residual", "rate", "noise", *FEATURES)
MOST_COMBINATIONS = 64
"""How many joint values the hidden variables may have."""

_FOLDER = files("dbnkit.speech") / "networks"


def _whole(least: int, most: int) -> Any:
    return and_(instance_of(int), ge(least), le(most))


@attrs.frozen(kw_only=True)
class Hidden:
    """A hidden variable. `start` names the rule that first labels the training frames with it."""

    parents: tuple[Node, ...] = attrs.field(default=(), converter=as_nodes)
    start: str = attrs.field(default="residual", validator=in_(STARTS))
    states: int = attrs.field(default=2, validator=_whole(2, MOST_COMBINATIONS))
    static: bool = attrs.field(default=False, validator=instance_of(bool))

    @property
    def labels(self) -> tuple[str | int, ...]:
        return tuple(FEATURES.get(self.start, range(self.states)))


@attrs.frozen(kw_only=True)
class Observed:
    """A band of the spectrum: a mixture of at most `components` Gaussians, given its parents."""

    parents: tuple[Node, ...] = attrs.field(converter=as_nodes)
    components: int = attrs.field(default=16, validator=_whole(1, 1024))


@attrs.frozen(kw_only=True)
class Description:
    """What to train. A parent that is no variable here is a column of the manifest."""

    observed: Mapping[str, Observed]
    hidden: Mapping[str, Hidden] = attrs.field(factory=dict)
    transition_parents: tuple[Node, ...] = attrs.field(default=PHONE_STATE, converter=as_nodes)
    projection: bool = attrs.field(default=True, validator=instance_of(bool))
    adaptation: bool = attrs.field(default=False, validator=instance_of(bool))
    learn_parents: bool = attrs.field(default=False, validator=instance_of(bool))
    added_voices: bool = attrs.field(default=False, validator=instance_of(bool))
    added_noise: int | None = attrs.field(default=None, validator=optional(_whole(-10, 60)))

    def __attrs_post_init__(self) -> None:
        if not 1 <= len(self.observed) <= MOST_BANDS:
            raise DbnkitError(f"It needs from 1 to {MOST_BANDS} [observed.NAME] sections.")
        names = [*RESERVED, *self.observed, *self.hidden]
        if taken := [name for name in names if names.count(name) > 1 or "[" in name]:
            raise DbnkitError(f"A variable cannot be called '{taken[0]}'. Choose another name.")
        combinations = 1
        for hidden in self.hidden.values():
            combinations *= len(hidden.labels)
        if combinations > MOST_COMBINATIONS:
            raise DbnkitError(f"Its hidden variables have over {MOST_COMBINATIONS} joint values.")
        for name, parents in self.families.items():
            self._check_family(name, parents)
        topological_order(self.families)

    @property
    def families(self) -> Mapping[str, tuple[Node, ...]]:
        return {
            **{name: hidden.parents for name, hidden in self.hidden.items()},
            TRANSITION: self.transition_parents,
            **{name: observed.parents for name, observed in self.observed.items()},
        }

    @property
    def columns(self) -> list[str]:
        """The manifest's columns that are parents."""
        parents = (node.name for family in self.families.values() for node in family)
        return list(filter(self.is_free, dict.fromkeys(parents)))

    def is_free(self, name: str) -> bool:
        """Whether a column of the manifest could be a variable of this name."""
        return name not in (*RESERVED, *self.families) and "[" not in name

    def _check_family(self, name: str, parents: tuple[Node, ...]) -> None:
        static = {*self.columns, *(each for each, hidden in self.hidden.items() if hidden.static)}
        allowed = {Node(each) for each in static}
        if name not in static:
            allowed |= {Node(each) for each in (*PHONE_STATE, "left", "right", *self.hidden)}
        if name in self.observed:
            allowed.add(Node("word"))
            if not set(as_nodes(PHONE_STATE)) <= set(parents):
                raise DbnkitError(f"The parents of '{name}' must include 'phone' and 'state'.")
        elif name in self.hidden and name not in static:
            allowed |= {Node(each, 1) for each in (*self.hidden, TRANSITION) if each not in static}
        for parent in parents:
            if parent not in allowed or parents.count(parent) > 1:
                raise DbnkitError(
                    f"'{parent}' cannot be a parent of '{name}'. Choose, once each, from the "
                    f"manifest's columns and {listing(sorted(map(str, allowed)), most=30)}."
                )


def network_names() -> list[str]:
    """The names of the networks that come with dbnkit."""
    return sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir())


def network_text(name: str) -> str:
    """The description of a network that comes with dbnkit, to copy and change."""
    if name not in network_names():
        raise unknown_name("speech network", name, network_names())
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def parse_description(text: str, source: str) -> Description:
    try:
        settings = tomllib.loads(text)
        sections = {
            key: {
                name: _built(kind, fields, f"[{key}.{name}]")
                for name, fields in _section(settings.get(key, {}), key).items()
            }
            for key, kind in (("observed", Observed), ("hidden", Hidden))
        }
        description: Description = _built(Description, settings | sections, "the top section")
    except (ValueError, RecursionError) as error:
        raise DbnkitError(f"{source} is not a speech network: {str(error).rstrip('.')}.") from None
    return description


def _section(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DbnkitError(f"{where} must be a section, such as [observed.observation].")
    return value


def _built(kind: Any, fields: object, where: str) -> Any:
    settings = _section(fields, where)
    for key in settings:
        if key not in attrs.fields_dict(kind):
            raise unknown_name("setting", key, attrs.fields_dict(kind), where)
    try:
        return kind(**settings)
    except DbnkitError:
        raise
    except (TypeError, ValueError) as error:
        raise DbnkitError(f"In {where}, {error.args[0]}") from None
