LEVELS: tuple[str, ...]
