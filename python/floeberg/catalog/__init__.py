"""The catalog back ends, which load a table's metadata and commit changes to it."""
