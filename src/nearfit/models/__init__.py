"""The fitted models, and how each is learned."""
