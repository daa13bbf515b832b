"""Why a model predicts what it does, and whether to trust it.

Every figure here comes from changing an input and running the model again. Gradients only choose
what to try first.
"""
