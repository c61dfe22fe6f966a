"""From samples to result files, ranks and tables."""
