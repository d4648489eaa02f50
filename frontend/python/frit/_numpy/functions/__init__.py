"""The adapters, which express NumPy's functions in frit's ops. Importing one registers it.

| Module | Holds |
|---|---|
| `ufuncs` | the calls of ufuncs and of their methods |
| `creation`, `elementwise`, `indexing`, `products`, `reductions`, `shapes` | the basic adapters |
| `linalg`, `fft` | the adapters of those two modules |
| `selection` | the adapters whose sizes depend on data |
| `composites`, `picking`, `sets`, `signals`, `sorting` | adapters that call others |
| `histograms`, `statistics` | likewise |
| `borrowed` | the functions for which NumPy's own Python code is traced |
| `grids` | constant indices that can be a view |
"""
