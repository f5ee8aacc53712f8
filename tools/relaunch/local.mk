# The relauncher.
