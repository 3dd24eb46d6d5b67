"""An agent that is any program: running it, and finding its answer in its output."""
