"""Where the frameworks disagree, shown by running them."""
