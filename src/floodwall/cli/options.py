"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="OUT", help="A .csv or .parquet file, or - for CSV on standard output."),
]
Data = Annotated[Path | None, typer.Option(metavar="PATH", help="A flow file, or a folder of them, to train on.")]
Inputs = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input.")]
InputsOrServed = Annotated[
    list[Path] | None, typer.Argument(metavar="[PATH]...", help="Files, folders or -. By default, the served traffic.")
]
Version = Annotated[str, typer.Argument(metavar="VERSION", help="As `floodwall models` lists it, or its start.")]
ModelVersion = Annotated[
    str | None, typer.Option("--model", metavar="VERSION", help="Use this model in the champion's place.")
]
CaptureAs = Annotated[
    Literal["packets", "outer-packets", "exports"] | None,
    typer.Option(
        "--as", help="How to read a capture. By default: exports if it holds only those, else mirrored packets."
    ),
]
Dates = Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="For dates like 1/2/2024.")]
