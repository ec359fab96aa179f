"""Choose the period, the warm-up and the model for a recording, from its leading part."""

from .choice import Choice, choose

__all__ = ["Choice", "choose"]
