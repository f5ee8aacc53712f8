# Facts about a running step.
