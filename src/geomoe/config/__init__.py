"""Everything that decides how a model is built and trained.

- `groups` declares the settings that all models share, and `models` declares each model with the
  settings that only it has.
- `settings` joins those into the one flat `Settings` object that other code and saved runs use.
- `recipes` chooses the values for a dataset, and `space` lists the values that tuning tries.
"""
