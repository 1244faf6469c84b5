"""Each module times one area beside its fastest peer; see `python -m benchmarks -h`."""
