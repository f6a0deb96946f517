"""Groups of flags that several commands share, declared once and shown under their own headings."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

from typer.core import TyperCommand


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as its fields, and give the command the dataclass."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**flags: Any) -> None:
        built = {name: groups[name](**{field: flags.pop(field) for field in fields[name]}) for name in groups}
        command(**flags, **built)

    parameters = [
        flag.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        for flag in (fields[name].values() if name in groups else [parameter])
    ]
    flat.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


class SectionedCommand(TyperCommand):
    """Plain help that honours `rich_help_panel`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name}s"
            if record := parameter.get_help_record(ctx):
                name, text = record
                if parameter.param_type_name == "argument":  # all are required, and all are text
                    name, text = parameter.metavar or name, text.removesuffix("[required]")
                sections.setdefault(heading.capitalize(), []).append((name, text))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
