"""What a reader left out of a file or converted in it, which the printout says in one line."""

from nearfit.errors import first_few

_NAMES_SHOWN = 3


class Notes:
    """Each phrase once, in the order of arrival, with the columns that it is about."""

    def __init__(self) -> None:
        self._columns: dict[str, dict[str, None]] = {}

    def add(self, phrase: str, *columns: str) -> None:
        """The columns' names will follow the phrase."""
        self._columns.setdefault(phrase, {}).update(dict.fromkeys(columns))

    def phrases(self) -> tuple[str, ...]:
        return tuple(f"{phrase} {_listed([*names])}".rstrip() for phrase, names in self._columns.items())


def _listed(names: list[str]) -> str:
    return first_few((repr(name[:40]) for name in names), _NAMES_SHOWN)
