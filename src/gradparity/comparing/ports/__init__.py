"""Hold one function against its ports to other frameworks, and find the line where they part."""
