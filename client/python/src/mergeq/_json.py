"""Exact JSON, in both directions.

The json module is fast, but it turns keys such as 1 and None into strings, and cannot write a Decimal
as a number. So it is given only values of the plain types, and _encode_value handles all others.
"""

import base64
import dataclasses
import enum
import json
import math
import uuid
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

MAX_WRITE_BYTES = 16 << 20

_PLAIN_SCALARS = frozenset({str, int, float, bool, type(None)})

# Without ensure_ascii, a lone surrogate stays in the text, where encoding it as UTF-8 finds it.
# A cycle has ended in a RecursionError before it gets here.
_encode_plain = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


def encode_line(write: object) -> bytes:
    """Returns an object as a line of NDJSON. Raises TypeError or ValueError if that would not be exact."""
    try:
        if type(write) is dict and _is_plain_dict(write):
            text = _encode_plain(write)
        else:
            text = _encode_value(write)
            if not text.startswith("{"):
                raise TypeError(f"a write is a mapping or a dataclass, not {_type_name(write)}")
        line = (text + "\n").encode()
    except RecursionError:
        raise ValueError("the write contains itself, or is nested too deeply") from None
    except UnicodeEncodeError:
        raise ValueError("the write has a string with a lone surrogate, which is not Unicode text") from None
    if len(line) > MAX_WRITE_BYTES:
        raise ValueError(f"the write has {len(line)} bytes as JSON, and the limit is 16 MiB")
    return line


def _is_plain_dict(fields: dict[Any, Any]) -> bool:
    for name, value in fields.items():
        if type(name) is not str:
            return False
        if type(value) not in _PLAIN_SCALARS and not _is_plain_container(value):
            return False
    return True


def _is_plain_container(value: object) -> bool:
    if type(value) is dict:
        return _is_plain_dict(value)
    if type(value) is not list:
        return False
    return _PLAIN_SCALARS.issuperset(map(type, value)) or all(
        type(item) in _PLAIN_SCALARS or _is_plain_container(item) for item in value
    )


def _encode_value(value: object) -> str:
    encode = _SCALAR_ENCODERS.get(type(value))
    if encode is not None:
        return encode(value)
    if isinstance(value, enum.Enum):
        return _encode_value(value.value)
    if isinstance(value, (dict, Mapping)):
        return _encode_object(value)
    if isinstance(value, (list, tuple)):
        return "[" + ",".join([_encode_value(item) for item in value]) + "]"
    for base in type(value).__mro__:
        if base in _SCALAR_ENCODERS:
            return _SCALAR_ENCODERS[base](value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _encode_object({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    hint = "; convert it with .item() or .tolist()" if type(value).__module__ == "numpy" else ""
    raise TypeError(f"{_type_name(value)} has no exact form in JSON{hint}")


def _encode_float(number: float) -> str:
    if not math.isfinite(number):
        raise ValueError(f"the float {number} is not a number that JSON has")
    return float.__repr__(number)


def _encode_decimal(number: Decimal) -> str:
    if not number.is_finite():
        raise ValueError(f"the Decimal {number} is not a number that JSON has")
    return Decimal.__str__(number)


def _encode_time(time: datetime) -> str:
    offset = time.utcoffset()
    if offset is None:
        raise ValueError("a datetime needs a time zone, as in datetime.now(timezone.utc)")
    if offset and offset % timedelta(minutes=1):
        time = time.astimezone(timezone.utc)  # RFC 3339 has no seconds in an offset.
    return f'"{time.isoformat()}"'


def _encode_bytes(data: bytes) -> str:
    return f'"{base64.b64encode(data).decode()}"'


# Of a subclass of str or of a number, these take the value itself, whatever its own __str__ or __repr__ says.
_SCALAR_ENCODERS: dict[type, Callable[[Any], str]] = {
    str: _encode_plain,
    int: int.__repr__,
    float: _encode_float,
    bool: lambda flag: "true" if flag else "false",
    type(None): lambda _: "null",
    Decimal: _encode_decimal,
    datetime: _encode_time,
    date: lambda day: f'"{day.isoformat()}"',
    uuid.UUID: lambda value: f'"{value}"',
    bytes: _encode_bytes,
    bytearray: _encode_bytes,
}


def _encode_object(fields: Mapping[Any, object]) -> str:
    if type(fields) is not dict or not {str}.issuperset(map(type, fields)):
        fields = _with_plain_keys(fields)
    encoder_for = _SCALAR_ENCODERS.get
    members = [
        f"{_encode_plain(name)}:{encoder_for(type(value), _encode_value)(value)}" for name, value in fields.items()
    ]
    return "{" + ",".join(members) + "}"


def _with_plain_keys(fields: Mapping[Any, object]) -> dict[str, object]:
    plain: dict[str, object] = {}
    for key, value in fields.items():
        if not isinstance(key, str):
            raise TypeError(f"an object's keys must be str, not {_type_name(key)}")
        name = str.__str__(key)
        if name in plain:
            raise ValueError(f"an object has the key {name!r} twice")
        plain[name] = value
    return plain


def _type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def encode_key(value: object) -> str:
    """Returns a key column's value as a query takes it: as in a write, but without quotes."""
    if value is None:
        raise TypeError("a key's value cannot be None")
    text = _encode_value(value)
    if text.startswith(("[", "{")):
        raise TypeError(f"a key's value cannot be a {_type_name(value)}; give one value for each column")
    return str(json.loads(text)) if text.startswith('"') else text


def decode_object(body: bytes) -> dict[str, Any]:
    """Returns the object in an answer, or an empty dict if it has none."""
    try:
        value = json.loads(body, parse_float=_decode_fraction, parse_int=_decode_integer)
    except (ValueError, ArithmeticError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _decode_fraction(text: str) -> float | Decimal:
    """Returns a float if that prints as the same number, and otherwise a Decimal."""
    rounded = float(text)
    exact = Decimal(text)
    return rounded if Decimal(repr(rounded)) == exact else exact


def _decode_integer(text: str) -> int | Decimal:
    try:
        return int(text)
    except ValueError:  # It has more digits than the interpreter converts.
        return Decimal(text)
