"""nearfit against its peers. README.md gives the method."""
