"""What is measured: workloads to time, and gradients to judge."""
