"""What spares save on real traffic, and whether `advise` is right. docs/spares.md has the method."""
