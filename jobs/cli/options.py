"""The arguments and options that several commands share."""

from typing import Annotated, Literal

import typer

from ..ray.job import require_lasting


def lasting(output: str | None) -> str | None:
    """The callback of each option that names a file or folder to write."""
    if output != "-":
        require_lasting(output)
    return output


RecipeName = Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file, or a built-in recipe such as demo.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.steps=200.")]
Out = Annotated[str | None, typer.Option(metavar="DIR", help="A folder or s3:// address. [default: runs/NAME]")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A folder, models:/NAME@champion, hf:NAME or URL#NAME.")]
Ensemble = Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Another model to average with; repeatable.")]
File = Annotated[str, typer.Option(metavar="FILE")]
References = Annotated[list[str], typer.Option(metavar="FILE", help="Repeat it for further references.")]
Output = Annotated[
    str | None, typer.Option("-o", "--output", metavar="FILE", callback=lasting, help="[default: stdout]")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Beam = Annotated[int, typer.Option(min=1, max=1000, help="1 is greedy search.")]
LengthPenalty = Annotated[
    float | None, typer.Option(min=0, max=5, help="Higher favours longer translations. [default: the model's own]")
]
BatchTokens = Annotated[int | None, typer.Option(min=1, help="Source tokens at once. [default: suits the device]")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16; with CTranslate2, also int8.")]
Engine = Annotated[Literal["torch", "ctranslate2"], typer.Option()]
From = Annotated[str | None, typer.Option("--from", metavar="LANGUAGE", help="For a model of several directions.")]
To = Annotated[str | None, typer.Option("--to", metavar="LANGUAGE", help="For a model of several directions.")]
Split = Annotated[bool, typer.Option(help="Translate a paragraph sentence by sentence.")]
Protect = Annotated[bool, typer.Option(help="Keep placeholders, tags, numbers, spacing and capitals.")]
GlossaryFile = Annotated[str | None, typer.Option(metavar="FILE", help="Terms to use: TSV, CSV, xlsx or TBX.")]
