"""`frit.compare`, `frit.profile` and `frit.explain` for PyTorch's functions and modules."""
