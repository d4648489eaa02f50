"""What a traced function holds in place of NumPy's arrays and scalars.

| Module | Holds |
|---|---|
| `values`, `memory`, `dtypes` | the stand-ins, and the means to read, make and write them |
| `weak_scalars`, `python_numbers` | Python's numbers, where the compiled code computes them |
| `made` | the stand-in for an array that the function makes of constants |
"""
