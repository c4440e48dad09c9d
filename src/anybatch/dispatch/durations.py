"""How long the jobs of each name have taken so far."""

from dataclasses import dataclass

_RUNS_TO_TRUST = 3


@dataclass(slots=True)
class Seen:
    count: int = 0
    mean: float = 0.0
    """Of about the last ten."""
    longest: float = 0.0
    trusted: bool = True
    """False once a job of this name was cut short in an allocation that it was expected to fit."""


class Durations(dict[str, Seen]):
    def observe(self, name: str, seconds: float) -> None:
        seen = self.setdefault(name, Seen())
        seen.count += 1
        seen.mean += (seconds - seen.mean) / min(seen.count, 10)
        seen.longest = max(seen.longest, seconds)

    def expected(self, name: str) -> float:
        """A name not seen to finish may take any time."""
        return seen.mean if (seen := self.get(name)) else float("inf")

    def likely_fits(self, name: str, declared: float, left: float) -> bool:
        """Whether a job should be trusted to a used allocation, which has `left` seconds."""
        if left >= declared - min(declared / 10, 600):
            return True
        seen = self.get(name)
        if seen is None or seen.count < _RUNS_TO_TRUST or not seen.trusted:
            return False
        return 2 * seen.longest + min(60, declared / 4) <= left

    def distrust(self, name: str) -> None:
        if seen := self.get(name):
            seen.trusted = False
