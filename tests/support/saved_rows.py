"""One set of rows, and the many ways in which people save it."""

import datetime as dt
import gzip
import json
import re

TYPES = {
    "id": "long",
    "name": "string",
    "zip": "string",
    "price": "double",
    "day": "date",
    "paid": "boolean",
}
ROWS = [
    dict(zip(TYPES, row, strict=True))
    for row in [
        (1, "김민수 서울", "01234", 1234.5, dt.date(2024, 3, 5), True),
        (2, "NA", "00501", None, dt.date(2024, 3, 25), False),
        (3, None, "90210", -17.75, dt.date(2024, 12, 31), None),
    ]
]
CSV = """\
id,name,zip,price,day,paid
1,김민수 서울,01234,1234.5,2024-03-05,true
2,NA,00501,,2024-03-25,false
3,,90210,-17.75,2024-12-31,
"""
HEADER, BODY = CSV.split("\n", 1)
SEMICOLONS = CSV.replace(",", ";")


def dates(text, spelling):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", spelling, text)


CSV_FORMS = {
    "clean": CSV,
    "gzip": gzip.compress(CSV.encode()),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-be"),
    "cp949": CSV.encode("cp949"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no final newline": CSV.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234,5", "1.234,50"),
    "thousands commas": CSV.replace("1234.5", '"1,234.5"'),
    "blank rows": "\n" + CSV.replace("\n2", "\n\n  \n,,,,,\n2") + ",,,,,\n\n",
    "title": "Sales report\n\n" + CSV,
    "padded title": "Sales report,,,,,\n,,,,,\n" + CSV,
    "comments": "# Exported: 2024-12-31\n# By: a, b, c, d, e, f\n" + CSV,
    "export details": "From,2024-01-01\nTo,2024-12-31\n\n" + CSV,
    "repeated header": CSV.replace("\n3", f"\n\ufeff{HEADER}\n3"),
    "two header rows": "Who,,,What,,\n" + CSV,
    "spaces around names": HEADER.replace(",", " ,") + " \n" + BODY,
    "spaces after delimiters": CSV.replace(",", ", "),
    "spaces around numbers": CSV.replace("1234.5", " 1234.5 "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "trailing delimiter": CSV.replace("\n", ",\n"),
    "trailing delimiter in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "NA": CSV.replace("00501,,", "00501,NA,").replace("31,", "31,NA"),
    "capital booleans": CSV.replace("true", "TRUE").replace("false", "False"),
    "day first": dates(CSV, r"\3/\2/\1"),
    "month first": dates(CSV, r"\2/\3/\1"),
    "dotted dates": dates(CSV, r"\3.\2.\1"),
    "korean dates": dates(CSV, r"\1년 \2월 \3일"),
}

# The content, what the message must say, and the options with which it then loads.
CSV_REFUSALS = {
    "totals": (CSV + "Total,,,1216.75,,\n", "row of totals.*skip_footer=1", {"skip_footer": 1}),
    "footer": (CSV + "3 rows\n", "line 5 has 1 fields.*skip_footer=1", {"skip_footer": 1}),
    "no header": (BODY, "looks like data.*column_names", {"column_names": list(TYPES)}),
    "comma in commas": (
        CSV.replace("1234.5", '"1234,5"').replace("-17.75", '"-17,75"'),
        "'price'.*decimal=",
        {"decimal": ","},
    ),
    "stray quote": (CSV.replace("2,NA", '2,"NA'), "line 3 has a quote that is not closed", None),
    "two stray quotes": (
        CSV.replace("2,NA", '2,"NA').replace("3,,", '3,"x,'),
        "line 3 has a quote",
        None,
    ),
    "unquoted comma": (CSV.replace("2,NA", "2,N,A"), "line 3 has 7 fields", None),
    "cut short": (CSV[:-14], "line 4 has 4 fields", None),
    "short header": (CSV.replace("id,", "", 1), "line 2 has 6 fields", None),
    "same name twice": (CSV.replace("zip", "name"), "2 columns named 'name'", None),
    "ambiguous dates": ("id,day\n1,01/02/2024\n", "day and month are ambiguous.*date_order", None),
    "ambiguous number": ("id;n\n1;1.234\n", "decimals or thousands.*decimal=", None),
    "empty": ("", "no columns and no rows", None),
    "workbook": (b"PK\x03\x04\x14\x00", "Excel workbook", None),
}

RECORDS = [{**row, "day": row["day"].isoformat()} for row in ROWS]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
JSON_FORMS = {
    "clean": JSONL,
    "gzip": gzip.compress(JSONL.encode()),
    "byte-order mark": JSONL.encode("utf-8-sig"),
    "utf-16": JSONL.encode("utf-16"),
    "cp949": JSONL.encode("cp949"),
    "crlf": JSONL.replace("\n", "\r\n"),
    "cr": JSONL.replace("\n", "\r"),
    "no final newline": JSONL.rstrip(),
    "blank rows": "\n" + JSONL.replace("\n", "\n \n"),
    "escapes": "\n".join(map(json.dumps, RECORDS)),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped array": json.dumps({"data": RECORDS}),
    "pandas columns": json.dumps({k: {i: r[k] for i, r in enumerate(RECORDS)} for k in TYPES}),
    "pandas index": json.dumps(dict(enumerate(RECORDS))),
    "pandas split": json.dumps({"columns": [*TYPES], "data": [[*r.values()] for r in RECORDS]}),
    "envelope": json.dumps({"count": 3, "next": None, "results": RECORDS}),
    "trailing commas": JSONL.replace("}\n", "},\n"),
    "comment": "// export\n" + JSONL,
    "missing keys": JSONL.replace('"price": null, ', "").replace(', "paid": null', ""),
    "NA": JSONL.replace('"price": null', '"price": "NA"'),
    "day first": dates(JSONL, r"\3/\2/\1"),
}
JSON_REFUSALS = {
    "cut short": (JSONL[:-10], "line 3 is not valid JSON"),
    "array cut short": (json.dumps(RECORDS)[:-1], "cut short"),
    "single quotes": (JSONL.replace('"id": 2', "'id': 2"), "line 2 is not valid JSON"),
    "title": ("Sales report\n" + JSONL, "line 1 has 'Sales report' where a JSON object"),
    "not an object": (JSONL + "null\n", "line 4 has 'null' where a JSON object"),
    "same key twice": (JSONL.replace('"id": 3', '"id": 3, "id": 4'), "line 3 .* 'id' twice"),
    "ambiguous dates": ('{"day": "01/02/2024"}\n', "day and month are ambiguous.*date_order"),
    "too deep": ("{} " + '{"a":' * 40 + "1" + "}" * 40, "nests"),
    "too deep to parse": ("{} " + '{"a":' * 5000 + "1" + "}" * 5000, "nests"),
    "empty": ("", "no columns and no rows"),
}
