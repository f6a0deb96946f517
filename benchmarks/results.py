"""Rows of results, and the file that keeps them."""

import json
import math
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from benchmarks.timing import Outcome

FOLDER = Path(__file__).parents[1] / "build" / "benchmarks"
_TIE_SECONDS = 0.0002  # "never slower" gives or takes this much


@dataclass(frozen=True)
class Ratio:
    case: str
    ours: float
    rival: float
    rival_name: str
    target: float | None
    is_in_mean: bool
    fault: str
    field: dict[str, tuple[float, str]]  # each rival's seconds and fault

    @property
    def ratio(self):
        return self.rival / self.ours

    @property
    def is_met(self):
        if self.target is None:
            return None
        return self.ratio >= self.target or (self.target == 1 and self.ours <= self.rival + _TIE_SECONDS)


@dataclass(frozen=True)
class Figure:
    case: str
    value: float
    unit: str = ""
    least: float | None = None
    most: float | None = None
    note: str = ""
    fault: str = ""

    @property
    def is_met(self):
        if self.least is None and self.most is None:
            return None
        return (self.least or -math.inf) <= self.value <= (self.most or math.inf)


class RivalTimes:
    """Each race's outcomes, from this run and from earlier ones."""

    def __init__(self, earlier, may_reuse):
        self.earlier, self.may_reuse = earlier, may_reuse
        self.fresh, self.has_reused = {}, False

    def recall(self, race):
        if race not in self.fresh and self.may_reuse and race in self.earlier:
            self.has_reused = True
            return self.earlier[race]
        return self.fresh.get(race)

    def remember(self, race, outcomes):
        self.fresh[race] = outcomes


class Results:
    """The latest rows of each suite. A run replaces only the suites that it runs."""

    def __init__(self, shrink, may_reuse, only_avx2=False):
        name = "results" + "-avx2" * only_avx2 + f"-shrink-{shrink}" * (shrink > 1) + ".json"
        self.path = FOLDER / name
        stored = json.loads(self.path.read_text()) if self.path.exists() else {"suites": {}, "rivals": {}}
        self.suites = stored["suites"]
        earlier = {
            race: {name: Outcome(**outcome) for name, outcome in outcomes.items()}
            for race, outcomes in stored["rivals"].items()
        }
        self.rival_times = RivalTimes(earlier, may_reuse)
        self._started = datetime.now().isoformat(timespec="seconds")

    def save(self, suite, rows, machine):
        self.suites[suite] = {
            "run": self._started,
            "machine": machine,
            "has_reused_times": self.rival_times.has_reused,
            "ratios": [asdict(row) for row in rows if isinstance(row, Ratio)],
            "figures": [asdict(row) for row in rows if isinstance(row, Figure)],
        }
        rivals = {
            race: {name: vars(outcome) for name, outcome in outcomes.items()}
            for race, outcomes in (self.rival_times.earlier | self.rival_times.fresh).items()
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        stored = {"suites": self.suites, "rivals": rivals}
        self.path.write_text(json.dumps(stored, indent=1, default=lambda array: array.tolist()))

    def ratios(self, suite):
        return [Ratio(**row) for row in self.suites[suite]["ratios"]]

    @property
    def is_one_run(self):
        suites = self.suites.values()
        return len({suite["run"] for suite in suites}) == 1 and not any(s["has_reused_times"] for s in suites)
