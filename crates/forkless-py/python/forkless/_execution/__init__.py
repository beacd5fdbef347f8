"""The places where batches are made. Each one implements `executor.Executor`."""
