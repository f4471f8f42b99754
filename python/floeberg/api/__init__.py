"""The objects that users hold: catalogs, tables, transactions and scans.

These are thin facades. They check arguments and carry the documentation, and the packages below do
the work. The names that users import are exported by `floeberg` itself.

- `load_catalog` gives a `catalog`, which inherits groups of methods from `adoptions`, `queries`,
  `statements`, `transfers` and `views`. `serving` makes it a REST catalog.
- A `table` and a `transaction` get their methods for reading and changing rows from `changeable`.
  `open_table` opens a table that is in no catalog.
- `scan`, `maintenance` and `view` have the classes of those names.
- `cache` controls the cache of manifests, and `other_spellings` names the replacements for
  PyIceberg's attributes that floeberg lacks.

A process that only plans a scan must start quickly. So these files import at the top only what
planning needs, and each method imports the rest. Nothing that planning needs imports pyarrow.
"""
