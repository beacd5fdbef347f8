"""Runs natively the calls that a worker's Python makes of Pillow, torchvision and other libraries."""
