"""OpenVINO under test."""
