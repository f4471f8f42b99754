"""The objects that users hold: catalogs, tables, transactions and scans.

These are thin facades. They check arguments and carry the documentation, and the packages below do
the work. `Table` and `Transaction` get their methods for reading and changing rows from
`changeable`. The names that users import are exported by `floeberg` itself.

A process that only plans a scan must start quickly. So these files import at the top only what
planning needs, and each method imports the rest. Nothing that planning needs imports pyarrow.
"""
