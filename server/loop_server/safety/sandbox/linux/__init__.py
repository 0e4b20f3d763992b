"""The Linux backends. The kernel keeps the workspace read-only, and loop makes each change that it allows."""
