"""Real servers for the tests, the benchmark and the soak. scripts/setup.sh prepares what they use."""
