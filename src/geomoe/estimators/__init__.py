"""Fit and predict, in scikit-learn's manner."""
