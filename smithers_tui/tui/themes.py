"""The two themes of our own, the choice that is remembered, and each role's style under any theme."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

DARK = Theme(
    name="smithers-dark",
    primary="#7aa2f7",
    secondary="#7dcfff",
    accent="#bb9af7",
    success="#9ece6a",
    warning="#e0af68",
    error="#f7768e",
    foreground="#d5daf0",
    background="#16171f",
    surface="#1d1f2b",
    panel="#262a3b",
    dark=True,
)
LIGHT = Theme(
    name="smithers-light",
    primary="#2757c4",
    secondary="#0b6e87",
    accent="#7444c0",
    success="#1d7a37",
    warning="#946200",
    error="#c2263c",
    foreground="#22252e",
    background="#fbfbfc",
    surface="#f0f1f5",
    panel="#e3e6ee",
    dark=False,
)
Palette = Mapping[str, Style]


def _choice_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "smithers-tui", "theme")


def remembered() -> str:
    with suppress(OSError, ValueError):
        return _choice_file().read_text().strip()
    return DARK.name


def remember(name: str) -> None:
    with suppress(OSError):
        _choice_file().parent.mkdir(parents=True, exist_ok=True)
        _choice_file().write_text(f"{name}\n")


def palette_of(theme: Theme, variables: Mapping[str, str]) -> Palette:
    """Styles by role, and by the few that only the TUI has. Other themes' colours are evened out to read as text."""
    ground, ink = Color.parse(variables["background"]), Color.parse(variables["foreground"])
    prefix = "" if theme in (DARK, LIGHT) else "text-"
    blue, cyan, violet, green, amber, red = (
        Color.parse(variables[prefix + name])
        for name in ("primary", "secondary", "accent", "success", "warning", "error")
    )
    native = ground.ansi is not None

    def tint(color: Color, amount: float) -> Style:
        return Style(reverse=True) if native else Style(bgcolor=ground.blend(color, amount).rich_color)

    def pen(color: Color, **attributes: bool) -> Style:
        return Style(color=color.rich_color, **attributes)  # type: ignore[arg-type]

    dim = Style(dim=True) if native else pen(ground.blend(ink, 0.62))
    palette = {
        "": Style(),
        "dim": dim,
        "track": Style(dim=True) if native else pen(ground.blend(ink, 0.2)),
        "bold": Style(bold=True),
        "accent": pen(violet),
        "key": pen(cyan),
        "pass": pen(green, bold=True),
        "fail": pen(red, bold=True),
        "incon": pen(amber, bold=True),
        "run": pen(blue, bold=True),
        "minus": pen(red),
        "plus": pen(green),
        "minus-word": pen(red, bold=True) + tint(red, 0.2),
        "plus-word": pen(green, bold=True) + tint(green, 0.2),
        "tab": pen(blue, bold=True, reverse=True),
        "cursor": tint(blue, 0.22),
        "resting-cursor": Style(bold=True) if native else tint(ink, 0.08),
    }
    if not os.environ.get("NO_COLOR"):
        return palette
    # As greys, red would be fainter than green. What needs attention must stand out by weight instead.
    strong, changed = pen(ink, bold=True), pen(ink, bold=True, underline=True)
    weights = {"pass": dim, "fail": strong, "incon": strong + Style(italic=True), "run": strong}
    return palette | weights | {"minus": pen(ink), "plus": pen(ink), "minus-word": changed, "plus-word": changed}
