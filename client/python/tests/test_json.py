import collections
import dataclasses
import enum
import types
import unittest
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

from mergeq._json import MAX_WRITE_BYTES, decode_object, encode_line


class Price(enum.Enum):
    LOW = Decimal("0.10")


class Colour(str, enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Disguised(str):
    __hash__ = object.__hash__

    def __str__(self):
        return "other"


@dataclasses.dataclass
class Item:
    name: str
    price: Decimal


class EncodeTest(unittest.TestCase):
    def test_exact_values(self):
        for value, expected in [
            (2**64 + 1, "18446744073709551617"),
            (0.1, "0.1"),
            ([True, None, (1, 2)], "[true,null,[1,2]]"),
            ('é😀\n\r"', '"é😀\\n\\r\\""'),
            (Decimal("1.000000000000000000000000000000010"), "1.000000000000000000000000000000010"),
            ({"in": [{"json": Decimal("-1E-30")}]}, '{"in":[{"json":-1E-30}]}'),
            (datetime(2027, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=-5))), '"2027-01-02T03:04:05.000006-05:00"'),
            (datetime(1900, 1, 1, 1, 0, 0, 0, timezone(timedelta(seconds=30))), '"1900-01-01T00:59:30+00:00"'),
            (date(27, 1, 2), '"0027-01-02"'),
            (uuid.UUID(int=10), '"00000000-0000-0000-0000-00000000000a"'),
            (b"\xff\x00", '"/wA="'),
            ([Price.LOW, Colour.RED, Level.HIGH], '[0.10,"red",3]'),
            ({Colour.RED: Disguised("own")}, '{"red":"own"}'),
            (Item("a", Decimal("2.50")), '{"name":"a","price":2.50}'),
            (types.MappingProxyType(collections.Counter("aa")), '{"a":2}'),
        ]:
            with self.subTest(expected):
                self.assertEqual(encode_line({"v": value}).decode(), f'{{"v":{expected}}}\n')

    def test_a_dataclass_is_a_write(self):
        self.assertEqual(encode_line(Item("a", Decimal(1))), b'{"name":"a","price":1}\n')

    def test_inexact_values_are_refused_on_both_paths(self):
        cycle = []
        cycle.append({"again": cycle})
        for value, error, message in [
            (float("nan"), ValueError, "float"),
            ([float("-inf")], ValueError, "float"),
            (Decimal("NaN"), ValueError, "Decimal"),
            (Decimal("Infinity"), ValueError, "Decimal"),
            (datetime(2027, 1, 2), ValueError, "time zone"),
            ("\ud800", ValueError, "surrogate"),
            ({"\udfff": 1}, ValueError, "surrogate"),
            (cycle, ValueError, "contains itself"),
            ({1: "a", "1": "b"}, TypeError, "keys must be str, not int"),
            ([[{1.5: 1}]], TypeError, "not float"),
            ({None: 1}, TypeError, "not NoneType"),
            ({Disguised("a"): 1, "a": 2}, ValueError, "twice"),
            ({1}, TypeError, "set"),
            (time(1), TypeError, "datetime.time"),
            (Fraction(1, 3), TypeError, "Fraction"),
            (Item, TypeError, "type"),
            (type("int64", (), {"__module__": "numpy"})(), TypeError, r"numpy\.int64.*\.item\(\)"),
        ]:
            for write in ({"v": value}, {"first": Decimal(1), "v": value}):
                with self.subTest(message), self.assertRaisesRegex(error, message):
                    encode_line(write)

    def test_only_an_object_is_a_write(self):
        for write in ([{"n": 1}], '{"n":1}', b"{}", None, 1):
            with self.subTest(write), self.assertRaisesRegex(TypeError, "a write is a mapping"):
                encode_line(write)

    def test_the_size_limit_counts_bytes(self):
        room = MAX_WRITE_BYTES - len('{"v":""}\n')
        self.assertEqual(len(encode_line({"v": "x" * room})), MAX_WRITE_BYTES)
        with self.assertRaisesRegex(ValueError, "16 MiB"):
            encode_line({"v": "x" * (room - 1) + "é"})


class DecodeTest(unittest.TestCase):
    def test_a_number_that_a_float_cannot_hold_is_a_decimal(self):
        for text, expected in [
            ("0.1", 0.1),
            ("2.50", 2.5),
            ("9007199254740993", 9007199254740993),
            ("0.10000000000000000001", Decimal("0.10000000000000000001")),
            ("1e400", Decimal("1e400")),
            ("1e-400", Decimal("1e-400")),
        ]:
            value = decode_object(f'{{"v":{text}}}'.encode())["v"]
            self.assertEqual((value, type(value)), (expected, type(expected)))
        self.assertEqual(decode_object(b'{"v":1' + b"0" * 5000 + b"}")["v"], 10**5000)
