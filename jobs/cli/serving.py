"""Commands that put a registered model to work."""

import json
from typing import Annotated

import typer

from model.search.engine import SearchConfig

from ..console import log
from ..process import hide_option
from ..serving.settings import Decoder, Limits, Listener
from .options import BatchTokens, Beam, Engine, GlossaryFile, LengthPenalty, Model, Precision

Name = Annotated[str, typer.Argument(metavar="NAME", help="A registered model.")]


def serve(
    model: Model,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = Listener.port,
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = Listener.host,
    api_key: Annotated[str | None, typer.Option(envvar="RAYMT_API_KEY", help="What clients must send.")] = None,
    replicas: Annotated[
        int | None, typer.Option(min=1, max=1024, help="[default: one for each free GPU, or else up to 4]")
    ] = None,
    max_characters: Annotated[int, typer.Option(min=1, max=10**7, help="In one request.")] = Limits.characters,
    max_requests: Annotated[
        int, typer.Option(min=1, max=4096, help="Unanswered at once, for each replica. More get 429.")
    ] = Limits.requests,
    glossary: GlossaryFile = None,
    beam: Beam = 4,
    length_penalty: LengthPenalty = None,
    batch_tokens: BatchTokens = None,
    precision: Precision = "auto",
    engine: Engine = "torch",
) -> None:
    """Serve a model with LibreTranslate's API. An alias such as models:/NAME@champion is followed as it moves."""
    if api_key:
        hide_option("--api-key", "RAYMT_API_KEY", api_key)
    from ..serving.server import serve_model

    decoder = Decoder(SearchConfig(beam, length_penalty), engine, precision, batch_tokens)
    serve_model(model, Listener(host, port, api_key), decoder, Limits(max_characters, max_requests), replicas, glossary)


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="[default: all]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False,
) -> None:
    """List the registered versions, their aliases and contests, and who was champion when."""
    from ..registry.listing import as_table, list_versions
    from ..translating.text_io import write_lines

    listed, histories = list_versions(name)
    if as_json:
        write_lines([json.dumps(listed, ensure_ascii=False)], None)
    elif listed:
        write_lines([*as_table(listed), *histories], None)
    else:
        log.info("No model is registered here. `raymt run` registers one.")


def promote(name: Name, version: Annotated[int, typer.Argument(metavar="VERSION", min=1)]) -> None:
    """Make a version the @champion."""
    from ..registry import promotion

    _say_champion(name, promotion.promote(name, version), version)


def rollback(name: Name) -> None:
    """Give @champion back to the version that had it before. Run it again to go further back."""
    from ..registry import promotion

    _say_champion(name, *promotion.rollback(name))


def _say_champion(name: str, before: int | None, now: int) -> None:
    if before == now:
        change = " already"
    elif before:
        change = f", in place of version {before}"
    else:
        change = ""
    print(f"{name} version {now} is @champion{change}.")


COMMANDS = serve, models, promote, rollback
