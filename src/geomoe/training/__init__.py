"""Trains networks and trees, and combines them into a model.

`EnsembleTrainer` trains one `Predictor` for each of a recipe's presets, each with a `Trainer`, in
the order that the `Scheduler` decides.
`evaluate` then weighs them into an `Ensemble`, and returns the `Pipeline` that predicts.
"""
