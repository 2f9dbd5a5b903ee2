"""Cases with their right answers, in files that need no nnconform to run. Every writer streams."""
