"""How a call, a subscript or one of NumPy's functions on a frit tensor finds its op."""
