"""Commits a continuous flow of rows or changes to a table, and keeps that table in shape.

`opening` puts a `Stream` together. `stream` buffers its writes and decides when to commit them, and
`writer` makes each commit. `upkeep` compacts the table and frees old files on a thread of its own.
"""
