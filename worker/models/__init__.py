"""A model as one worker sees it: its calls, its gate and its health."""
