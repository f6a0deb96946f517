"""Tables of named columns, whatever library they came from, and their text."""
