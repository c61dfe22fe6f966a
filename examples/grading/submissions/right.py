"""Right, under other names and in another order."""


def compute_gradient(theta, features, targets, lam):
    residuals = features @ theta - targets
    return 2 * features.T @ residuals / len(targets) + 2 * lam * theta
