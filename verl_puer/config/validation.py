"""The ranges that settings share, and the pydantic call that checks them.

Settings are plain dataclasses, which check nothing when they are built: the plan for a node tries many combinations.
"""

from dataclasses import asdict
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import Field, GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import core_schema

from verl_puer.errors import ConfigError

Settings = TypeVar("Settings")


def one_of(*choices: str) -> GetPydanticSchema:
    """Check a field as a `Literal`, which OmegaConf does not accept as a field's type."""
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(list(choices)))


def must_be(wanted: str) -> GetPydanticSchema:
    """Describe a field's whole range, where pydantic would name only the bound that was crossed."""
    return GetPydanticSchema(
        lambda kind, schema_of: core_schema.custom_error_schema(
            schema_of(kind), "range", custom_error_message=f"must be {wanted}"
        )
    )


TwoOrMore = Annotated[int, Field(ge=2)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1), must_be("from 0 to 1")]
StrictShare = Annotated[float, Field(gt=0, lt=1), must_be("above 0 and below 1")]
Device = Annotated[str, one_of("cuda", "cpu")]
Dtype = Annotated[str, one_of("bfloat16", "float32")]


def validate(settings: Settings, prefix: str = "") -> Settings:
    """Return a checked copy of a dataclass, or raise a ConfigError that names its first bad key after `prefix`."""
    try:
        return _adapter(type(settings)).validate_python(asdict(settings))  # type: ignore[arg-type, call-overload]
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        rule = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        raise ConfigError(f"{prefix}{key} {rule}, not {first['input']!r}.") from error


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
