"""Detection, segmentation and long videos."""
