"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .parquet file to write.")]
Data = Annotated[Path | None, typer.Option(metavar="PATH", help="A flow file, or a folder of them, to train on.")]
