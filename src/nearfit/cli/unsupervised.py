"""The commands `impute`, `outliers`, `neighbors` and `match` need no response."""

from typing import Annotated

from typer import Argument, Option

from nearfit.cli.flags import Data, Reading, Restrictions, Search

Columns = Annotated[
    str, Argument(metavar="FORMULA", help='The columns that count, as in "~ a + b" or "~ . - id".')
]


def _k(what: str) -> object:
    return Option("-k", "--k", metavar="K", help=what)


def impute(
    data: Data,
    formula: Columns = "~ .",
    *,
    k: Annotated[int, _k("The rows that fill each gap.")] = 10,
    weights: Annotated[str, Option(metavar="NAME", help="distance or uniform.")] = "distance",
    search: Search,
    reading: Reading,
) -> None:
    """Fill the gaps in a table from similar rows.

    Numbers get a mean, and categories a vote. Every other cell stays as it is.

    \b
      nearfit impute penguins.csv -o filled.csv
    """
    from nearfit.cli.searching import impute_file

    impute_file(data, formula, search, reading, k, weights)


def outliers(
    data: Data,
    formula: Columns = "~ .",
    *,
    k: Annotated[int, _k("The neighbours that each row is held against.")] = 20,
    search: Search,
    reading: Reading,
) -> None:
    """Score how odd each row is, and say why.

    It adds score, the local outlier factor, which is near 1 for an ordinary row; outlier, for a score over
    1.5; and the columns that set the row apart from its neighbours.

    \b
      nearfit outliers cars.csv "~ . - origin" -o scored.csv
    """
    from nearfit.cli.searching import outliers_file

    outliers_file(data, formula, search, reading, k)


def neighbors(
    data: Data,
    formula: Columns = "~ .",
    *,
    k: Annotated[int | None, _k("Neighbours for each row. Default: 5.")] = None,
    radius: Annotated[
        float | None, Option(metavar="DISTANCE", help="In place of -k: all rows this near, in scaled units.")
    ] = None,
    search: Search,
    restrictions: Restrictions,
    reading: Reading,
) -> None:
    """List each row's nearest rows.

    Each line has query (a row of DATA, from 0), row (one of its others, or of --from) and distance.

    \b
      nearfit neighbors new.csv --from cars.csv -k 3 -o pairs.csv
    """
    from nearfit.cli.searching import neighbors_file

    neighbors_file(data, formula, search, reading, restrictions, k, radius)


def match(
    data: Data,
    formula: Annotated[
        str,
        Argument(metavar="FORMULA", help='"treated ~ a + b". With --from, all DATA is treated: "~ a + b".'),
    ],
    *,
    k: Annotated[int, _k("Controls for each treated row.")] = 1,
    caliper: Annotated[
        float | None, Option(metavar="DISTANCE", help="The largest distance in a pair, in scaled units.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Let a control serve several treated rows.")] = False,
    search: Search,
    restrictions: Restrictions,
    reading: Reading,
) -> None:
    """Match treated rows to similar controls.

    It writes the pairs, as row numbers from 0, and prints the balance before and after. Without --replace,
    the matching has the least total distance.

    \b
      nearfit match stores.csv "Urban ~ Income + Age" --replace -o pairs.csv
    """
    from nearfit.cli.searching import match_file

    match_file(data, formula, search, reading, restrictions, k, caliper, replace)
