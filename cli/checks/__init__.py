"""Is all well? `doctor` tries a config, and `status` looks at a running pipeline."""
