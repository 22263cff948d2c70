"""Targets with many inputs: finding their structure, and fitting it part by part."""
