"""Print each cell of the workbook on standard input, as openpyxl reads it, on a line of JSON."""

import io
import json
import sys

import openpyxl
from openpyxl.utils.escape import unescape

workbook = openpyxl.load_workbook(io.BytesIO(sys.stdin.buffer.read()))
for sheet in workbook:
    for row in sheet.iter_rows():
        for cell in row:
            if cell.value is not None:
                # openpyxl leaves escapes such as _x0001_ to its caller.
                value = unescape(cell.value) if cell.data_type == "s" else str(cell.value)
                place = f"{sheet.title}!{cell.coordinate}"
                print(json.dumps({"Place": place, "Type": cell.data_type, "Value": value, "Format": cell.number_format}))
