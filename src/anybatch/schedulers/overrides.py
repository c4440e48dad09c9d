"""The `site` setting, with which a user overrides what is discovered."""

import re
from collections.abc import Mapping

from anybatch.errors import ConfigError
from anybatch.model.site import Finding
from anybatch.model.units import nearest

OVERRIDDEN = "the site setting"
# A key's values, as a pattern and in words.
SiteKeys = Mapping[str, tuple[str, str]]
COUNT = (r"[1-9]\d{0,8}", "a whole number of at least 1")


def one_of(*words: str) -> tuple[str, str]:
    return "|".join(words), f"{', '.join(words[:-1])} or {words[-1]}"


def check(overrides: Mapping[str, str], keys: SiteKeys, scheduler: str) -> None:
    for key, value in overrides.items():
        if key not in keys:
            raise ConfigError(
                f"The site setting has no key {key!r} on {scheduler}. Did you mean {nearest(key, keys)!r}? "
                f"The keys are: {', '.join(keys)}."
            )
        if not re.fullmatch(keys[key][0], value, re.I | re.A):
            raise ConfigError(f"The site setting has {key}={value!r}, but on {scheduler} {key} is {keys[key][1]}.")


def finding(overrides: Mapping[str, str], key: str, value: object, source: str | None) -> Finding:
    """The user's value if they gave one. With no `source`, ours is an assumption."""
    if key in overrides:
        return Finding(key, overrides[key], OVERRIDDEN)
    return Finding(key, str(value), source or "assumed")
