"""The text benchmark: from text to vector. docs/text-speed.md has its method."""
