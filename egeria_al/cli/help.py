"""Listing the commands in the help, in the order in which they are used."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Begin": ("demo", "init", "set", "status"),
    "Teach it": ("label", "labels", "classes"),
    "Map": ("map", "edits"),
    "The next flight": ("add", "surveys", "images"),
    "Audit and report": ("audit", "field", "change", "report", "evidence"),
    "Models and batches": ("train", "classify"),
    "Share": ("merge", "pack"),
    "Experiments": ("simulate", "compare", "sizes"),
}


class InOrderOfWork(TyperGroup):
    """A command group whose help lists its commands under the headings of `SECTIONS`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write each section's commands, each with the first line of its help."""
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                summaries = ((self.commands[name].help or "").partition("\n")[0] for name in names)
                formatter.write_dl([(name.ljust(width), text) for name, text in zip(names, summaries, strict=True)])
