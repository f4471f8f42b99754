"""Fails if Python files of the package import each other in a circle.

Imports inside functions and under `TYPE_CHECKING` count too. import-linter's `acyclic_siblings`
contract is not enough: it misses a circle between a file and its own package's `__init__.py`.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp


def main(package="floeberg"):
    graph = grimp.build_graph(package, cache_dir=None)
    # grimp does not see the compiled module, so it takes `from floeberg import _native` for an
    # import of the package itself.
    for module in graph.find_modules_that_directly_import(package):
        imports = graph.get_import_details(importer=module, imported=package)
        if all("_native" in each["line_contents"] for each in imports):
            graph.remove_import(importer=module, imported=package)
    importers = {m: sorted(graph.find_modules_that_directly_import(m)) for m in graph.modules}
    try:
        TopologicalSorter(dict(sorted(importers.items()))).prepare()
    except CycleError as error:
        sys.exit("These files import each other in a circle:\n  " + "\n  -> ".join(error.args[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
