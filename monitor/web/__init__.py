"""The HTTP side: dashboard, JSON API and metrics."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
