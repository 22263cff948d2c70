"""Files, and the formats of other tools."""
