"""The former home of `unused_settings`, until its users import it from `settings`."""

from geomoe.config.settings import unused_settings

__all__ = ["unused_settings"]
