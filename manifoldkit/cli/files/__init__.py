"""Reading the commands' inputs as people save them, and writing their results."""
