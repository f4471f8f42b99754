"""Writes the API reference, `docs/api.md`, from the docstrings. `make docs` runs it."""

import re
from pathlib import Path

from tests.reference.model import Class, api, package, parse

PAGE = Path(__file__).resolve().parents[2] / "docs" / "api.md"

# Each chapter: the pages of the manual that explain it, and its contents in order.
CHAPTERS = {
    "Catalogs": (
        "catalogs statements",
        "load_catalog open_table StaticTable Catalog CatalogTransaction PropertiesUpdateSummary "
        "CommitTableResponse CopyReport RelocationReport",
    ),
    "Views": ("views", "View ViewMetadata ViewVersion SQLViewRepresentation ViewHistoryEntry"),
    "Tables": (
        "tables loading merging commits",
        "Table Transaction ReadOptions WriteResult UpsertResult TableMerger MergeResult FileWriter "
        "WrittenFiles",
    ),
    "Streams and changes": ("live-tables", "Stream Changes"),
    "Reading": (
        "reading engines",
        "Scan IncrementalAppendScan Inspect ScanPlan FileScanTask DataFile ScanSplit "
        "Explanation Term ScanStage clear_cache set_cache_size",
    ),
    "Filters": ("filters", "col Column Expression"),
    "Evolution and branches": (
        "tables",
        "UpdateSchema UpdateSpec UpdateSortOrder ManageSnapshots UpdateStatistics",
    ),
    "Maintaining a table": (
        "maintenance",
        "Maintenance RunReport Health CompactionReport ManifestReport IndexReport ExpiryReport "
        "ExpireSnapshots DeletionReport StatisticsReport "
        "ErasureReport UsageReport LayoutReport LayoutAdvice VerifyReport Problem",
    ),
    "Serving": ("server", "create_app"),
    "Metadata": (
        "",
        "Schema Field PartitionSpec PartitionField SortOrder SortField Snapshot SnapshotRef "
        "SnapshotLogEntry MetadataLogEntry MappedField TableMetadata",
    ),
}
# These classes link to the methods that they share with another, instead of repeating them.
SHARES_METHODS_WITH = {
    "Transaction": "Table",
    "IncrementalAppendScan": "Scan",
    "Column": "Expression",
}
_WIDTH = 96


def render():
    listed = [name for _, names in CHAPTERS.values() for name in names.split()]
    if unplaced := api().keys() ^ {*listed, *_errors()}:
        raise LookupError(f"CHAPTERS in {__file__} and the public API differ in {sorted(unplaced)}")
    blocks = [
        "<!-- Generated from the docstrings by `make docs`. Edit those, not this page. -->",
        "# API reference",
        *_description(parse(package().docstring)),
        *_contents(),
    ]
    for title, (pages, names) in CHAPTERS.items():
        blocks.append(f"## {title}")
        if pages:
            links = [f"[{page.title()}]({page}.md)" for page in pages.split()]
            blocks.append(f"In the manual: {', '.join(links)}.")
        for thing in map(api().get, names.split()):
            blocks += _class(thing) if isinstance(thing, Class) else _function(thing, "###")
    return "\n\n".join([*blocks, *_error_chapter()]) + "\n"


def _contents():
    rows = [
        (f"[{title}](#{slug(title)})", ", ".join(map(_link, names.split())))
        for title, (_, names) in CHAPTERS.items()
    ]
    yield _table(("Chapter", "Contents"), [*rows, ("[Errors](#errors)", "Exceptions and warnings")])


def _class(cls):
    yield f"### class {cls.name}"
    yield from _description(cls.docs)
    if cls.attributes:
        rows = [(f"`{a.name}`", _type(a.type), _prose(a.description)) for a in cls.attributes]
        yield _table(
            ("Option" if cls.name == "ReadOptions" else "Attribute", "Type", "Description"), rows
        )
    methods = cls.methods
    if other := SHARES_METHODS_WITH.get(cls.name):
        shared = [method for method in methods if _is_shared(cls.name, _short(method))]
        links = ", ".join(_link(method.name, _short(method)) for method in shared)
        yield f"It has these methods of {_link(other)}: {links}."
        methods = [method for method in methods if method not in shared]
    methods = sorted(methods, key=lambda method: _short(method).startswith("__"))
    if len(methods) > 3:
        rows = [(_link(m.name, _short(m)), _prose(m.docs.text.split("\n\n")[0])) for m in methods]
        yield _table(("Method", "Description"), rows)
    for method in methods:
        yield from _function(method, "####")


def _function(function, level):
    docs = function.docs
    yield f"{level} `{function.name}`"
    # The fence is not `python`, because tests/test_docs.py runs blocks of that kind.
    yield f"```py\n{_signature(function)}\n```"
    yield _prose(docs.text)
    if docs.arguments:
        yield "**Arguments**"
        yield "\n".join(
            f"- `{str(parameter).partition('=')[0]}` ({_type(function.argument_types[name])}): "
            + _line(docs.arguments.get(name, ""))
            for name, parameter in function.signature.parameters.items()
        )
    if docs.result:
        yield f"**Returns** {_type(function.result_type)}: {_line(docs.result)}"
    if docs.errors:
        yield "**Raises**"
        yield "\n".join(f"- {_type(name)}: {_line(text)}" for name, text in docs.errors)
    if docs.example:
        yield _example(docs.example)


def _signature(function):
    name, result = _short(function), f" -> {function.result_type}"
    if len(line := f"{name}{function.signature}{result}") <= _WIDTH:
        return line
    parts = [str(parameter) for parameter in function.signature.parameters.values()]
    kinds = [parameter.kind.name for parameter in function.signature.parameters.values()]
    if "KEYWORD_ONLY" in kinds and "VAR_POSITIONAL" not in kinds:
        parts.insert(kinds.index("KEYWORD_ONLY"), "*")
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])


def _errors():
    """The exceptions and warnings, with each one's subclasses straight after it."""

    def family(name):
        children = [key for key, cls in api().items() if name in getattr(cls, "bases", ())]
        return [name, *(member for child in sorted(children) for member in family(child))]

    return [*family("FloebergError"), *family("FloebergWarning")]


def _error_chapter():
    errors = [api()[name] for name in _errors()]
    yield "## Errors"
    rows = [
        (f"`{e.name}`", ", ".join(f"`{base}`" for base in e.bases), _prose(e.docs.text))
        for e in errors
    ]
    yield _table(("Error", "Derives from", "Meaning"), rows)
    inherited = {attribute.name for attribute in errors[0].attributes}
    for error in errors:
        own = [a for a in error.attributes if error is errors[0] or a.name not in inherited]
        if own:
            rows = [(f"`{a.name}`", _type(a.type), _prose(a.description)) for a in own]
            yield _table((f"Attribute of `{error.name}`", "Type", "Description"), rows)
        if error.docs.example:
            yield _example(error.docs.example)


def _description(docs):
    yield _prose(docs.text)
    if docs.example:
        yield _example(docs.example)


def _example(text):
    """Fence each paragraph of doctest lines. Other paragraphs are prose."""
    return "\n\n".join(
        f"```pycon\n{part}\n```".replace("<BLANKLINE>", "")
        if part.startswith(">>>")
        else _prose(part)
        for part in re.sub(r" +# doctest:.*", "", text).split("\n\n")
    )


def _table(header, rows):
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def _prose(text):
    """Link each public function, class or `Class.method` that the text names in backticks."""
    return re.sub(r"`(\w+(?:\.\w+)?)`", lambda found: _link(found[1]), text)


def _line(text):
    return _prose(" ".join(text.split()))


def _type(text):
    """A type as code. If it mentions one public class, it links to that."""
    known = {word for word in re.findall(r"(?<![.\w])[A-Z]\w+", text) if word in api()}
    return _link(known.pop(), text) if len(known) == 1 else f"`{text}`"


def _link(name, label=None):
    owner, _, member = name.partition(".")
    thing, code = api().get(owner), f"`{label or name}`"
    if thing is None:
        return code
    if owner in _errors():
        return f"[{code}](#errors)"
    if not isinstance(thing, Class):
        return f"[{code}](#{slug(name)})"
    if owner in SHARES_METHODS_WITH and member and _is_shared(owner, member):
        name = f"{SHARES_METHODS_WITH[owner]}.{member}"
    is_method = member in map(_short, thing.methods)
    return f"[{code}](#{slug(name if is_method else f'class {owner}')})"


def _is_shared(owner, member):
    """Whether a class's method is documented under the class that it shares methods with."""
    own, theirs = (
        [method.docs for method in api()[name].methods if _short(method) == member]
        for name in (owner, SHARES_METHODS_WITH[owner])
    )
    return own == theirs


def _short(function):
    return function.name.rpartition(".")[2]


def slug(heading):
    """The anchor that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
