"""Detectors of change in one output. They bet against its baseline, so no noise distribution is assumed."""
