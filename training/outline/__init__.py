"""The outline job: points and boxes to model-labelled outlines."""
