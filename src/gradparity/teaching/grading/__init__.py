"""Mark a folder of submissions against the teacher's loss."""
