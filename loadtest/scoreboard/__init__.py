"""Times the engine, in this process, turn about with other libraries."""
