"""The registered model. MLflow stores this file as it is, and runs it where raymt is not installed."""

import importlib
from typing import Any

import numpy
import pandas
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

WIDEST_BEAM, MOST_LINES, LONGEST_LINE, MOST_CHARACTERS = 16, 5000, 20_000, 1_000_000
PARAMS = {"beam": 4, "source": "", "target": "", "protect": True, "details": False}

invalid = MlflowException.invalid_parameter_value


class TranslationModel(PythonModel):
    _skip_type_hint_validation = True  # The signature is given when the model is logged.

    def load_context(self, context: Any) -> None:
        package = importlib.import_module(context.model_config["package"])
        self.user_error = importlib.import_module(f"{package.__name__}.errors").UserError
        self.Request = importlib.import_module(f"{package.__name__}.translate.requests").Request
        self.SearchConfig = importlib.import_module(f"{package.__name__}.search.engine").SearchConfig
        self.translator = package.Translator.load(context.artifacts["model"], context.model_config["precision"])

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Takes a list of strings, or a DataFrame's first column. Returns a string for each; with `details`, a dict."""
        lines = lines_of(model_input)
        options: dict[str, Any] = PARAMS | {"length_penalty": self.translator.length_penalty} | (params or {})
        check_limits(lines, options)
        try:
            translator = self.translator.towards(options.pop("source"), options.pop("target"))
            translator.languages  # noqa: B018 - Refuses a direction that is left in doubt.
        except self.user_error as error:
            raise invalid(f"{error} Its params are source and target.") from None
        if not options.pop("details"):
            return translator.translate(lines, **options)
        requests = [self.Request(line, protect=options["protect"]) for line in lines]
        results = translator.translate_requests(requests, self.SearchConfig(options["beam"], options["length_penalty"]))
        return [
            {"translation": result.text, "confidence": result.confidence, "notices": list(map(str, result.notices))}
            for result in results
        ]


def lines_of(model_input: Any) -> list[str]:
    table = model_input.iloc[:, :1] if isinstance(model_input, pandas.DataFrame) else model_input
    rows = numpy.atleast_1d(numpy.asarray(table, dtype=object))
    lines = rows.ravel().tolist()
    if not lines or len(lines) != len(rows) or not all(isinstance(line, str) for line in lines):
        raise invalid("The inputs must be a flat list of one or more strings.")
    return lines


def check_limits(lines: list[str], options: dict[str, Any]) -> None:
    lengths = list(map(len, lines))
    if len(lines) > MOST_LINES or sum(lengths) > MOST_CHARACTERS or max(lengths, default=0) > LONGEST_LINE:
        raise invalid(
            f"Send at most {MOST_LINES:,} lines of {LONGEST_LINE:,} characters, and {MOST_CHARACTERS:,} in all."
        )
    if not 1 <= options["beam"] <= WIDEST_BEAM or not 0 <= options["length_penalty"] <= 5:
        raise invalid(f"beam is from 1 to {WIDEST_BEAM}, length_penalty from 0 to 5.")


set_model(TranslationModel())
