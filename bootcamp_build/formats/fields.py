"""The pydantic types from which book.yml's sections are built."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not allowed here; write {wanted}")
        return text

    return AfterValidator(check)


Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float)]
Name = Annotated[Text, matching(r"\w[\w.-]*", "a name of letters, digits, '.', '_' and '-'")]
OneLine = Annotated[Text, matching(r"[^\x00-\x1f]+", "it on one line")]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name, as in NCCL_DEBUG")]
Variables = dict[VariableName, Text]
ListOf = BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str | float])
Count = Annotated[int, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known}
