"""Settings, tasks and the one training loop."""
