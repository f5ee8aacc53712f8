# The watcher.
