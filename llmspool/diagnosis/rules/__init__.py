"""Plain rules, from evidence to findings. They read nothing else."""
