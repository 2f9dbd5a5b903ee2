"""The embedded implementation: the contract and the golden kernels in the target's precision, with faults to plant."""
