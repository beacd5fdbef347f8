"""All that depends on torch's internals or its version.

Only `base_classes` imports torch at once, which takes seconds. Without torch it gives stand-ins.
"""
