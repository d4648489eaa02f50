"""Corrections and refusals, where PyTorch's capture would otherwise differ from eager."""
