"""Keeps the Python state that a compiled function reads and assigns live.

A trace runs a copy of the function, whose globals, cells and objects are stand-ins that are filled
as they are read, so the user's own are never touched. Each read becomes a guard, which a call
checks in C++: tensors and numbers become inputs, and the rest must be as it was. What the copy
assigned becomes effects, which a call applies once its kernels have run.

| Module | Holds |
|---|---|
| `runner` | the trace of one variant, from start to end |
| `tracer`, `kinds` | which stand-in each value gets |
| `arguments`, `containers`, `objects`, `functions` | the stand-ins |
| `libraries/` | the functions that are replaced: built-ins, files, draws, clocks, `np.errstate` |
| `references`, `unfollowed` | state that is read by a call; and state that is refused |
| `values` | arrays that the function makes, and state whose values it reads |
| `guards`, `effects` | what a trace leaves for its calls |
| `unwrapped/` | the unwrapped function, and `compare` |
"""
