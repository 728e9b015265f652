"""`run --slurm` and `run --prepare`: submitting, the task on a node, and gathering."""
