"""The benchmark: poolstream beside its real peers. docs/performance.md has the method."""
