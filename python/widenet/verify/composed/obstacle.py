"""The one way in which a proof by pieces fails."""


class Obstacle(Exception):
    """Why a formula has no proof by pieces."""
