"""Images and video, from files to batches, beside other loaders."""
