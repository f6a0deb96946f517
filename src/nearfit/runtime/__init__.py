"""What compiled code runs on: the compiler and its cache, threads, the vector type, and progress."""
