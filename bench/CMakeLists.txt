# Benchmarks. Each prints ratios that it measured side by side in one run.
