"""The functions and objects that users hold. They only delegate downward."""
