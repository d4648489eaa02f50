"""What each ufunc computes, in frit's ops. NumPy calls that its inner loop."""
