"""Settings, from the environment, `.env` and a TOML file."""

from llmspool.settings.fields import Settings
from llmspool.settings.loading import load_settings
from llmspool.settings.models import ModelSettings
from llmspool.settings.values import SettingError

__all__ = ["ModelSettings", "SettingError", "Settings", "load_settings"]
