"""The registered model. MLflow stores this file as it is, and runs it where raymt is not installed."""

import importlib
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

WIDEST_BEAM, MOST_LINES, LONGEST_LINE, MOST_CHARACTERS = 16, 5000, 20_000, 1_000_000


class TranslationModel(PythonModel):
    _skip_type_hint_validation = True  # The signature is given when the model is logged.

    def load_context(self, context: Any) -> None:
        package = importlib.import_module(context.model_config["package"])
        self.user_error = importlib.import_module(f"{package.__name__}.errors").UserError
        self.translator = package.Translator.load(context.artifacts["model"], context.model_config["precision"])

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Takes a list of strings, which MLflow hands over as a one-column DataFrame. Returns a list of strings."""
        lines = model_input.iloc[:, 0].tolist() if hasattr(model_input, "iloc") else list(model_input)
        search = {"beam": 4, "length_penalty": 0.6, **(params or {})}
        try:
            translator = self.translator.towards(search.pop("source", None), search.pop("target", None))
            translator.languages  # noqa: B018 - Refuses a direction that is left in doubt.
        except self.user_error as error:
            raise MlflowException.invalid_parameter_value(f"{error} Its params are source and target.") from None
        if not all(isinstance(line, str) for line in lines):
            raise MlflowException.invalid_parameter_value("Every input must be a string.")
        if (
            len(lines) > MOST_LINES
            or sum(map(len, lines)) > MOST_CHARACTERS
            or max(map(len, lines), default=0) > LONGEST_LINE
        ):
            raise MlflowException.invalid_parameter_value(
                f"Send at most {MOST_LINES:,} lines of {LONGEST_LINE:,} characters, and {MOST_CHARACTERS:,} in all."
            )
        if not 1 <= search["beam"] <= WIDEST_BEAM or not 0 <= search["length_penalty"] <= 5:
            raise MlflowException.invalid_parameter_value(
                f"beam is from 1 to {WIDEST_BEAM}, length_penalty from 0 to 5."
            )
        return translator.translate(lines, **search)


set_model(TranslationModel())
