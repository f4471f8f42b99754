"""The rules that table metadata must obey, each written once.

`apply_updates` enforces them on whatever a client sends, and the operations call the same functions
to report a mistake early. Most rules are generators of faults (see `faults`), so that a change is
refused only for the faults that it introduces, and a table that another engine left with a fault
can still be changed.

- `schemas`: what makes one schema valid.
- `evolution`: how a schema may differ from an earlier one.
- `layouts`: partition specs and sort orders, and how they must fit the schema.
- `snapshots`: snapshots, branches, tags and statistics files.
- `properties`: the table properties that every read or commit depends on.

The functions named `*_faults` hold the format's rules, which every engine must obey. `check_schema`
and `check_spec` add stricter ones for the tables that floeberg itself creates or changes.
"""
