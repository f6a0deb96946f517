"""The library's options, as someone who types flags knows them."""

import shlex

_FLAGS = {"k": "-k", "random_state": "--seed", "n_jobs": "--jobs", "level": "--interval"}


def as_flag(option: str, value: object) -> str:
    """`task='regression'` is typed as `--task regression`."""
    if value is False:
        return f"--no-{option.replace('_', '-')}"
    flag = _FLAGS.get(option, f"--{option.replace('_', '-')}")
    values = [] if value is ... else value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(each))}" for each in values) or flag
