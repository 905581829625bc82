"""A request's `response_format`: what the model is told, and the check of its answer."""

from __future__ import annotations

import json
import re
from typing import Any, Literal

import jsonschema  # type: ignore[import-untyped]
from pydantic import BaseModel
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from hermes_tui.service.api.middleware import ApiError

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL | re.IGNORECASE)


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: dict[str, Any] | None = None

    @property
    def instruction(self) -> str:
        shape = f" It must fit: {json.dumps(self.json_schema)}" if self.json_schema else ""
        return f"Give your final answer as one JSON object, with no fence or words around it.{shape}"

    def check_schema(self) -> None:
        """Refuse a schema that no answer could be checked against."""
        if not isinstance(self._schema, dict):
            raise _bad_schema("It must be an object")
        try:
            self._validator_class().check_schema(self._schema)
        except jsonschema.SchemaError as error:
            raise _bad_schema(f"{error.json_path}: {error.message}") from None

    def find_fault(self, answer: str) -> str:
        """Return why the answer does not fit, or an empty string if it does."""
        try:
            value = from_json(answer, allow_inf_nan=False)
        except ValueError as error:
            return f"It is not JSON: {error}"
        # Without a registry of its own, a validator fetches any address that a `$ref` names.
        validator = self._validator_class()(self._schema, registry=Registry())
        try:
            fault = jsonschema.exceptions.best_match(validator.iter_errors(value))
        except Unresolvable as error:
            raise _bad_schema(f"The $ref {error.ref} leads nowhere, or outside the schema") from None
        return f"{fault.json_path}: {fault.message}" if fault else ""

    @property
    def _schema(self) -> Any:
        return (self.json_schema or {}).get("schema", {"type": "object"} if self.type == "json_object" else None)

    def _validator_class(self) -> Any:
        draft = {"$schema": str(self._schema.get("$schema"))}  # The schema has not been checked yet.
        return jsonschema.validators.validator_for(draft, jsonschema.Draft202012Validator)


def without_fence(answer: str) -> str:
    """Return the answer without the code fence that a model may put around all of it."""
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(answer.strip())) else answer


def _bad_schema(cause: str) -> ApiError:
    field = "response_format.json_schema.schema"
    return ApiError(400, "invalid_request", f"{field}: {cause}.", field)
