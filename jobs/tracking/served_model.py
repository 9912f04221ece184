"""The registered model. MLflow stores this file as it is, and runs it where raymt is not installed."""

import importlib
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy
from mlflow.environment_variables import MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT as TIMEOUT
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.protos.databricks_pb2 import REQUEST_LIMIT_EXCEEDED
from mlflow.pyfunc import PyFuncModel, PythonModel

WIDEST_BEAM, MOST_LINES, LONGEST_LINE, MOST_CHARACTERS = 16, 5000, 20_000, 1_000_000
SMALL_LINES, SMALL_CHARACTERS = 100, 2000
PARAMS = {"beam": 4, "length_penalty": 0.6, "source": "", "target": "", "protect": True}
IN_TIME = 0.9  # The share of the server's timeout that a request may use.

invalid = MlflowException.invalid_parameter_value


class TranslationModel(PythonModel):
    _skip_type_hint_validation = True  # The signature is given when the model is logged.

    def load_context(self, context: Any) -> None:
        package = importlib.import_module(context.model_config["package"])
        self.user_error = importlib.import_module(f"{package.__name__}.errors").UserError
        self.translator = package.Translator.load(context.artifacts["model"], context.model_config["precision"])
        self.turns_module = importlib.import_module(f"{package.__name__}.inference.turns")
        self.turns = self.turns_module.Turns()

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Takes a list of strings, which MLflow hands over as a one-column DataFrame. Returns a list of strings."""
        lines = model_input.iloc[:, 0].tolist() if hasattr(model_input, "iloc") else list(model_input)
        options: dict[str, Any] = PARAMS | (params or {})
        refuse_what_mlflow_dropped(self)
        check_limits(lines, options)
        try:
            translator = self.translator.towards(options.pop("source"), options.pop("target"))
            translator.languages  # noqa: B018 - Refuses a direction that is left in doubt.
        except self.user_error as error:
            raise invalid(f"{error} Its params are source and target.") from None
        if os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT") != "true":
            return translator.translate(lines, **options)
        with self.in_turn(translator, lines, options["beam"]) as taking_turns:
            return taking_turns.translate(lines, **options)

    @contextmanager
    def in_turn(self, translator: Any, lines: list[str], beam: int) -> Iterator[Any]:
        """At its timeout, MLflow's server answers 504 and lets the work go on. So the work stops itself sooner."""
        large = len(lines) > SMALL_LINES or sum(map(len, lines)) > SMALL_CHARACTERS
        batch_tokens = 2 * translator.batch_tokens // max(4, beam)
        try:
            with self.turns.taking(translator, large, batch_tokens, IN_TIME * TIMEOUT.get()) as taking_turns:
                yield taking_turns
        except self.turns_module.Busy as error:
            raise MlflowException(str(error), REQUEST_LIMIT_EXCEEDED) from None
        except self.turns_module.TooSlow as error:
            raise invalid(f"{error} Send less, or raise {TIMEOUT.name}, which is {TIMEOUT.get()} s.") from None


def check_limits(lines: list[Any], options: dict[str, Any]) -> None:
    if not all(isinstance(line, str) for line in lines):
        raise invalid("Every input must be a string.")
    lengths = list(map(len, lines))
    if len(lines) > MOST_LINES or sum(lengths) > MOST_CHARACTERS or max(lengths, default=0) > LONGEST_LINE:
        raise invalid(
            f"Send at most {MOST_LINES:,} lines of {LONGEST_LINE:,} characters, and {MOST_CHARACTERS:,} in all."
        )
    if not 1 <= options["beam"] <= WIDEST_BEAM or not 0 <= options["length_penalty"] <= 5:
        raise invalid(f"beam is from 1 to {WIDEST_BEAM}, length_penalty from 0 to 5.")


def refuse_what_mlflow_dropped(model: PythonModel) -> None:
    """To fit the signature, MLflow drops unknown params, and all but the first string of an inner list.

    It has no hook before that, so this reads the arguments of its `predict` from the call stack.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not PyFuncModel.predict.__code__:
        frame = frame.f_back
    given = frame.f_locals if frame else {}
    if not given or getattr(given["self"]._model_impl, "python_model", None) is not model:
        return  # Called directly, or by a model of the user's own.
    if unknown := sorted(map(str, set(given.get("params") or {}) - set(PARAMS))):
        raise invalid(f"Unknown params: {', '.join(unknown)}. The params are {', '.join(PARAMS)}.")
    rows = given.get("data")
    if isinstance(rows, list | numpy.ndarray) and any(numpy.size(row) > 1 for row in rows if not isinstance(row, str)):
        raise invalid("The inputs must be a list of strings, not a list of lists.")


set_model(TranslationModel())
