"""Judge a claim: the oracles find the truth, guards/ excuses what is no mistake, and diagnosis/ explains the rest."""
