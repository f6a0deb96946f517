"""The command `info`."""

import nearfit
from nearfit.cli.flags import Json, Model
from nearfit.cli.terminal import show_json


def info(model: Model, *, as_json: Json = False) -> None:
    """Show what a saved model is.

    It prints what fitting printed, and the columns that new rows need.

    \b
      nearfit info cars.nf
    """
    from nearfit.tables.formatting import align

    loaded = nearfit.load(model)
    needs = {name: {None: "any", "verbatim": "text"}.get(kind, kind) for name, kind in loaded.kinds.items()}
    if as_json:
        family = "knn" if hasattr(loaded, "explain") else "glm" if hasattr(loaded, "family") else "lm"
        family = family if hasattr(loaded, "predict") else "neighbors"
        show_json({"type": family, **loaded.to_dict(), "needs": needs})
        return
    columns = align([(name, str(kind)) for name, kind in needs.items()], left=(0, 1), gap=2) or ["(none)"]
    print("\n  ".join([f"{loaded!r}\nColumns that new rows need", *columns]), flush=True)
