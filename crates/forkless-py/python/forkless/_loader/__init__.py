"""The loader that users see. It freezes its settings into a `PassConfig` for the layers below."""
