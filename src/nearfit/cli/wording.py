"""The library's messages, reworded for someone who types flags and passes whole files."""

import re
import shlex

_FLAGS = {"k": "-k", "random_state": "--seed", "n_jobs": "--jobs", "level": "--interval"} | {
    name: f"--{name.replace('_', '-')}"
    for name in (
        *("weights", "aggregate", "metric", "scale", "ties", "tie_break", "class_weight", "sample_weight"),
        *("groups", "task", "se", "folds", "test", "max_scored"),
        *("separator", "decimal", "encoding", "date_order", "sheet", "header_row", "text"),
    )
}
# Matched first and left alone: a user's names and values, and the echo of a formula.
_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
_THEIRS = rf"{_QUOTED}|\n    .*"
_VALUE = rf"{_QUOTED}|\.\.\.|[-+\w]+(?:\.\d[-+\w]*)?(?:\([^()]*\))?"
_BARE = "|".join(name for name in _FLAGS if "_" in name)  # the others are also plain words
_OPTION = re.compile(
    rf"{_THEIRS}| \(n_samples=\d+\)|(?<!\S)(?:(?P<name>{'|'.join(_FLAGS)})=(?P<value>{_VALUE})"
    rf"(?: \(--[-a-z]+\))?|(?P<bare>{_BARE})\b(?!=|\.\w))"
)
_ROW = re.compile(rf"{_THEIRS}|\b(?P<word>[Rr]ow) (?P<number>\d+)\b")


def as_flag(option: str, value: object) -> str:
    """`task='regression'` is typed as `--task regression`."""
    flag = _FLAGS.get(option, f"--{option.replace('_', '-')}")
    values = [] if value is ... else value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(each))}" for each in values) or flag


def in_flags(message: str) -> str:
    """`task='regression'` becomes `--task regression`."""

    def reword(found: re.Match[str]) -> str:
        if found["bare"]:
            return _FLAGS[found["bare"]]
        if not found["name"]:
            return "" if found[0].startswith(" (") else found[0]
        flag, value = _FLAGS[found["name"]], found["value"]
        if value == "...":
            return flag
        is_text = value[0] in "'\""
        return f"{flag} {shlex.quote(value[1:-1]) if is_text else value}"

    return _OPTION.sub(reword, message)


def with_rows_from(first_row: int, message: str) -> str:
    """A message about one batch, with its rows numbered as in the whole file."""
    return _ROW.sub(lambda m: f"{m['word']} {int(m['number']) + first_row}" if m["word"] else m[0], message)
