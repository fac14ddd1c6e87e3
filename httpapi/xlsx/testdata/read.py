"""Print each cell of the workbook on standard input as a line of JSON."""

import io
import json
import sys

import openpyxl  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]

workbook = openpyxl.load_workbook(io.BytesIO(sys.stdin.buffer.read()))
for sheet in workbook:
    for row in sheet.iter_rows():
        for cell in row:
            if cell.value is None:
                continue
            fields = {
                "Place": f"{sheet.title}!{cell.coordinate}",
                "Type": cell.data_type,
                # openpyxl leaves escapes such as _x0001_ to its caller.
                "Value": unescape(str(cell.value)),
                "Format": cell.number_format,
            }
            print(json.dumps(fields))
