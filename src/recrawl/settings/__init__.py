"""All settings, and the file `recrawl.toml` that holds them."""

import math
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, ValidationError, ValidationInfo, field_validator, model_validator

from recrawl.budget import Budget, parse_target
from recrawl.errors import RecrawlError, suggest
from recrawl.settings.base import BACKSLASHES, Duration, Section, UnknownKeyError, host_name
from recrawl.settings.fetching import Fetch, Http
from recrawl.settings.logs import Ingest
from recrawl.settings.planning import Costs, Host, Objective, Pilot, Policy, Reserves, Rule, Tier
from recrawl.settings.running import Compute, Storage
from recrawl.settings.sources import Source
from recrawl.storage.places import Place

_UNGROUPED: tuple[str, ...] = ("budget", "target", "first_day", "cycle", "objective", "policy", "min_gain", "sources")
_UNGROUPED += ("lease", "fail_on_error")
_SYNTAX_HINTS = {
    ("Unescaped '\\'", "Invalid hex"): BACKSLASHES,
    ("Invalid value", "Expected newline"): 'text needs plain quotes, as in budget = "2GB"',
    ("Cannot mutate",): "use either a list or [[headed]] entries, not both",
}


class Settings(Section):
    """The keys of `recrawl.toml`, as keyword arguments. Groups are given as dicts."""

    budget: Annotated[Budget, PlainValidator(Budget.parse)] | None = None
    target: Annotated[float, PlainValidator(parse_target)] | None = None
    first_day: Annotated[int, Field(ge=1, le=31)] = 1
    cycle: Duration = timedelta(days=1)
    objective: Objective = "freshness"
    policy: Policy = "auto"
    min_gain: Annotated[float, Field(ge=0)] = 0.0
    lease: Duration | None = None
    fail_on_error: bool = False
    ingest: Ingest = Ingest()
    tiers: dict[str, Tier] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    reserves: Reserves = Reserves()
    pilot: Pilot = Pilot()
    costs: Costs = Costs()
    hosts: dict[str, Host] = Field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    http: Http = Http()
    fetch: Fetch = Fetch()
    compute: Compute = Compute()
    storage: Storage = Storage()

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise RecrawlError("; ".join(map(_in_words, error.errors()))) from None

    @classmethod
    def _known_keys(cls) -> list[str]:
        """The names to suggest for an unknown key. They include those inside groups, since it may only be misplaced."""
        groups = {name: field.default for name, field in cls.model_fields.items()}
        inner = [f"{n}.{key}" for n, group in groups.items() if isinstance(group, Section) for key, _ in group]
        return [*groups, *inner]

    @field_validator("cycle")
    @classmethod
    def _a_minute_or_more(cls, cycle: timedelta) -> timedelta:
        if cycle < timedelta(minutes=1):
            raise ValueError("a cycle is at least a minute")
        return cycle

    @field_validator("hosts", "tiers")
    @classmethod
    def _in_one_spelling(cls, named: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        is_host = info.field_name == "hosts"
        names = [host_name(name) if is_host and name != "*" else name.strip().lower() for name in named]
        _refuse_repeats(names)
        return dict(zip(names, named.values(), strict=True))

    @field_validator("sources")
    @classmethod
    def _each_once(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        _refuse_repeats(source.url for source in sources)
        return sources

    @model_validator(mode="after")
    def _tiers_are_sound(self) -> Self:
        if sum(tier.share or 0 for tier in self.tiers.values()) > 1 + 1e-9:
            raise ValueError("the tiers' shares add up to more than the whole budget")
        for rule in self.rules:
            if rule.tier is not None and rule.tier.lower() not in self.tiers:
                hint = suggest(rule.tier, self.tiers) if self.tiers else f"add [tiers.{rule.tier}]"
                raise ValueError(f"a rule names the unknown tier {rule.tier!r}: {hint}")
        return self

    def spending(self, given: Budget | float | str | None) -> Budget:
        """The given budget, else the setting. A target needs none."""
        if given is None and self.budget is None and self.target is None:
            raise RecrawlError("no budget: give --budget, such as 500, 2GB or 5000credits, or set one in recrawl.toml")
        return Budget.parse(given) if given is not None else self.budget or Budget(math.inf)

    def for_host(self, name: str) -> Host:
        """A host's limits: its own, over those under `"*"`."""
        layers = [self.hosts[key] for key in ("*", name) if key in self.hosts]
        return Host(**{key: getattr(layer, key) for layer in layers for key in layer.model_fields_set})


def _refuse_repeats(names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{twice[0]} is set twice")


def _in_words(problem: Mapping[str, Any]) -> str:
    """One of Pydantic's errors, in the terms of the settings file. The value is not shown, as it may be a secret."""
    place, cause = problem["loc"], problem.get("ctx", {}).get("error")
    where = "".join(f" (number {part + 1})" if isinstance(part, int) else f".{part}" for part in place)
    where = where.removeprefix(".").removesuffix(".[key]")
    what = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").replace("datetime.timedelta(0)", "0")
    if isinstance(cause, UnknownKeyError) and cause.key in _UNGROUPED:
        what = f"{cause.key} belongs at the top of the file, above the first [group]"
    elif isinstance(cause, UnknownKeyError) and place[:1] == ("hosts",) and not {".", "*", ":"} & set(place[1]):
        what += '; a name with dots needs quotes, as in [hosts."shop.example"]'
    elif problem["type"] == "tuple_type":
        what = f"give a list, or head each entry with [[{where}]]" if len(place) == 1 else "give text, or a list of it"
    elif problem["type"] in ("dict_type", "model_type"):
        what = "should be a group of settings, headed with single brackets"
    elif problem["type"] == "missing":
        what = "is required"
    return f"{where}: {what}" if where else what


def allowing_private(settings: Settings, allow: bool) -> Settings:
    """The settings under `--allow-private`, if that was given."""
    http = settings.http.model_copy(update={"allow_private": allow or settings.http.allow_private})
    return settings.model_copy(update={"http": http})


def load_settings(path: Place) -> Settings:
    """The settings in a file, or the defaults where there is none."""
    if not path.exists():
        return Settings()
    content = path.read_bytes()
    try:
        return Settings(**tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise RecrawlError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = next((f"; {hint}" for words, hint in _SYNTAX_HINTS.items() if str(error).startswith(words)), "")
        raise RecrawlError(f"{path}: {error}{hint}") from None
    except RecrawlError as error:
        raise RecrawlError(f"{path}: {error}") from None
