"""A planner and executor after NNAPI's runtime. It computes nothing itself: the devices do."""
