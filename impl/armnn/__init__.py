"""Arm NN, behind a C++ bridge that speaks the wire protocol."""
