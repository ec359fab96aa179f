"""The alarms and the states of health, for programs that need no mathematics."""

from typing import Literal

AlarmName = Literal["drift", "margin", "noise", "misfit", "precision", "excitation", "data_loss", "stale"]
Health = Literal["learning", "good", "degraded", "uncertified"]
