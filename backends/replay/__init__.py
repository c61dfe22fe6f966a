"""Run a traced program in a framework, so that it differentiates a NumPy loss with no rewrite."""
