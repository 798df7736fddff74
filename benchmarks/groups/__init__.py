"""Each module here is a group of benchmarks. To add a group, add a module with BENCHMARKS."""
