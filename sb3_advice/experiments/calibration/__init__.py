"""Measurements and figures of calibration."""
