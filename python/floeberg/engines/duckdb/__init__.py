"""DuckDB as the engine, with floeberg's planner and reader as its source of rows."""
