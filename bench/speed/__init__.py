"""The benchmark behind `bench/run`. docs/performance.md states its method."""
