"""The HTTP side: dashboard, JSON API and metrics."""
