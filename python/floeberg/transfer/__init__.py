"""Moves tables to new locations: into another catalog, or to where their warehouse now is.

`files` has the core rewrite a table's files, and returns the metadata for the new place. Both
features use it. `relocation` commits that metadata in the same catalog. `tables` commits it in
another one, in the folder that `folders` chooses. `catching_up` commits a repeat to a REST catalog.
`marks` tells an untouched copy from any other table, and `namespaces` copies many tables and views.
Each feature returns one of the `reports`.
"""
