"""What a pipeline is made of, and the plan that resolves its names. Nothing here does I/O."""
