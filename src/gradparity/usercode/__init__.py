"""From a call or a file to one frozen `Claim`, and the means to run it. Only `inference/` guesses."""
