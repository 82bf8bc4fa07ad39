"""The text benchmark: from text to vector. docs/benchmarks/text.md has its method."""
