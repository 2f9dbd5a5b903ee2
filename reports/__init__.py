"""What happened: results, coverage, and one writer for each format."""
