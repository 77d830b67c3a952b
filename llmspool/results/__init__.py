"""Result events: what a task's end puts on its callback topic."""
