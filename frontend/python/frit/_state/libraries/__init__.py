"""The built-ins and library functions that a traced function sees in place of the real ones."""
