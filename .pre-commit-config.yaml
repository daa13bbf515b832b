# Uses the tools in .venv, so that the hook and CI agree. Enable it with: .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
