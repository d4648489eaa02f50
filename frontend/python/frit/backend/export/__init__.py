"""`frit.export`: from a PyTorch model to a saved frit function."""
